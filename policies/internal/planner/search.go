package planner

import (
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// The exact search builds a plan from the bottom up. Its state is a least offset for each item.
// It picks an item in a valley, where those offsets are lowest, and decides that it lies below its
// unplaced neighbours, which fixes its offset and pushes theirs up. A dead end is a section in which
// the items at or above some offset do not fit between that offset and the height.
//
// Each dead end is traced back to the last decision that it depends on (backjumping), and
// leaves a nogood: given certain least offsets, that item lies above one of certain neighbours
// (conflict.go). The search restarts often, with a new order, and turns first to the sections
// where it has failed most (branch.go). The time between restarts grows without bound, so it is
// complete. Identical items are kept in index order, since swapping them changes nothing.

const (
	// maxSearchItems and maxSearchPairs bound the memory of a search.
	maxSearchItems = 4096
	maxSearchPairs = 1 << 20
	// restartConflicts is the number of dead ends allowed before the first restart.
	restartConflicts = 100
	// One restart in fullRestartEvery undoes everything. The others keep some of the decisions.
	fullRestartEvery = 4
)

type verdict int

const (
	undecided verdict = iota
	found
	impossible
)

type search struct {
	items    []item
	sections int
	// neighbours lists the items that are live together with each; twin is the last identical item
	// before it, or -1.
	neighbours [][]int
	twin       []int
	maxPad     units.Bytes
	meter      *meter
	height     units.Bytes

	// least is each item's least offset, which is its offset once it is placed.
	least  []units.Bytes
	placed []bool
	trail  []change
	// conflict has, at a dead end, offsets that the items cannot all lie at or above.
	conflict []units.Bytes
	// nogoods has the latest ones for each item. They hold for this height and any lower.
	nogoods [][]*nogood

	// sweep derives these from least: the items from highest to lowest and, of the unplaced ones in
	// each section, the bytes, the lowest offset, and how many are live in the section before too.
	order       []int
	load, floor []units.Bytes
	crossing    []int

	brancher
}

// searchable reports whether the items are few enough for the allowance to place each of them.
func searchable(items []item, allowance int64) bool {
	if len(items) > maxSearchItems {
		return false
	}
	var area, pairs int64
	for i, it := range items {
		later, _ := slices.BinarySearchFunc(items, it.end, func(other item, end int) int { return other.first - end })
		area, pairs = area+int64(it.length()), pairs+int64(later-i-1)
	}
	return pairs <= maxSearchPairs && int64(len(items))*area/2 <= allowance
}

func newSearch(items []item, m *meter) *search {
	n, sections := len(items), sectionCount(items)
	s := &search{
		items: items, sections: sections, meter: m,
		neighbours: make([][]int, n), twin: slices.Repeat([]int{-1}, n),
		least: make([]units.Bytes, n), placed: make([]bool, n),
		conflict: make([]units.Bytes, n), nogoods: make([][]*nogood, n),
		order: identity(n),
		load:  make([]units.Bytes, sections), floor: make([]units.Bytes, sections), crossing: make([]int, sections+1),
		brancher: newBrancher(items, rand.NewPCG(uint64(n), uint64(sections))),
	}
	for i, a := range items {
		s.maxPad = max(s.maxPad, a.pad)
		for j := i + 1; j < n && items[j].first < a.end; j++ {
			s.neighbours[i], s.neighbours[j] = append(s.neighbours[i], j), append(s.neighbours[j], i)
			if a.buffer = items[j].buffer; a == items[j] {
				s.twin[j] = i
			}
		}
	}
	return s
}

// within looks for a plan no taller than height, until the meter reaches until. What it finds is in least.
func (s *search) within(height units.Bytes, until int64) verdict {
	if height != s.height {
		s.rewind(0)
	}
	if height > s.height {
		clear(s.nogoods)
	}
	s.height = height
	for round := 1; ; round++ {
		s.restart()
		for conflicts := restartConflicts * luby(round); conflicts > 0; {
			if s.meter.reached(until) {
				return undecided
			}
			switch {
			case !s.sweep():
				if !s.backjump() {
					return impossible
				}
				conflicts--
			case slices.Contains(s.placed, false):
				s.advance()
			default:
				return found
			}
		}
	}
}

// luby returns the i-th term of 1, 1, 2, 1, 1, 2, 4, ...
func luby(i int) int {
	for {
		top := 1 << (bits.Len(uint(i)) - 1)
		if i == 2*top-1 {
			return top
		}
		i -= top - 1
	}
}

func (s *search) restart() {
	keep := 0
	if s.restarts%fullRestartEvery != 0 && len(s.trail) > 0 {
		keep = int(s.random.Uint64() % uint64(len(s.trail)))
	}
	// A decision and the pushes that follow it stay or go together.
	for keep > 0 && s.trail[keep].cause != decided {
		keep--
	}
	s.rewind(keep)
	clear(s.conflict)
	s.rank(s.items)
}

func (s *search) rewind(length int) {
	for len(s.trail) > length {
		s.undo()
	}
}

// advance raises the items on the floors of valleys that are known to lie higher or, if there are
// none, places one.
func (s *search) advance() {
	s.findValleys()
	s.candidates = s.candidates[:0]
	changes := len(s.trail)
	for i := range s.items {
		it := &s.items[i]
		if s.placed[i] || s.valley[it.first] < 0 || s.least[i] != s.floor[it.first] {
			continue
		}
		if twin := s.twin[i]; twin < 0 || s.placed[twin] {
			s.candidates = append(s.candidates, i)
			s.recall(i)
		} else if s.least[twin] > s.least[i] {
			s.raise(change{cause: aboveTwin, item: i, by: twin, to: s.top(twin)})
		}
	}
	if len(s.trail) == changes {
		s.place(s.choose())
	}
}

func (s *search) top(i int) units.Bytes { return s.least[i] + s.items[i].size }

// place fixes an item at its least offset, below all its unplaced neighbours.
func (s *search) place(i int) {
	s.raise(change{cause: decided, item: i, to: s.least[i]})
	s.placed[i] = true
	top := s.top(i)
	for _, j := range s.neighbours[i] {
		if !s.placed[j] && s.least[j] < top {
			s.raise(change{cause: pushed, item: j, by: i, to: top})
		}
	}
	s.meter.add(4 * len(s.neighbours[i]))
}

func (s *search) raise(c change) {
	c.from = s.least[c.item]
	s.least[c.item] = c.to.RoundUp(s.items[c.item].alignment)
	s.trail = append(s.trail, c)
}

func (s *search) undo() change {
	c := s.trail[len(s.trail)-1]
	s.trail = s.trail[:len(s.trail)-1]
	s.least[c.item], s.placed[c.item] = c.from, false
	s.meter.add(4)
	return c
}
