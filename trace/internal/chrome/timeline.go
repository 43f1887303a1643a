package chrome

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// timeline is what the host did besides allocating: launches, waits and phases, in order.
type timeline struct {
	marks []mark
	// now is the time of the last event added, of any kind.
	now units.Nanos
}

// mark is an event to come. Of its pointers, at most the one for its op is set.
type mark struct {
	time  units.Nanos
	op    model.Op
	work  *deviceWork
	call  *runtimeCall
	phase *phaseSpan
}

// newTimeline needs the profile's memory events of all devices, in order of time.
func newTimeline(profile *profile, device int) (t *timeline, warnings []string) {
	if profile.ROCm {
		device = rocmDevice(profile, device)
	}
	all := len(profile.Work)
	work := slices.DeleteFunc(profile.Work, func(w deviceWork) bool { return w.Device != device })
	t = &timeline{now: math.MinInt64}
	for i := range profile.Phases {
		phase := &profile.Phases[i]
		t.marks = append(t.marks, mark{time: phase.Start, op: model.Phase, phase: phase}, mark{time: phase.End, op: model.Phase})
	}
	uncounted := 0
	for i := range work {
		t.marks = append(t.marks, mark{time: work[i].Launch, op: model.Compute, work: &work[i]})
		if work[i].Uncounted {
			uncounted++
		}
	}
	if len(work) > 0 {
		t.markWaits(profile.Calls, work, len(work) == all)
	}
	slices.SortStableFunc(t.marks, func(a, b mark) int { return cmp.Compare(a.time, b.time) })

	if len(work) > 0 {
		warnings = append(warnings, "Operations and memory traffic are counted for matrix products, attention and convolutions alone.")
	}
	if uncounted > 0 {
		warnings = append(warnings, fmt.Sprintf("The kernels of some of those (%d) are not counted, as their shapes are missing: "+
			"record with record_shapes=True.", uncounted))
	}
	return t, warnings
}

// rocmDevice returns the number that kernels have on the device that memory events call device.
// AMD's tracer counts CPUs too, so this goes by which device had allocated last at each launch.
func rocmDevice(profile *profile, device int) int {
	votes := map[int]int{}
	memory := profile.Memory
	for i := range profile.Work {
		work := &profile.Work[i]
		for len(memory) > 1 && memory[1].Time <= work.Launch {
			memory = memory[1:]
		}
		if memory[0].Device == device {
			votes[work.Device]++
		}
	}
	best := -1
	for _, number := range slices.Sorted(maps.Keys(votes)) {
		if votes[number] > votes[best] {
			best = number
		}
	}
	return best
}

// markWaits keeps the waits after which the device had nothing left to do, since that is what a
// Sync means. One for a single stream, or for another device, stays part of the host's own time.
func (t *timeline) markWaits(calls []runtimeCall, work []deviceWork, onlyDevice bool) {
	const clockSkew = 20 * units.Microsecond // between the host's clock and the device's
	busyUntil := units.Nanos(math.MinInt64)
	for i := range calls {
		call := &calls[i]
		for ; len(work) > 0 && work[0].Launch <= call.End; work = work[1:] {
			busyUntil = max(busyUntil, work[0].End)
		}
		waits := call.Kind == syncDevice || call.Kind == syncPart
		if call.Kind == syncDevice && onlyDevice || waits && busyUntil <= call.End+clockSkew {
			t.marks = append(t.marks, mark{time: call.End, op: model.Sync, call: call})
		}
	}
}

// addUntil adds what comes before a memory event at the given time.
func (t *timeline) addUntil(out *input.Batcher, time units.Nanos) {
	for ; len(t.marks) > 0 && t.marks[0].time <= time; t.marks = t.marks[1:] {
		t.add(out, t.marks[0])
	}
	t.now = time
}

func (t *timeline) add(out *input.Batcher, m mark) {
	e := model.Event{Op: m.op, Time: m.time}
	switch {
	case m.work != nil:
		e.Stream = m.work.Stream
		out.AddWork(e, m.work.Work)
	case m.call != nil:
		// Other threads go on during a wait; only the part since their last event is the host's gap.
		out.AddWork(e, model.Work{Duration: m.time - max(t.now, m.call.Start)})
	case m.phase != nil:
		out.AddWork(e, model.Work{Name: m.phase.Name})
	default:
		out.Add(e)
	}
	t.now = m.time
}
