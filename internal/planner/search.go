package planner

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// The exact search builds a plan from the bottom up. Its state is a least offset for each item.
// It picks an item in a valley of the skyline and either places it at its least offset or, once
// that has failed, requires it to lie higher.
//
// If there is a plan, there is one in which no item can move down and identical items lie in index
// order. The search looks only for such a plan, and prunes with these facts:
//
//   - In each section, the items that lie at or above an offset must fit between it and the height.
//   - An item that lies on no placed item lies on an unplaced one.
//   - An item never lies above a gap that could hold it.
//
// A dead end is traced back to the decisions that caused it (conflict.go), so that the search
// jumps over all others. It restarts often, with a new order, and begins at the sections where it
// has failed most (branch.go). The restarts grow without bound, so it is complete.

const (
	// maxSearchItems and maxSearchPairs bound the memory of a search.
	maxSearchItems = 4096
	maxSearchPairs = 1 << 20
	// restartConflicts is the number of dead ends in the shortest run between restarts.
	restartConflicts = 100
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

	// least is each item's least offset, which is its offset once it is placed. support is the
	// first aligned offset above its placed neighbours, and is never above least.
	least, support []units.Bytes
	placed         []bool
	trail          []change
	conflict       conflict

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
		least: make([]units.Bytes, n), support: make([]units.Bytes, n), placed: make([]bool, n),
		conflict: conflict{atLeast: make([]units.Bytes, n), placed: make([]bool, n)},
		order:    identity(n),
		load:     make([]units.Bytes, sections), floor: make([]units.Bytes, sections), crossing: make([]int, sections+1),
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
	s.height = height
	for round := 1; ; round++ {
		s.restart()
		for conflicts := restartConflicts * luby(round); conflicts > 0; {
			if s.meter.reached(until) {
				return undecided
			}
			if s.sweep() {
				if !slices.Contains(s.placed, false) {
					return found
				}
				if s.advance() {
					continue
				}
			}
			if !s.backjump() {
				return impossible
			}
			s.forget()
			conflicts--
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
	s.trail = s.trail[:0]
	clear(s.least)
	clear(s.support)
	clear(s.placed)
	s.conflict.reset()
	s.rank(s.items)
}

// sweep stacks the unplaced items of each section from the top down. It returns false, with a
// conflict, if they do not fit.
func (s *search) sweep() bool {
	s.sortOrder()
	clear(s.load)
	clear(s.crossing)
	s.meter.add(8 * (len(s.items) + s.sections))
	for rank, i := range s.order {
		if s.placed[i] {
			continue
		}
		it, least := &s.items[i], s.least[i]
		if least+it.unpadded() > s.height {
			s.conflict.require(i, s.height-it.unpadded()+1)
			s.blame(it.first)
			return false
		}
		s.meter.add(it.length())
		s.crossing[it.first+1]++
		s.crossing[it.end]--
		size, room := it.size, s.height+s.maxPad-least
		load, floor := s.load[it.first:it.end], s.floor[it.first:it.end]
		for k := range load {
			load[k] += size
			floor[k] = least
			if load[k] > room {
				s.overfull(it.first+k, s.order[:rank+1])
				return false
			}
		}
	}
	for section := range s.sections {
		s.crossing[section+1] += s.crossing[section]
	}
	return true
}

// sortOrder is an insertion sort, since a step moves few items.
func (s *search) sortOrder() {
	order, least, moves := s.order, s.least, 0
	for from, i := range order {
		to := from
		for ; to > 0 && least[order[to-1]] < least[i]; to-- {
			order[to] = order[to-1]
		}
		order[to] = i
		moves += from - to
	}
	s.meter.add(moves)
}

// overfull records the conflict that the stacked items cannot all lie so high in the section.
func (s *search) overfull(section int, stacked []int) {
	tooHigh := s.height + s.maxPad - s.load[section] + 1
	for _, i := range stacked {
		if it := &s.items[i]; !s.placed[i] && it.first <= section && section < it.end {
			s.conflict.require(i, tooHigh)
		}
	}
	s.blame(section)
}

// advance draws what follows for the items on the floors of valleys or, if nothing does, places
// one of them. It returns false, with a conflict, at a dead end.
func (s *search) advance() bool {
	s.findValleys()
	s.candidates = s.candidates[:0]
	changes := len(s.trail)
	for i := range s.items {
		it := &s.items[i]
		if s.placed[i] || s.valley[it.first] < 0 || s.least[i] != s.floor[it.first] {
			continue
		}
		switch twin := s.twin[i]; {
		case s.least[i] > s.support[i]:
			if !s.ground(i) {
				return false
			}
		case twin < 0 || s.placed[twin]:
			s.candidates = append(s.candidates, i)
		case s.least[twin] > s.least[i]:
			s.raise(change{cause: aboveTwin, item: i, by: twin, to: s.least[twin] + it.size})
		}
	}
	if len(s.trail) == changes {
		s.place(s.choose())
	}
	return true
}

// ground raises an item that hangs above its support to the lowest top that an unplaced neighbour
// can have. It returns false, with a conflict, if the item would fit in the gap that must stay below it.
func (s *search) ground(i int) bool {
	lowest, lowestTop := units.Bytes(math.MaxInt64), units.Bytes(math.MaxInt64)
	for _, j := range s.neighbours[i] {
		if !s.placed[j] {
			lowest, lowestTop = min(lowest, s.least[j]), min(lowestTop, s.least[j]+s.items[j].size)
		}
	}
	s.meter.add(2 * len(s.neighbours[i]))
	if gapEnd := s.support[i] + s.items[i].size; lowest >= gapEnd {
		s.requireHanging(i, func(int) units.Bytes { return gapEnd })
		return false
	}
	s.raise(change{cause: grounded, item: i, to: lowestTop})
	return true
}

// place fixes an item at its least offset. No unplaced neighbour is lower, so all go above it.
func (s *search) place(i int) {
	s.raise(change{cause: decided, item: i, to: s.least[i]})
	s.placed[i] = true
	top := s.least[i] + s.items[i].size
	for _, j := range s.neighbours[i] {
		if !s.placed[j] && s.support[j] < top {
			s.raise(change{cause: pushed, item: j, by: i, to: top})
			s.support[j] = top.RoundUp(s.items[j].alignment)
		}
	}
	s.meter.add(4 * len(s.neighbours[i]))
}

// raise makes a change, and keeps what it takes to undo it.
func (s *search) raise(c change) {
	c.oldLeast, c.oldSupport = s.least[c.item], s.support[c.item]
	s.least[c.item] = max(c.oldLeast, c.to.RoundUp(s.items[c.item].alignment))
	s.trail = append(s.trail, c)
}
