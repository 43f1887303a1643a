package planner

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

func TestValidateNamesTheFault(t *testing.T) {
	buffers := []Buffer{{ID: "a", Lower: 0, Upper: 3, Size: 4}, {ID: "b", Lower: 2, Upper: 5, Size: 4, Alignment: 2}}
	require.NoError(t, Validate(buffers, []units.Bytes{0, 4}, 8))
	for message, offsets := range map[string][]units.Bytes{
		`buffers "a" and "b" are both live at 2 and both hold offset 2`:            {0, 2},
		`buffer "b" is at offset 3, which is not a multiple of its alignment, 2`:   {0, 3},
		`buffer "b", of 4 bytes at offset 6, lies outside the arena of 8 bytes`:    {0, 6},
		`buffer "a", of 4 bytes at offset -4, lies outside the arena of 8 bytes`:   {-4, 0},
		`buffer "a", of 4 bytes at offset 9223372036854775807, lies outside the a`: {math.MaxInt64, 0},
		`there are 1 offsets for 2 buffers`:                                        {0},
	} {
		assert.ErrorContains(t, Validate(buffers, offsets, 8), message)
	}
}

func TestValidateAgreesWithComparingEveryPair(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	verdicts := map[bool]int{}
	for range 5000 {
		buffers, offsets, valid := make([]Buffer, 6), make([]units.Bytes, 6), true
		for i := range buffers {
			lower := random.Int64N(6)
			buffers[i] = Buffer{Lower: lower, Upper: lower + random.Int64N(4), Size: units.Bytes(random.IntN(5))}
			offsets[i] = units.Bytes(random.IntN(8))
			for j := range i {
				valid = valid && !collide(buffers[i], buffers[j], offsets[i], offsets[j])
			}
		}
		require.Equal(t, valid, Validate(buffers, offsets, 16) == nil, "%v at %d", buffers, offsets)
		verdicts[valid]++
	}
	assert.Greater(t, min(verdicts[true], verdicts[false]), 1000)
}
