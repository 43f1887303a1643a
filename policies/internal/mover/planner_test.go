package mover

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// newPlanner returns a planner for some blocks, under buddy's rules or first fit's.
func newPlanner(blocks []defrag.Block, buddy bool) planner {
	lowest, roomIn := freelist.FirstFit(), wholeHole
	if buddy {
		lowest, roomIn = freelist.BuddyFit(), freelist.Interval.BuddyRoom
	}
	p := planner{&roster{roomIn: roomIn}, &trial{list: freelist.New(lowest, freelist.Rules{Span: units.TiB, End: units.TiB})}}
	for _, b := range blocks {
		*p.roster.edit(b.Slot) = b
	}
	p.roster.sync()
	return p
}

// parse reads a layout with a character for each byte: a dot is free, and a capital is pinned.
func parse(layout string) (blocks []defrag.Block) {
	for i, c := range layout {
		if i > 0 && c != '.' && layout[i-1] == layout[i] {
			blocks[len(blocks)-1].Size++
		} else if c != '.' {
			blocks = append(blocks, defrag.Block{Shape: defrag.Shape{Size: 1, Alignment: 1}, Offset: units.Bytes(i), Slot: model.Slot(c), Pinned: c < 'a'})
		}
	}
	return blocks
}

// draw makes a plan's moves one by one, and returns the layout with the request as stars.
func draw(t *testing.T, blocks []defrag.Block, plan relocation, request defrag.Shape) string {
	t.Helper()
	memory := []rune(strings.Repeat(".", 4096))
	write := func(offset units.Bytes, shape defrag.Shape, c rune) {
		for i := offset; i < offset+shape.Size; i++ {
			if c != '.' && (memory[i] != '.' || offset%shape.Alignment != 0) {
				t.Fatalf("%c cannot lie at %d in %s", c, offset, strings.TrimRight(string(memory), "."))
			}
			memory[i] = c
		}
	}
	for _, b := range blocks {
		write(b.Offset, b.Shape, rune(b.Slot))
	}
	var bytes units.Bytes
	for _, move := range plan.Moves {
		b := blocks[slices.IndexFunc(blocks, func(b defrag.Block) bool { return b.Slot == move.Slot })]
		require.True(t, !b.Pinned && move.To != b.Offset)
		write(b.Offset, b.Shape, '.')
		write(move.To, b.Shape, rune(b.Slot))
		bytes += b.Size
	}
	write(plan.At, request, '*')
	require.Equal(t, bytes, plan.Bytes)
	return strings.TrimRight(string(memory), ".")
}

func TestPlans(t *testing.T) {
	type method = func(planner, defrag.Shape) relocation
	compact := planner.Compact
	window := func(limit units.Bytes) method {
		return func(p planner, request defrag.Shape) relocation {
			plan, ok := p.Window(request, limit)
			require.True(t, ok)
			return plan
		}
	}
	gather := func(p planner, _ defrag.Shape) relocation { return p.Gather() }
	evacuate := func(budget units.Bytes) method {
		return func(p planner, _ defrag.Shape) relocation { return p.Evacuate(budget) }
	}
	for _, c := range []struct {
		name          string
		plan          method
		before, after string
	}{
		{"compact slides over its own place", compact, "a.bbb..cc.d", "abbbccd**"},
		{"compact fills the gap below a pinned block", compact, "a..P.bbb.cc", "accPbbb*"},
		{"window takes the cheapest run", window(12), ".aaa.bbb.c.d", ".aaa.bbbc**d"},
		{"window counts the space up to the limit", window(10), ".aaa.bb.c", ".aaa.bbc**"},
		{"window spans no pinned block", window(10), ".aaa.bb.C.", ".aaabb**C"},
		{"window empties the place between pinned blocks", window(9), "Pa.Q.R.S", "P**QaR.S"},
		{"window moves nothing if a hole fits", window(6), ".a..bb", ".a**bb"},
		{"gather joins the cheapest holes", gather, ".aaa..b.cc.d", ".aaabcc....d"},
		{"evacuate never overlaps a source", evacuate(9), ".aa..bb.c", "caabb"},
		{"evacuate keeps to its budget", evacuate(2), "....a.b.cc", "cc..a.b"},
		{"evacuate skips what exceeds its budget", evacuate(1), "...a.bb", "a....bb"},
	} {
		blocks, request := parse(c.before), defrag.Shape{Size: units.Bytes(strings.Count(c.after, "*")), Alignment: 1}
		assert.Equal(t, c.after, draw(t, blocks, c.plan(newPlanner(blocks, false), request), request), c.name)
	}
}

