package ledger

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/units"
)

const (
	// clockSlack is how far apart two threads' entries may be and still be in doubtful order.
	clockSlack = 2 * units.Microsecond
	// reach and searchSteps bound the search for the true order around one entry.
	reach       = 12
	searchSteps = 400
)

// Sort puts entries in the order in which they happened: by time, and where clocks tie or nearly
// so, in the order in which the running totals follow from one another. Times then never fall.
// entry finds the Entry inside an element.
func Sort[T any](list []T, entry func(*T) *Entry, totals bool) {
	order := make([]*Entry, len(list))
	index := make([]int, len(list))
	for i := range list {
		index[i] = i
	}
	slices.SortFunc(index, func(a, b int) int {
		return cmp.Or(cmp.Compare(entry(&list[a]).Time, entry(&list[b]).Time), cmp.Compare(a, b))
	})
	for i, from := range index {
		order[i] = entry(&list[from])
	}
	for i := 1; totals && i < len(order); i++ {
		if order[i].before() != order[i-1].Total {
			untangle(order, index, i)
		}
	}
	permute(list, index)
	for i := 1; i < len(list); i++ {
		e := entry(&list[i])
		e.Time = max(e.Time, entry(&list[i-1]).Time)
	}
}

// untangle reorders the entries around a break in the totals, if some order mends it.
func untangle(order []*Entry, index []int, at int) {
	near := func(a, b int) bool { return order[b].Time-order[a].Time <= clockSlack }
	low, high := at, at+1
	for low > 0 && at-low < reach && near(low-1, low) {
		low--
	}
	for high < len(order) && high-at < reach && near(high-1, high) {
		high++
	}
	s := search{entries: order[low:high], index: index[low:high], steps: searchSteps}
	if low > 0 {
		s.extend(0, order[low-1])
	} else {
		s.extend(0, nil)
	}
}

// search tries orders depth first, and leaves its slices as they were unless it finds one.
type search struct {
	entries []*Entry
	index   []int
	steps   int
}

func (s *search) extend(placed int, last *Entry) bool {
	if placed == len(s.entries) {
		return true
	}
	for i := placed; i < len(s.entries) && s.steps > 0; i++ {
		e := s.entries[i]
		sameThread := func(other *Entry) bool { return other.Thread == e.Thread }
		if last != nil && e.before() != last.Total || slices.ContainsFunc(s.entries[placed:i], sameThread) {
			continue
		}
		s.steps--
		s.move(i, placed)
		if s.extend(placed+1, e) {
			return true
		}
		s.move(placed, i)
	}
	return false
}

func (s *search) move(from, to int) {
	move(s.entries, from, to)
	move(s.index, from, to)
}

func move[T any](list []T, from, to int) {
	moved := list[from]
	if from > to {
		copy(list[to+1:], list[to:from])
	} else {
		copy(list[from:], list[from+1:to+1])
	}
	list[to] = moved
}

// permute puts list[index[i]] at i, in place. It uses up index.
func permute[T any](list []T, index []int) {
	for start := range list {
		first, i := list[start], start
		for index[i] != start {
			next := index[i]
			list[i], index[i], i = list[next], i, next
		}
		list[i], index[i] = first, i
	}
}
