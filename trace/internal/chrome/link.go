package chrome

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// operator is a call of a tensor operator that has a cost rule.
type operator struct {
	hostSpan
	cost    cost
	kernels []*deviceWork
}

// finish joins events that the file gives in no useful order.
func (c *collector) finish() *profile {
	c.placeWork()
	ops := outermost(c.tensorOps, func(s namedSpan) hostSpan { return s.hostSpan })
	c.placeFrees(ops)
	c.nameRequests(ops)
	slices.SortStableFunc(c.Calls, func(a, b runtimeCall) int { return cmp.Compare(a.End, b.End) })
	if len(c.Phases) == 0 {
		c.Phases = c.annotations
	}
	c.Phases = outermost(c.Phases, func(p phaseSpan) hostSpan { return hostSpan{timeSpan: p.timeSpan} })
	profile := c.profile // a copy, so that the collector's own tables can be freed
	return &profile
}

// compareSpans orders by thread and start, with a span before those inside it.
func compareSpans(a, b hostSpan) int {
	return cmp.Or(cmp.Compare(a.thread, b.thread), cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End))
}

// outermost sorts spans, and keeps those that begin inside no other of their thread.
func outermost[T any](list []T, spanOf func(T) hostSpan) []T {
	slices.SortStableFunc(list, func(a, b T) int { return compareSpans(spanOf(a), spanOf(b)) })
	kept := list[:0]
	var last hostSpan
	for i, item := range list {
		if s := spanOf(item); i == 0 || s.thread != last.thread || s.Start >= last.End {
			kept, last = append(kept, item), s
		}
	}
	return kept
}

// enclosing finds, among sorted spans that do not overlap, the one in which inner begins.
func enclosing(n int, spanAt func(int) hostSpan, inner hostSpan) (int, bool) {
	i := sort.Search(n, func(i int) bool {
		s := spanAt(i)
		return s.thread > inner.thread || s.thread == inner.thread && s.Start > inner.Start
	}) - 1
	return i, i >= 0 && spanAt(i).thread == inner.thread && inner.Start <= spanAt(i).End
}

// nameRequests gives each request the outermost operator that it was made in.
func (c *collector) nameRequests(ops []namedSpan) {
	for i := range c.Memory {
		m := &c.Memory[i]
		at := hostSpan{timeSpan: timeSpan{Start: m.Time}, thread: m.Thread}
		if op, inside := enclosing(len(ops), func(i int) hostSpan { return ops[i].hostSpan }, at); inside && m.Kind != ledger.Free {
			m.Stack = c.Operators.Stack(ops[op].name)
		}
	}
}

func (c *collector) placeFrees(ops []namedSpan) {
	for i := range c.Calls {
		if call := &c.Calls[i]; call.Kind == freeOutside {
			at := hostSpan{timeSpan: call.timeSpan, thread: call.thread}
			if _, inside := enclosing(len(ops), func(i int) hostSpan { return ops[i].hostSpan }, at); inside {
				call.Kind = freeInOperator
			}
		}
	}
}

func (c *collector) placeWork() {
	operators := innermost(c.operators)
	devices := map[int]deviceProperties{}
	for _, device := range c.Devices {
		devices[device.ID] = device
	}
	for i := range c.Work {
		w := &c.Work[i]
		w.refineOccupancy(devices[w.Device])
		launch, ok := c.launches[w.correlation]
		if !ok {
			w.Launch = w.Start
			continue
		}
		w.Launch = min(max(w.Start, launch.Start), launch.End)
		at, ok := enclosing(len(operators), func(i int) hostSpan { return operators[i].hostSpan }, launch)
		if ok && w.Kind == model.Kernel {
			operators[at].kernels = append(operators[at].kernels, w)
		}
	}
	for i := range operators {
		operators[i].share()
	}
	slices.SortStableFunc(c.Work, func(a, b deviceWork) int {
		return cmp.Or(cmp.Compare(a.Launch, b.Launch), cmp.Compare(a.Start, b.Start))
	})
}

// refineOccupancy tells a tiny launch, whose occupancy the profiler rounds to 0, from an unknown one.
func (w *deviceWork) refineOccupancy(device deviceProperties) {
	if w.Occupancy > 0 || device.WarpSize <= 0 || device.ThreadsInSM <= 0 {
		return
	}
	if percent := 100 * w.warpsPerSM * float64(device.WarpSize) / float64(device.ThreadsInSM); percent < 1 {
		w.Occupancy = percent
	}
}

// innermost keeps the operators that contain no other, so that nothing counts twice: under
// autocast, for one, addmm casts its arguments and calls addmm.
func innermost(operators []operator) []operator {
	slices.SortStableFunc(operators, func(a, b operator) int { return compareSpans(a.hostSpan, b.hostSpan) })
	contains := func(a, b *operator) bool { return a.thread == b.thread && b.Start < a.End }
	var kept []operator
	var parent *operator
	for i := range operators {
		op := &operators[i]
		if op.cost.inherit && parent != nil && contains(parent, op) {
			op.cost = parent.cost
		}
		if i+1 < len(operators) && contains(op, &operators[i+1]) {
			parent = op
		} else {
			kept = append(kept, *op)
		}
	}
	return kept
}

// share divides an operator's cost among its kernels by their durations. The trace does not tell
// which of them did the arithmetic, and this way none seems to outrun the device.
func (op *operator) share() {
	total := op.cost
	if total.later != nil {
		total = total.later()
	}
	const mostOperations = 1 << 53 // far more than one call does; beyond it shapes are nonsense
	known := total.operations > 0 && total.operations < mostOperations && total.bytes >= 0 && total.bytes < mostOperations
	var left float64
	for _, w := range op.kernels {
		left += float64(w.Duration)
	}
	for _, w := range op.kernels {
		if w.Uncounted = !known; w.Uncounted {
			continue
		}
		part := float64(w.Duration) / max(left, float64(w.Duration))
		operations, bytes := math.Floor(total.operations*part), math.Floor(total.bytes*part)
		w.Operations, w.Bytes = int64(operations), units.Bytes(bytes)
		total.operations, total.bytes, left = total.operations-operations, total.bytes-bytes, left-float64(w.Duration)
	}
}
