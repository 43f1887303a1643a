package planner

import (
	"math"

	"github.com/allocsim/allocsim/units"
)

// maxNogoods is how many nogoods an item keeps.
const maxNogoods = 100

// cause says why the search changed an item.
type cause uint8

const (
	// decided: the search chose to place the item.
	decided cause = iota
	// pushed: a neighbour was placed below it.
	pushed
	// implied: a nogood raised it.
	implied
	// aboveTwin: an identical item comes first.
	aboveTwin
)

// change is an entry of the search's trail.
type change struct {
	cause cause
	// by is the neighbour that pushed the item, or its twin.
	item, by int
	// from is the old least offset, and to the new one before alignment.
	from, to units.Bytes
	nogood   *nogood
}

// fact says that an item lies at or above an offset.
type fact struct {
	item    int
	atLeast units.Bytes
}

// nogood is a constraint learned from a dead end: in any plan in which all the facts hold, its item
// lies above at least one of the neighbours in below.
type nogood struct {
	facts []fact
	below []int
}

// require adds a fact to the conflict. It must hold in the search's state.
func (s *search) require(i int, offset units.Bytes) { s.conflict[i] = max(s.conflict[i], offset) }

// backjump undoes changes, replacing each fact of the conflict by its causes, until it meets a
// decision that the conflict depends on, and learns from it. If there is none, no plan exists.
func (s *search) backjump() bool {
	// Pushes directly follow their decision, so all of these were pushed by the next one undone.
	var below []int
	for len(s.trail) > 0 {
		c := s.undo()
		if c.cause == decided && len(below) > 0 {
			s.learn(c.item, below)
			return true
		}
		if s.conflict[c.item] <= c.from {
			continue
		}
		// The change mattered only as far as the conflict needs it, and weaker facts jump further.
		needed := min(s.conflict[c.item], c.to)
		s.conflict[c.item] = 0
		if c.cause == implied {
			s.explain(c.nogood, needed)
			continue
		}
		s.require(c.by, needed-s.items[c.by].size)
		if c.cause == pushed {
			below = append(below, c.item)
		}
	}
	return false
}

// explain adds to the conflict the facts by which a nogood puts its item at or above offset.
func (s *search) explain(l *nogood, offset units.Bytes) {
	for _, f := range l.facts {
		s.require(f.item, f.atLeast)
	}
	for _, j := range l.below {
		s.require(j, offset-s.items[j].size)
	}
	s.meter.add(len(l.facts) + len(l.below))
}

// learn turns the conflict into a nogood for item i, and applies it.
func (s *search) learn(i int, below []int) {
	l := &nogood{below: below}
	for j, offset := range s.conflict {
		if offset > 0 {
			l.facts = append(l.facts, fact{item: j, atLeast: offset})
		}
	}
	clear(s.conflict)
	if s.nogoods[i] = append(s.nogoods[i], l); len(s.nogoods[i]) > maxNogoods {
		s.nogoods[i] = s.nogoods[i][1:]
	}
	s.apply(i, l)
}

// recall applies the latest nogood that raises an item, if there is one.
func (s *search) recall(i int) {
	for k := len(s.nogoods[i]) - 1; k >= 0; k-- {
		if s.apply(i, s.nogoods[i][k]) {
			return
		}
	}
}

// apply raises an item as far as a nogood demands, and reports whether that changed anything.
func (s *search) apply(i int, l *nogood) bool {
	for k, f := range l.facts {
		if s.least[f.item] < f.atLeast {
			// The fact that failed now is the likeliest to fail next time.
			l.facts[0], l.facts[k] = f, l.facts[0]
			s.meter.add(4 + k)
			return false
		}
	}
	s.meter.add(4 + len(l.facts) + len(l.below))
	lowestTop := units.Bytes(math.MaxInt64)
	for _, j := range l.below {
		lowestTop = min(lowestTop, s.top(j))
	}
	if lowestTop <= s.least[i] {
		return false
	}
	s.raise(change{cause: implied, item: i, to: lowestTop, nogood: l})
	return true
}
