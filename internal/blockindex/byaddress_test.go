package blockindex

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/units"
)

func TestByAddressAgreesWithAScan(t *testing.T) {
	for name, draw := range distributions {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(3, 4))
			var index ByAddress
			var twin []entry
			for step := chunks.ID(1); step < 30000; step++ {
				e := entry{size: draw(random) + 1, key: random.Uint64() >> 4, value: step}
				i, _ := slices.BinarySearchFunc(twin, e, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
				switch filling := step/5000%2 == 0; {
				case len(twin) == 0 || filling && (i == len(twin) || random.IntN(4) > 0):
					e.handle = index.Insert(e.size, e.key, e.value)
					twin = slices.Insert(twin, i, e)
				case i < len(twin) && random.IntN(5) == 0:
					e.handle = index.Replace(twin[i].handle, e.size, e.key, e.value)
					twin[i] = e
				default:
					i %= len(twin)
					index.Remove(twin[i].handle)
					twin = slices.Delete(twin, i, i+1)
				}
				size, want := draw(random)+1, chunks.ID(0)
				if i := slices.IndexFunc(twin, func(e entry) bool { return e.size >= size }); i >= 0 {
					want = twin[i].value
				}
				require.Equal(t, want, index.Find(size), "step %d", step)
			}
		})
	}
}

// BenchmarkByAddress times a search, a removal and an insertion.
func BenchmarkByAddress(b *testing.B) {
	for _, length := range []int{100, 10_000, 100_000} {
		b.Run(fmt.Sprint(length), func(b *testing.B) {
			var index ByAddress
			benchmark(b, length, "wide", index.Insert, index.Remove, func(size units.Bytes) { index.Find(size) })
		})
	}
}
