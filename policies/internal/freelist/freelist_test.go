package freelist

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/units"
)

var seamless = Rules{Span: units.TiB, End: units.TiB}

type placed struct {
	Interval
	id chunks.ID
}

// holesOf returns the gaps between blocks that are in rising order, and the top.
func holesOf(blocks []placed) (holes []Interval, top units.Bytes) {
	for _, b := range blocks {
		if b.Offset > top {
			holes = append(holes, Interval{top, b.Offset - top})
		}
		top = b.End()
	}
	return holes, top
}

func TestPlacementAgreesWithAScan(t *testing.T) {
	anywhere := func(units.Bytes) units.Bytes { return 1 }
	for name, rule := range map[string]struct {
		index     Index
		alignment func(units.Bytes) units.Bytes
		better    func(hole, best Interval) bool
	}{
		"best":  {BestFit(), anywhere, func(hole, best Interval) bool { return hole.Size < best.Size }},
		"worst": {WorstFit(), anywhere, func(hole, best Interval) bool { return hole.Size > best.Size }},
		"first": {FirstFit(), anywhere, func(_, _ Interval) bool { return false }},
		"buddy": {BuddyFit(), BuddyAlignment, func(_, _ Interval) bool { return false }},
	} {
		t.Run(name, func(t *testing.T) {
			random, gauge := rand.New(rand.NewPCG(1, 2)), &Gauge{Index: rule.index}
			list := New(gauge, seamless)
			var twin []placed
			for step := range 10000 {
				holes, top := holesOf(twin)
				size := 1 + units.Bytes(random.IntN(1<<random.IntN(9)))
				alignment := rule.alignment(size)
				var all, largest units.Bytes
				best := Interval{Offset: top}
				for _, hole := range holes {
					all, largest = all+hole.Size, max(largest, hole.Size)
					if hole.Offset.RoundUp(alignment)+size <= hole.End() && (best.Size == 0 || rule.better(hole, best)) {
						best = hole
					}
				}
				spot := list.Find(size, alignment)
				require.Equal(t, [4]units.Bytes{best.Offset.RoundUp(alignment), top, all, largest},
					[4]units.Bytes{spot.Offset, list.Top(), list.HoleBytes(), gauge.Largest()}, "step %d", step)

				if filling := step/500%2 == 0; len(twin) == 0 || (random.IntN(3) > 0) == filling {
					twin = append(twin, placed{Interval{spot.Offset, size}, list.Take(spot, size, 0)})
					slices.SortFunc(twin, func(a, b placed) int { return int(a.Offset - b.Offset) })
				} else {
					i := random.IntN(len(twin))
					list.Release(twin[i].id)
					twin = slices.Delete(twin, i, i+1)
				}
			}
			for _, b := range twin {
				list.Release(b.id)
			}
			assert.Zero(t, [3]units.Bytes{list.Top(), list.HoleBytes(), gauge.Largest()})
		})
	}
}

func TestMergeHolesLeavesNoneThatTouch(t *testing.T) {
	random, list := rand.New(rand.NewPCG(3, 4)), New(FirstFit(), Rules{Span: units.TiB, End: units.TiB, NoMerge: true})
	var twin []placed
	for step := range 5000 {
		if i := random.IntN(100); i < len(twin) {
			list.Release(twin[i].id)
			twin = slices.Delete(twin, i, i+1)
		} else {
			size := 1 + units.Bytes(random.IntN(50))
			spot := list.Find(size, 1<<random.IntN(5))
			twin = append(twin, placed{Interval{spot.Offset, size}, list.Take(spot, size, 0)})
		}
		if random.IntN(40) == 0 {
			list.MergeHoles()
			slices.SortFunc(twin, func(a, b placed) int { return int(a.Offset - b.Offset) })
			holes, _ := holesOf(twin)
			slices.Reverse(holes)
			require.Equal(t, holes, slices.Collect(list.Holes()), "step %d", step)
		}
	}
}

func TestBlocksCrossNoSeam(t *testing.T) {
	list := New(BestFit(), Rules{Span: 100, End: 1000})
	var offsets []units.Bytes
	for _, size := range []units.Bytes{60, 60, 100, 40, 40} {
		spot := list.Find(size, 1)
		list.Take(spot, size, 0)
		offsets = append(offsets, spot.Offset)
	}
	assert.Equal(t, []units.Bytes{0, 100, 200, 60, 160}, offsets)
}

type countingIndex struct {
	Index
	finds int
}

func (c *countingIndex) Find(size units.Bytes) chunks.ID { c.finds++; return c.Index.Find(size) }

func TestAnAlignedRequestTriesFewHoles(t *testing.T) {
	index := &countingIndex{Index: BestFit()}
	list := New(index, seamless)
	for size := range units.Bytes(500) {
		list.Take(list.Above(list.Top()), (list.Top()+1).RoundUp(1024)+1-list.Top(), 0)
		list.Take(list.Above(list.Top()+size+10), 1, 0)
	}
	top := list.Top()
	assert.Equal(t, top.RoundUp(1024), list.Find(10, 1024).Offset)
	assert.LessOrEqual(t, index.finds, closeTries+1)
}

func TestBuddyBlocksAgreeWithCutting(t *testing.T) {
	for start := range units.Bytes(70) {
		for size := range units.Bytes(70) {
			count := 0
			for at := start; at < start+size; count++ {
				block := units.Bytes(128)
				for at%block != 0 || at+block > start+size {
					block /= 2
				}
				at += block
			}
			rising, falling := Interval{start, size}.BuddyBlocks()
			require.Equal(t, [2]int{count, int(size)}, [2]int{bits.OnesCount64(rising) + bits.OnesCount64(falling), int(rising + falling)})
		}
	}
}
