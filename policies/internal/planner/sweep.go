package planner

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
			s.require(i, s.height-it.unpadded()+1)
			s.addWeight(it.first)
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
			s.require(i, tooHigh)
			s.conflicts[i]++
		}
	}
	s.addWeight(section)
}
