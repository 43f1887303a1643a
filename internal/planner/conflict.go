package planner

import "github.com/allocsim/allocsim/units"

// cause says why the search changed an item.
type cause uint8

const (
	// decided: the search chose to place the item.
	decided cause = iota
	// pushed: a neighbour was placed, and the item cannot go below it.
	pushed
	// refuted: placing the item at its least offset led to a conflict.
	refuted
	// grounded: the item must lie on an unplaced neighbour.
	grounded
	// aboveTwin: an identical item comes first.
	aboveTwin
)

// change is an entry of the search's trail.
type change struct {
	cause cause
	// by is the neighbour that pushed the item, or its twin.
	item, by int
	// to is the new least offset, before alignment.
	to                   units.Bytes
	oldLeast, oldSupport units.Bytes
	// reason is the rest of the conflict that refuted the placement.
	reason []fact
}

// fact is what a conflict says of one item.
type fact struct {
	item    int
	atLeast units.Bytes
	placed  bool
}

// conflict is a set of facts that hold in the search's state and in no plan that it looks for:
// items lie at or above certain offsets, and some lie no higher than where they were placed.
type conflict struct {
	atLeast []units.Bytes
	placed  []bool
}

func (c *conflict) require(i int, offset units.Bytes) { c.atLeast[i] = max(c.atLeast[i], offset) }

func (c *conflict) reset() {
	clear(c.atLeast)
	clear(c.placed)
}

// drain empties the conflict into a list.
func (c *conflict) drain() []fact {
	facts := make([]fact, 0, 32)
	for i, offset := range c.atLeast {
		if offset > 0 || c.placed[i] {
			facts = append(facts, fact{item: i, atLeast: offset, placed: c.placed[i]})
		}
	}
	c.reset()
	return facts
}

// backjump undoes changes, replacing each fact of the conflict by its causes, until it meets a
// decision that the conflict depends on. It reverses that one. If there is none, no plan exists.
func (s *search) backjump() bool {
	for len(s.trail) > 0 {
		c := &s.trail[len(s.trail)-1]
		s.trail = s.trail[:len(s.trail)-1]
		i := c.item
		s.least[i], s.support[i], s.placed[i] = c.oldLeast, c.oldSupport, false
		s.meter.add(4)
		if c.cause == decided && s.conflict.placed[i] {
			s.conflict.placed[i] = false
			s.raise(change{cause: refuted, item: i, to: s.least[i] + 1, reason: s.conflict.drain()})
			return true
		}
		if needed := s.conflict.atLeast[i]; needed > c.oldLeast {
			s.conflict.atLeast[i] = 0
			s.explain(c, min(needed, c.to))
		}
	}
	return false
}

// explain adds to the conflict the facts by which an undone change put its item at or above offset.
func (s *search) explain(c *change, offset units.Bytes) {
	switch c.cause {
	case pushed:
		s.conflict.placed[c.by] = true
		s.conflict.require(c.by, offset-s.items[c.by].size)
		s.conflict.require(c.item, s.least[c.by]-s.items[c.item].size+1)
	case refuted:
		for _, f := range c.reason {
			s.conflict.require(f.item, f.atLeast)
			s.conflict.placed[f.item] = s.conflict.placed[f.item] || f.placed
		}
		s.meter.add(len(c.reason))
	case grounded:
		s.requireHanging(c.item, func(j int) units.Bytes { return offset - s.items[j].size })
	case aboveTwin:
		s.conflict.require(c.by, offset-s.items[c.by].size)
	case decided: // It raises nothing.
	}
}

// requireHanging adds to the conflict that an item lies clear above all its placed neighbours, and
// each unplaced one at or above the given offset.
func (s *search) requireHanging(i int, atLeast func(neighbour int) units.Bytes) {
	s.conflict.require(i, s.support[i]+1)
	for _, j := range s.neighbours[i] {
		if s.placed[j] {
			s.conflict.placed[j] = true
		} else {
			s.conflict.require(j, atLeast(j))
		}
	}
	s.meter.add(2 * len(s.neighbours[i]))
}
