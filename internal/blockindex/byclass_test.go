package blockindex

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/units"
)

// goodFit scans entries, which are in the order of insertion.
func goodFit(entries []entry, size units.Bytes, fineness uint) chunks.ID {
	class := func(size units.Bytes) sizeClass { return classOf(size, fineness) }
	var own, larger entry
	for _, e := range entries {
		if class(e.size) == class(size) {
			own = e
		} else if e.size > size && (larger.size == 0 || class(e.size) <= class(larger.size)) {
			larger = e
		}
	}
	if own.size >= size {
		return own.value
	}
	return larger.value
}

func TestByClassAgreesWithAScan(t *testing.T) {
	for name, draw := range distributions {
		for _, fineness := range []uint{0, 5, 6} {
			t.Run(fmt.Sprint(name, fineness), func(t *testing.T) {
				random := rand.New(rand.NewPCG(5, 6))
				index := NewByClass(fineness)
				var twin []entry
				for step := chunks.ID(1); step < 6000; step++ {
					e := entry{size: draw(random) + 1, value: step}
					if filling := step/500%2 == 0; len(twin) == 0 || (random.IntN(3) > 0) == filling {
						e.handle = index.Insert(e.size, 0, e.value)
						twin = append(twin, e)
					} else if i := random.IntN(len(twin)); random.IntN(4) == 0 {
						e.handle = index.Replace(twin[i].handle, e.size, 0, e.value)
						twin = append(slices.Delete(twin, i, i+1), e)
					} else {
						index.Remove(twin[i].handle)
						twin = slices.Delete(twin, i, i+1)
					}
					size := draw(random) + 1
					require.Equal(t, goodFit(twin, size, fineness), index.Find(size), "step %d", step)
				}
			})
		}
	}
}

// BenchmarkByClass times a search, a removal and an insertion.
func BenchmarkByClass(b *testing.B) {
	for _, length := range []int{100, 10_000, 100_000} {
		b.Run(fmt.Sprint(length), func(b *testing.B) {
			index := NewByClass(5)
			benchmark(b, length, "wide", index.Insert, index.Remove, func(size units.Bytes) { index.Find(size) })
		})
	}
}
