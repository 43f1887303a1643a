package trace_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestRepeatFreesLeftoversAsTheNextRoundNeedsRoom(t *testing.T) {
	once := openText(t, `op,id,size,time_ns
live,weights,100
live,batch,7
alloc,a,4,10
free,batch,,20
reserve,b,6,30
alloc,tmp,1,40
free,tmp,,50
`)
	twice, err := once.Repeat(2)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"alloc a 4 @10", "free batch @20", "reserve b 6 @30", "alloc tmp 1 @40", "free tmp @50",
		"free a @60", "alloc a 4 @60", "release b @80", "reserve b 6 @80", "alloc tmp 1 @90", "free tmp @100",
	}, outline(t, twice))
	assert.NotEqual(t, once.Hash, twice.Hash)
	assert.NotEmpty(t, twice.Recorded.Unverifiable)
}

func TestRepeatCounts(t *testing.T) {
	once := openText(t, smallCSV)
	same, err := once.Repeat(1)
	require.NoError(t, err)
	assert.Same(t, once, same)
	for _, n := range []int{0, -1} {
		_, err = once.Repeat(n)
		require.ErrorContains(t, err, "the least is 1")
	}
	_, err = openText(t, "op,id,size,time_ns\nalloc,a,1,0\nfree,a,,1e12\n").Repeat(math.MaxInt32)
	require.ErrorContains(t, err, "too long")
}

func TestRepeatKeepsThePeak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		once, n := drawProgram(t).trace(t, nil, 0), rapid.IntRange(2, 6).Draw(t, "n")
		repeated, err := once.Repeat(n)
		require.NoError(t, err)
		require.Equal(t, once.Summary.PeakRequested, repeated.Summary.PeakRequested)
		require.Equal(t, once.Summary.PeakDemand, repeated.Summary.PeakDemand)
		require.Equal(t, int64(n)*once.Summary.Allocations, repeated.Summary.Allocations)
		require.LessOrEqual(t, repeated.Summary.Slots, 2*once.Summary.Slots)
	})
}
