package blockindex

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/units"
)

type entry struct {
	size   units.Bytes
	key    uint64
	value  chunks.ID
	handle Handle
}

func compare(a, b entry) int {
	return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.key, b.key), cmp.Compare(a.value, b.value))
}

var distributions = map[string]func(*rand.Rand) units.Bytes{
	"equal":  func(*rand.Rand) units.Bytes { return 512 },
	"narrow": func(r *rand.Rand) units.Bytes { return units.MiB + units.Bytes(r.IntN(40000)) },
	"wide":   func(r *rand.Rand) units.Bytes { return units.Bytes(r.Int64N(1 << r.IntN(61))) },
}

func TestAgreesWithASortedSlice(t *testing.T) {
	for name, draw := range distributions {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			var index BySize
			var twin []entry
			at := func(i int) Handle {
				if i < 0 || i >= len(twin) {
					return None
				}
				return twin[i].handle
			}
			for step := range chunks.ID(20000) {
				if filling := step/2000%2 == 0; len(twin) == 0 || (random.IntN(3) > 0) == filling {
					e := entry{size: draw(random), key: random.Uint64N(300), value: step}
					e.handle = index.Insert(e.size, e.key, e.value)
					i, _ := slices.BinarySearchFunc(twin, e, compare)
					twin = slices.Insert(twin, i, e)
				} else {
					i := random.IntN(len(twin))
					e := twin[i]
					require.Equal(t, e, entry{index.Size(e.handle), e.key, index.Value(e.handle), e.handle})
					require.Equal(t, [2]Handle{at(i - 1), at(i + 1)}, [2]Handle{index.Prev(e.handle), index.Next(e.handle)})
					index.Remove(e.handle)
					twin = slices.Delete(twin, i, i+1)
				}
				size := draw(random)
				i, _ := slices.BinarySearchFunc(twin, entry{size: size, value: -1}, compare)
				require.Equal(t, [3]Handle{at(i), at(0), at(len(twin) - 1)}, [3]Handle{index.Ceiling(size), index.Smallest(), index.Largest()})
				require.Equal(t, len(twin), index.Len())
			}
		})
	}
}

func TestCeilingAlignedAgreesWithAScan(t *testing.T) {
	for _, alignments := range []int{3, mostAlignments + 2} {
		random := rand.New(rand.NewPCG(5, 6))
		var index BySize
		var twin []entry
		for step := range chunks.ID(20000) {
			if filling := step/2000%2 == 0; len(twin) == 0 || (random.IntN(4) > 0) == filling {
				e := entry{size: 1 + units.Bytes(random.IntN(20))*37, key: random.Uint64N(1 << 20), value: step}
				e.handle = index.Insert(e.size, e.key, e.value)
				i, _ := slices.BinarySearchFunc(twin, e, compare)
				twin = slices.Insert(twin, i, e)
			} else {
				i := random.IntN(len(twin))
				index.Remove(twin[i].handle)
				twin = slices.Delete(twin, i, i+1)
			}
			size, alignment, want := 1+units.Bytes(random.IntN(700)), 1024*units.Bytes(1+random.IntN(alignments)), None
			fits := func(e entry) bool { return units.Bytes(e.key).RoundUp(alignment)+size <= units.Bytes(e.key)+e.size }
			if i := slices.IndexFunc(twin, fits); i >= 0 {
				want = twin[i].handle
			}
			require.Equal(t, want, index.CeilingAligned(size, alignment), "step %d", step)
		}
	}
}

func TestEqualSizesInAddressOrderStayShallow(t *testing.T) {
	var index BySize
	deepest := 0
	for i := range 100_000 {
		index.Insert(512, uint64(i), 0)
	}
	for h := index.Smallest(); h != None; h = index.Next(h) {
		depth := 0
		for up := h; up != None; up = index.nodes[up].parent {
			depth++
		}
		deepest = max(deepest, depth)
	}
	assert.Less(t, deepest, 60)
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	var index BySize
	assert.Zero(t, testing.AllocsPerRun(100, func() { index.Remove(index.Insert(units.GiB, 1, 1)) }))
}

// BenchmarkIndex times a search, a removal and an insertion.
func BenchmarkIndex(b *testing.B) {
	for _, sizes := range []string{"equal", "narrow", "wide"} {
		for _, length := range []int{100, 10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", sizes, length), func(b *testing.B) {
				var index BySize
				benchmark(b, length, sizes, index.Insert, index.Remove, func(size units.Bytes) { index.Ceiling(size) })
			})
		}
	}
}

func benchmark(b *testing.B, length int, sizes string, insert func(units.Bytes, uint64, chunks.ID) Handle, remove func(Handle), find func(units.Bytes)) {
	random, draw := rand.New(rand.NewPCG(1, 2)), distributions[sizes]
	handles := make([]Handle, length)
	for i := range handles {
		handles[i] = insert(draw(random)+1, random.Uint64()>>4, 1)
	}
	for b.Loop() {
		i, size := random.IntN(length), draw(random)+1
		find(size)
		remove(handles[i])
		handles[i] = insert(size, random.Uint64()>>4, 1)
	}
}
