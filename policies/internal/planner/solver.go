package planner

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/units"
)

const (
	// maxSplitDepth bounds the passes that split makes over deeply nested lifetimes.
	maxSplitDepth = 32
	// firstAllowance is the steps that each method gets in the first round. Every round doubles it.
	firstAllowance = 1 << 20
	maxAllowance   = 1 << 60
	// A plan within 1/closeEnough of the bound is improved only during 1/closeShare of the budget.
	closeEnough = 100
	closeShare  = 8
)

// part is a set of items that can be planned without regard to any other. Its sections and its
// offsets count from 0; the offsets stand on base.
type part struct {
	items   []item
	base    units.Bytes
	offsets []units.Bytes
	// top is base plus the height of offsets.
	top units.Bytes
	// granule divides the height of every plan that has no needless gap.
	granule units.Bytes
	greedy  *greedy
	search  *search
}

// adopt keeps a copy of offsets if they are lower than the best so far.
func (p *part) adopt(offsets []units.Bytes) {
	if top := p.base + heightOf(p.items, offsets); p.offsets == nil || top < p.top {
		p.offsets, p.top = append(p.offsets[:0], offsets...), top
	}
}

// solver shares the budget among the parts and the methods.
type solver struct {
	meter    meter
	capacity units.Bytes
	// bound is a height below which there is proved to be no plan.
	bound units.Bytes
	parts []*part
}

// split cuts items wherever none is live across. An item that is live throughout its piece can go
// at the bottom at no loss, and what remains may then fall apart again.
func (s *solver) split(items []item, base units.Bytes, offsets []units.Bytes, depth int) {
	for len(items) > 0 {
		piece := leadingPiece(items)
		items = items[len(piece):]
		whole, floor, others := sectionCount(piece), base, piece[:0]
		step := commonMultiple(piece)
		for _, it := range piece {
			if it.length() == whole && it.pad == 0 && step > 0 && it.size%step == 0 && depth < maxSplitDepth {
				offsets[it.buffer] = floor
				floor += it.size
			} else {
				others = append(others, it)
			}
		}
		if floor > base {
			s.bound = max(s.bound, floor)
			s.split(others, floor, offsets, depth+1)
		} else {
			s.addPart(piece, base)
		}
	}
}

// leadingPiece returns the items that are chained in time to the first, renumbered from section 0.
func leadingPiece(items []item) []item {
	origin, end, n := items[0].first, items[0].end, 0
	for ; n < len(items) && items[n].first < end; n++ {
		end = max(end, items[n].end)
		items[n].first -= origin
		items[n].end -= origin
	}
	return items[:n]
}

// commonMultiple returns the least multiple of every alignment, or 0 if it is beyond any size.
func commonMultiple(items []item) units.Bytes {
	multiple := units.Bytes(1)
	for _, it := range items {
		factor := it.alignment / gcd(multiple, it.alignment)
		if multiple > maxTotal/factor {
			return 0
		}
		multiple *= factor
	}
	return multiple
}

func (s *solver) addPart(items []item, base units.Bytes) {
	p := &part{items: items, base: base}
	var maxPad units.Bytes
	for _, it := range items {
		maxPad = max(maxPad, it.pad)
		p.granule = gcd(p.granule, it.unpadded())
		if it.alignment > 1 {
			p.granule = gcd(p.granule, it.alignment)
		}
	}
	// Of the items in a section, only the highest can leave its padding outside the arena.
	s.bound = max(s.bound, base+peakLive(items, item.padded)-maxPad)
	p.adopt(layOut(items))
	s.parts = append(s.parts, p)
}

// goal is the height at which the work is done.
func (s *solver) goal() units.Bytes { return max(s.bound, s.capacity) }

func (s *solver) infeasible() bool { return s.capacity > 0 && s.bound > s.capacity }

// run improves the tallest parts in rounds, until they reach the goal or the budget ends.
func (s *solver) run() {
	// One greedy pass is cheap, and spares a roomy capacity from getting a poor plan.
	for _, p := range s.tallerThan(s.bound) {
		s.refit(p, s.bound, 1)
	}
	for allowance := int64(firstAllowance); ; allowance = min(2*allowance, maxAllowance) {
		parts := s.tallerThan(s.goal())
		if len(parts) == 0 || s.infeasible() {
			return
		}
		if s.capacity == 0 && parts[0].top-s.bound <= s.bound/closeEnough && s.meter.used >= s.meter.limit/closeShare {
			return
		}
		// Lowering a part gains nothing while another stays taller.
		tallest, before := units.Bytes(0), s.meter.used
		for _, p := range parts {
			if s.meter.spent() {
				return
			}
			if p.top > tallest {
				s.improve(p, allowance)
				tallest = max(tallest, p.top)
			}
		}
		if s.meter.used == before && allowance >= min(s.meter.limit, maxAllowance) {
			return
		}
	}
}

// tallerThan returns the parts that rise above height, tallest first.
func (s *solver) tallerThan(height units.Bytes) []*part {
	parts := slices.DeleteFunc(slices.Clone(s.parts), func(p *part) bool { return p.top <= height })
	slices.SortStableFunc(parts, func(a, b *part) int { return cmp.Compare(b.top, a.top) })
	return parts
}

// improve gives each method one turn at a part.
func (s *solver) improve(p *part, allowance int64) {
	if p.top > s.goal() && !s.infeasible() && searchable(p.items, allowance) {
		s.bisect(p, allowance)
	}
	if !s.infeasible() {
		s.refit(p, s.goal(), allowance)
	}
}

// refit runs first fit until the part reaches goal or a pass ends beyond the allowance.
func (s *solver) refit(p *part, goal units.Bytes, allowance int64) {
	for until := s.meter.after(allowance); p.top > goal && !s.meter.reached(until); {
		if p.greedy == nil {
			p.greedy = newGreedy(p.items)
		}
		if p.greedy.tooSlow {
			return
		}
		if offsets, done := p.greedy.pass(goal-p.base, &s.meter); done {
			p.adopt(offsets)
		}
	}
	if p.top <= s.goal() {
		p.greedy, p.search = nil, nil
	}
}

// bisect searches for a plan at the goal. Without a capacity it then tries heights between the
// highest that failed and the best plan, until three searches have run out of steps.
func (s *solver) bisect(p *part, allowance int64) {
	if p.search == nil {
		p.search = newSearch(p.items, &s.meter)
	}
	low, timeouts := s.goal(), 0
	for target := low; low < p.top && timeouts < 3; target = low + (p.top-low)/2 {
		height := (target - p.base).RoundDown(p.granule)
		switch p.search.within(height, s.meter.after(allowance)) {
		case found:
			p.adopt(p.search.least)
		case impossible:
			low = p.base + height + p.granule
			s.bound = max(s.bound, low)
		case undecided:
			low = p.base + height + p.granule
			timeouts++
		}
		if s.capacity > 0 {
			return
		}
	}
}

func (s *solver) status(height units.Bytes) Status {
	switch {
	case s.infeasible():
		return Infeasible
	case s.capacity > 0 && height > s.capacity:
		return NotFound
	case height <= s.bound:
		return Optimal
	}
	return Feasible
}