func TestWindowEmptiesAnAlignedPlace(t *testing.T) {
	for before, after := range map[string]string{
		"abc.d..efg.h": "abcd****fgeh", // the cheapest
		"aaa.b.c.dd.e": "aaab****ddce", // the cheapest whose blocks fit elsewhere
		"A...b.c.d.e.": "Abc.****d.e",  // no pinned block
	} {
		blocks, request := parse(before), defrag.Shape{Size: 4, Alignment: 4}
		plan, ok := newPlanner(blocks, false).Window(request, 12)
		require.True(t, ok, before)
		assert.Equal(t, after, draw(t, blocks, plan, request))
	}
}

func TestCheapestWindowIsTheCheapestOfAllPlaces(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	shape := func() defrag.Shape { return defrag.Shape{Size: 1 + units.Bytes(random.IntN(4)), Alignment: 1} }
	for range 1000 {
		blocks, top := randomLayout(random, shape, 0.1)
		request := defrag.Shape{Size: 1 + units.Bytes(random.IntN(12)), Alignment: 1 << random.IntN(4)}
		var room units.Bytes
		for i := range blocks {
			room = max(room, gapBelow(blocks, i, 0).Size)
		}
		var costs []units.Bytes
		for at := units.Bytes(0); at+request.Size <= top; at += request.Alignment {
			bytes, movable := units.Bytes(0), true
			for _, b := range blocks {
				if b.End() > at && b.Offset < at+request.Size {
					bytes, movable = bytes+b.Size, movable && !b.Pinned && b.Size <= room
				}
			}
			if movable {
				costs = append(costs, bytes)
			}
		}
		windows := newPlanner(blocks, false).cheapestWindows(request, top)
		if require.Equal(t, len(costs) > 0, len(windows) > 0); len(costs) > 0 {
			require.Equal(t, slices.Min(costs), windows[0].bytes)
		}
	}
}

func TestEvacuateMovesIdleBlocksFirst(t *testing.T) {
	blocks := parse(".abc")
	blocks[0].LastUse, blocks[1].LastUse, blocks[2].LastUse = 2, 1, 3
	plan := newPlanner(blocks, false).Evacuate(1)
	assert.Equal(t, "ba.c", draw(t, blocks, plan, defrag.Shape{}))
}

func randomLayout(random *rand.Rand, shape func() defrag.Shape, pinned float64) (blocks []defrag.Block, top units.Bytes) {
	for i := range random.IntN(30) {
		b := defrag.Block{Shape: shape(), Slot: model.Slot('A' + i), Pinned: random.Float64() < pinned}
		b.Offset = (top + units.Bytes(random.IntN(4))).RoundUp(b.Alignment)
		blocks, top = append(blocks, b), b.End()
	}
	return blocks, top
}

func TestWindowIsTheCheapestOfAllRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	shape := func() defrag.Shape { return defrag.Shape{Size: 1 + units.Bytes(random.IntN(20)), Alignment: 1} }
	for range 1000 {
		blocks, top := randomLayout(random, shape, 0)
		request, limit := shape(), top+units.Bytes(random.IntN(5))
		_, fewest := naiveCheapestRun(blocks, request.Size, limit)
		plan, ok := newPlanner(blocks, false).Window(request, limit)
		if require.Equal(t, fewest < math.MaxInt64, ok); ok {
			require.Equal(t, fewest, plan.Bytes)
			require.Len(t, draw(t, blocks, plan, request), int(plan.Top))
		}
	}
}

func TestPlansAreSoundWithAlignedAndPinnedBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	shape := func() defrag.Shape {
		size := 1 + units.Bytes(random.IntN(20))
		return defrag.Shape{Size: size, Alignment: freelist.BuddyAlignment(size)}
	}
	for range 1000 {
		blocks, top := randomLayout(random, shape, 0.2)
		request, p := shape(), newPlanner(blocks, true)
		compacted, evacuated := p.Compact(request), p.Evacuate(40)
		require.Len(t, draw(t, blocks, compacted, request), int(compacted.Top))
		draw(t, blocks, evacuated, defrag.Shape{})
		require.LessOrEqual(t, evacuated.Bytes, units.Bytes(40))
		slices.Reverse(evacuated.Moves) // Background copies may end in any order.
		draw(t, blocks, evacuated, defrag.Shape{})
		draw(t, blocks, p.Gather(), defrag.Shape{})

		_, ok := p.Force(request, top)
		require.True(t, ok || compacted.Top > top, "force finds room wherever compact does")
		for _, open := range []func(defrag.Shape, units.Bytes) (relocation, bool){p.Window, p.Force} {
			if plan, ok := open(request, top); ok {
				require.LessOrEqual(t, len(draw(t, blocks, plan, request)), int(top))
				require.LessOrEqual(t, plan.Top, top)
			}
		}
	}
}
