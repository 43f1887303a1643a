package leak

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const (
	// leastSteps leaves three steps of growth to judge by, after the warm-up.
	leastSteps = 6
	// mostLandmarks bounds the memory spent on a trace whose sizes never repeat.
	mostLandmarks = 1 << 16
)

// landmark is something that may happen once in each step: a named phase, a request from a call
// stack or, without a stack, a request of some size, alone or after one of another.
type landmark struct {
	phase          string
	stack          int32
	size, previous units.Bytes
}

// landmarks calls visit with each landmark up to an event, and with the requests made so far. Of
// all the requests, loading come before the first free, as those for a model's weights do.
func landmarks(t *trace.Trace, last int64, visit func(l landmark, event, requests int64)) (requests, loading int64, _ error) {
	var previous units.Bytes
	c := origin.Start(t)
	for c.Next(last) {
		if b := c.Request(); b != nil {
			if b.Stack != 0 {
				visit(landmark{stack: b.Stack}, c.Index, requests)
			}
			// A profile's operator, a stack of one frame, is called from many places, which sizes tell apart.
			if b.Stack == 0 || len(t.Stacks[b.Stack-1]) <= 1 {
				visit(landmark{stack: b.Stack, size: b.Size}, c.Index, requests)
				visit(landmark{stack: b.Stack, size: b.Size, previous: previous + 1}, c.Index, requests)
			}
			requests, previous = requests+1, b.Size
		} else if loading == 0 && c.Freed() != nil {
			loading = requests
		} else if work := c.Batch.WorkOf(c.Event); c.Event.Op == trace.Phase && work != nil && work.Name != "" {
			visit(landmark{phase: "#" + strings.Join(strings.FieldsFunc(strings.ToLower(work.Name), unicode.IsDigit), "")}, c.Index, requests)
		}
	}
	return requests, loading, c.Close()
}

// rhythm is when a landmark came, counted in requests.
type rhythm struct {
	landmark
	// order is its place among the landmarks, by first appearance.
	order                   int
	count, first, last, gap int64
	// uneven counts the gaps that differ much from the one before.
	uneven int64
	// longest is the longest gap but the first, in which the job may warm up.
	longest int64
}

func (r *rhythm) add(at int64) {
	gap := at - r.last
	if r.count == 0 {
		r.first = at
	} else if r.count > 1 && (gap*4 > r.gap*5 || gap*5 < r.gap*4) {
		r.uneven++
	}
	if r.count > 1 {
		r.longest = max(r.longest, gap)
	}
	r.count, r.last, r.gap = r.count+1, at, gap
}

func (r *rhythm) marksSteps() bool { return strings.Contains(r.phase, "step") }

// bursts reports whether the landmark comes in a few bursts, as a layer's does if only some steps have its size.
func (r *rhythm) bursts() bool { return !r.marksSteps() && 2*r.longest > r.last-r.first }

// fills reports whether the landmark comes steadily, through most of the requests and up to their end.
func (r *rhythm) fills(requests, loading int64) bool {
	span := r.last - r.first
	return r.count >= leastSteps && (r.marksSteps() || r.uneven <= 1+r.count/4) &&
		span >= r.count && span >= (requests-loading)/3 && requests-r.last <= 2*span/(r.count-1)+1
}

// findSteps returns the event at which each step begins, or nil if the trace has no steps. marked
// says that the program itself calls them steps.
func findSteps(t *trace.Trace, last int64) (starts []int64, marked bool, _ error) {
	rhythms := map[landmark]*rhythm{}
	requests, loading, err := landmarks(t, last, func(l landmark, _, at int64) {
		r := rhythms[l]
		if r == nil && len(rhythms) < mostLandmarks {
			r = &rhythm{landmark: l, order: len(rhythms)}
			rhythms[l] = r
		}
		if r != nil {
			r.add(at)
		}
	})
	steady := slices.DeleteFunc(slices.Collect(maps.Values(rhythms)), func(r *rhythm) bool { return !r.fills(requests, loading) })
	if err != nil || len(steady) == 0 {
		return nil, false, err
	}
	if even := slices.DeleteFunc(slices.Clone(steady), (*rhythm).bursts); len(even) > 0 {
		steady = even
	}
	chosen := onceAStep(steady)
	_, _, err = landmarks(t, last, func(l landmark, event, _ int64) {
		if l == chosen {
			starts = append(starts, event)
		}
	})
	// The set-up may have the landmark too.
	if n := len(starts); n > 2 && 4*(starts[1]-starts[0]) < starts[n-1]-starts[n-2] {
		starts = starts[1:]
	}
	return starts, slices.ContainsFunc(steady, (*rhythm).marksSteps), err
}

// onceAStep picks the landmark that begins each step. The layers of a model come steadily too, but
// more often; what comes less often than a step, such as a log, has few landmarks.
func onceAStep(steady []*rhythm) landmark {
	slices.SortFunc(steady, func(a, b *rhythm) int { return cmp.Or(cmp.Compare(a.count, b.count), cmp.Compare(a.order, b.order)) })
	votes := map[int64]int{}
	for _, r := range steady {
		votes[r.count]++
	}
	most := slices.Max(slices.Collect(maps.Values(votes)))
	i := slices.IndexFunc(steady, (*rhythm).marksSteps)
	if i < 0 {
		i = slices.IndexFunc(steady, func(r *rhythm) bool { return votes[r.count]*8 > most })
		// A landmark that a few steps lack has fewer like it than one that each step has.
		for j, least := i, steady[i].count; j < len(steady) && 2*steady[j].count < 3*least; j++ {
			if votes[steady[j].count] > votes[steady[i].count] {
				i = j
			}
		}
	}
	// A last step that was cut short has only its early landmarks, which thus come once more.
	if j := slices.IndexFunc(steady, func(r *rhythm) bool { return r.count == steady[i].count+1 && r.last >= steady[i].last }); j >= 0 {
		i = j
	}
	return steady[i].landmark
}
