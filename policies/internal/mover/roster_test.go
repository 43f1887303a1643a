package mover

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// gapBelow returns the gap below block i; above the last block it reaches to limit.
func gapBelow(blocks []defrag.Block, i int, limit units.Bytes) freelist.Interval {
	var floor units.Bytes
	if i > 0 {
		floor = blocks[i-1].End()
	}
	if i < len(blocks) {
		limit = blocks[i].Offset
	}
	return between(floor, limit)
}

// naiveCheapestRun tries every start. It returns where the cheapest run's first gap begins.
func naiveCheapestRun(blocks []defrag.Block, size, limit units.Bytes) (floor, fewest units.Bytes) {
	fewest = math.MaxInt64
	for first := 0; first <= len(blocks); first++ {
		var free, bytes units.Bytes
		for next := first; bytes < fewest; next++ {
			if free += gapBelow(blocks, next, limit).Size; free >= size {
				floor, fewest = gapBelow(blocks, first, limit).Offset, bytes
			}
			if next == len(blocks) || blocks[next].Pinned {
				break
			}
			bytes += blocks[next].Size
		}
	}
	return floor, fewest
}

// naiveEvacuate tries every block in a trial layout that holds them all.
func naiveEvacuate(blocks []defrag.Block, trial *trial, budget units.Bytes) (plan relocation) {
	trial.Clear()
	for _, b := range blocks {
		trial.Take(b.Offset, b.Size)
	}
	order := func(a, b defrag.Block) int {
		return cmp.Or(cmp.Compare(a.LastUse, b.LastUse), cmp.Compare(b.Offset, a.Offset))
	}
	for _, b := range slices.SortedFunc(slices.Values(blocks), order) {
		if lower := trial.Lowest(b.Shape); !b.Pinned && plan.Bytes+b.Size <= budget && lower < b.Offset {
			trial.Take(lower, b.Size)
			plan.add(&b, lower)
		}
	}
	return plan
}

// churner keeps a sorted slice beside a roster, and changes both at random.
type churner struct {
	random *rand.Rand
	roster *roster
	shape  func(*rand.Rand) defrag.Shape
	blocks []defrag.Block
	slots  model.Slot
}

// change frees a share of the blocks, uses some of the others, and then adds some in the gaps and on top.
func (c *churner) change(freed float64, added int) {
	var blocks []defrag.Block
	var top units.Bytes
	add := func(ceiling units.Bytes) bool {
		b := defrag.Block{Shape: c.shape(c.random), Slot: c.slots, Pinned: c.random.IntN(200) == 0}
		if b.Offset = top.RoundUp(b.Alignment); b.End() > ceiling {
			return false
		}
		*c.roster.edit(b.Slot) = b
		blocks, top, c.slots = append(blocks, b), b.End(), c.slots+1
		return true
	}
	for _, b := range c.blocks {
		for added > 0 && add(b.Offset) {
			added--
		}
		if c.random.Float64() < freed {
			c.roster.edit(b.Slot).Size = 0
			continue
		}
		if c.random.IntN(100) == 0 {
			b.LastUse++
			c.roster.edit(b.Slot).LastUse++
		}
		blocks, top = append(blocks, b), b.End()
	}
	for range added {
		add(math.MaxInt64)
	}
	c.blocks = blocks
	c.roster.sync()
}

func TestTheRosterAgreesWithASortedSlice(t *testing.T) {
	size := func(r *rand.Rand) units.Bytes { return 1 + units.Bytes(r.IntN(1<<r.IntN(9))) }
	for name, shape := range map[string]func(*rand.Rand) defrag.Shape{
		"plain":   func(r *rand.Rand) defrag.Shape { return defrag.Shape{Size: size(r), Alignment: 1} },
		"aligned": func(r *rand.Rand) defrag.Shape { return defrag.Shape{Size: size(r), Alignment: 1 << (3 * r.IntN(3))} },
		"buddy": func(r *rand.Rand) defrag.Shape {
			s := size(r)
			return defrag.Shape{Size: s, Alignment: freelist.BuddyAlignment(s)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			random, p := rand.New(rand.NewPCG(7, 8)), newPlanner(nil, name == "buddy")
			c := churner{random: random, roster: p.roster, shape: shape}
			for round := range 80 {
				switch round % 40 {
				case 0:
					c.change(0, 2000)
				case 36, 37, 38:
					c.change(0.8, 0)
				case 39:
					c.change(1, 0)
				default:
					c.change(0.02, 40)
				}
				checkSearches(t, p.roster, c.blocks, random)
				budget := units.Bytes(1) << random.IntN(16)
				require.Equal(t, naiveEvacuate(c.blocks, p.trial, budget), p.Evacuate(budget), "round %d", round)
			}
		})
	}
}

func checkSearches(t *testing.T, r *roster, blocks []defrag.Block, random *rand.Rand) {
	t.Helper()
	var listed []defrag.Block
	for c := r.at(0); !c.atTop(); c.pass() {
		listed = append(listed, *c.block())
	}
	require.True(t, slices.Equal(blocks, listed))
	for range 5 {
		size, offset := 1+units.Bytes(random.IntN(1<<random.IntN(12))), units.Bytes(random.Int64N(int64(r.top())+2))

		var above *defrag.Block
		if i := slices.IndexFunc(blocks, func(b defrag.Block) bool { return b.End() > offset }); i >= 0 {
			above = &blocks[i]
		}
		require.Equal(t, above, r.above(offset))

		first := between(r.top(), math.MaxInt64)
		for i := range slices.Backward(blocks) {
			if gap := gapBelow(blocks, i, 0); gap.Offset >= offset && gap.Size > 0 && r.roomIn(gap) >= size {
				first = gap
			}
		}
		require.Equal(t, first, r.firstGap(offset, size))

		limit := r.top() + units.Bytes(random.IntN(20)) - 10
		floor, fewest := naiveCheapestRun(blocks, size, limit)
		start, bytes := r.cheapestRun(size, limit)
		require.Equal(t, [2]units.Bytes{floor, fewest}, [2]units.Bytes{start, bytes})
	}
}
