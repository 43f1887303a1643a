package ledger

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/units"
)

const (
	// clockSlack is how far apart two threads' entries may be and yet have happened in the other order.
	clockSlack = 2 * units.Microsecond
	// reach and searchSteps bound the search for the true order around one entry.
	reach       = 12
	searchSteps = 400
)

// Logged is an Entry, or a struct that embeds one.
type Logged interface{ entry() Entry }

func (e Entry) entry() Entry                { return e }
func (e *Entry) notBefore(time units.Nanos) { e.Time = max(e.Time, time) }

// Sort puts entries in order of time. With totals, entries whose times tie, or nearly so, are put
// in the order in which the running totals follow from one another. Times then never fall.
func Sort[T Logged, P interface {
	*T
	notBefore(units.Nanos)
}](list []T, totals bool) {
	slices.SortStableFunc(list, func(a, b T) int { return cmp.Compare(a.entry().Time, b.entry().Time) })
	for i := 1; totals && i < len(list); i++ {
		if list[i].entry().before() != list[i-1].entry().Total {
			untangle(list, i)
		}
	}
	for i := 1; i < len(list); i++ {
		P(&list[i]).notBefore(list[i-1].entry().Time)
	}
}

// untangle reorders the entries around a break in the totals, if some order mends it.
func untangle[T Logged](list []T, at int) {
	near := func(a, b int) bool { return list[b].entry().Time-list[a].entry().Time <= clockSlack }
	low, high := at, at+1
	for low > 0 && at-low < reach && near(low-1, low) {
		low--
	}
	for high < len(list) && high-at < reach && near(high-1, high) {
		high++
	}
	steps := searchSteps
	search(list[:high], low, &steps)
}

// search tries orders of the entries from placed on, depth first, keeping each thread's own order.
// It leaves the list as it was unless it finds one in which all totals follow.
func search[T Logged](list []T, placed int, steps *int) bool {
	for i := placed; i < len(list) && *steps > 0; i++ {
		e := list[i].entry()
		sameThread := func(other T) bool { return other.entry().Thread == e.Thread }
		if placed > 0 && e.before() != list[placed-1].entry().Total || slices.ContainsFunc(list[placed:i], sameThread) {
			continue
		}
		*steps--
		move(list, i, placed)
		if search(list, placed+1, steps) {
			return true
		}
		move(list, placed, i)
	}
	return placed == len(list)
}

func move[T any](list []T, from, to int) {
	moved := list[from]
	copy(list[from:], list[from+1:])
	copy(list[to+1:], list[to:])
	list[to] = moved
}
