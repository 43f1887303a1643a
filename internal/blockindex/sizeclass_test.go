package blockindex

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

func TestOf(t *testing.T) {
	for size, want := range map[units.Bytes]sizeClass{0: 0, 1: 1, 63: 63, 64: 64, 65: 64, 66: 65, 127: 95, 128: 96, 131: 96, 132: 97} {
		require.Equal(t, want, classOf(size, 5), "size %d", size)
	}
	require.Less(t, classOf(math.MaxInt64, 6)+1, sizeClass(64*64), "every class and its successor fit a classSet")
}

func TestSetAgreesWithASortedSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var set classSet
	twin := []sizeClass{noClass}
	for range 20000 {
		c := sizeClass(random.IntN(4096))
		if i, found := slices.BinarySearch(twin, c); !found && random.IntN(30) >= len(twin) {
			twin = slices.Insert(twin, i, c)
			set.Add(c)
		} else if len(twin) > 1 {
			i = 1 + random.IntN(len(twin)-1)
			set.Remove(twin[i])
			twin = slices.Delete(twin, i, i+1)
		}
		i, _ := slices.BinarySearch(twin, c)
		require.Equal(t, twin[i%len(twin)], set.Next(c))
		require.Equal(t, twin[i-1], set.Prev(c))
		require.Equal(t, twin[len(twin)-1], set.Last())
	}
}
