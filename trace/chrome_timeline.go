package trace

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/kineto"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// chromeTimeline is what the host did besides allocating: launches, waits and phases, in order.
type chromeTimeline struct {
	marks []chromeMark
	// now is the time of the last event added, of any kind.
	now units.Nanos
}

// chromeMark is an event to come. Of its pointers, at most the one for its op is set.
type chromeMark struct {
	time  units.Nanos
	op    Op
	work  *kineto.Work
	call  *kineto.Call
	phase *kineto.Phase
}

var chromeWorkKinds = [...]WorkKind{
	kineto.Kernel: Kernel, kineto.Memset: Memset,
	kineto.CopyOnDevice: CopyOnDevice, kineto.CopyToDevice: CopyToDevice, kineto.CopyToHost: CopyToHost,
}

// newChromeTimeline needs the memory events of all devices, in order of time.
func newChromeTimeline(profile *kineto.Profile, device int, header *Header) *chromeTimeline {
	if profile.ROCm {
		device = rocmDevice(profile, device)
	}
	all := len(profile.Work)
	work := slices.DeleteFunc(profile.Work, func(w kineto.Work) bool { return w.Device != device })
	t := &chromeTimeline{now: math.MinInt64}
	for i := range profile.Phases {
		phase := &profile.Phases[i]
		t.marks = append(t.marks, chromeMark{time: phase.Start, op: Phase, phase: phase}, chromeMark{time: phase.End, op: Phase})
	}
	uncounted := 0
	for i := range work {
		t.marks = append(t.marks, chromeMark{time: work[i].Launch, op: Compute, work: &work[i]})
		if work[i].Uncounted {
			uncounted++
		}
	}
	if len(work) > 0 {
		t.markWaits(profile.Calls, work, len(work) == all)
	}
	slices.SortStableFunc(t.marks, func(a, b chromeMark) int { return cmp.Compare(a.time, b.time) })

	if len(work) > 0 {
		input.Warnf(header, "Operations and memory traffic are counted for matrix products, attention and convolutions alone.")
	}
	if uncounted > 0 {
		input.Warnf(header, "The kernels of some of those (%d) are not counted, as their shapes are missing: "+
			"record with record_shapes=True.", uncounted)
	}
	return t
}

// rocmDevice returns the number that kernels have on the device that memory events call device.
// AMD's tracer counts CPUs too, so this goes by which device had allocated last at each launch.
func rocmDevice(profile *kineto.Profile, device int) int {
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
func (t *chromeTimeline) markWaits(calls []kineto.Call, work []kineto.Work, onlyDevice bool) {
	const clockSkew = 20 * units.Microsecond // between the host's clock and the device's
	busyUntil := units.Nanos(math.MinInt64)
	for i := range calls {
		call := &calls[i]
		for ; len(work) > 0 && work[0].Launch <= call.End; work = work[1:] {
			busyUntil = max(busyUntil, work[0].End)
		}
		waits := call.Kind == kineto.SyncDevice || call.Kind == kineto.SyncPart
		if call.Kind == kineto.SyncDevice && onlyDevice || waits && busyUntil <= call.End+clockSkew {
			t.marks = append(t.marks, chromeMark{time: call.End, op: Sync, call: call})
		}
	}
}

// addUntil adds what comes before a memory event at the given time.
func (t *chromeTimeline) addUntil(out *input.Batcher, time units.Nanos) {
	for ; len(t.marks) > 0 && t.marks[0].time <= time; t.marks = t.marks[1:] {
		t.add(out, t.marks[0])
	}
	t.now = time
}

func (t *chromeTimeline) addRest(out *input.Batcher) { t.addUntil(out, math.MaxInt64) }

func (t *chromeTimeline) add(out *input.Batcher, mark chromeMark) {
	e := Event{Op: mark.op, Time: mark.time}
	switch {
	case mark.work != nil:
		w := mark.work
		e.Stream = Stream(w.Stream)
		out.AddWork(e, Work{
			Name: w.Name, Kind: chromeWorkKinds[w.Kind], Operations: w.Operations, Bytes: w.Bytes, Occupancy: w.Occupancy,
			Duration: max(1, w.End-w.Start), // 0 would mean unknown
		})
	case mark.call != nil:
		// Other threads go on during a wait; only the part since their last event is the host's gap.
		out.AddWork(e, Work{Duration: mark.time - max(t.now, mark.call.Start)})
	case mark.phase != nil:
		out.AddWork(e, Work{Name: mark.phase.Name})
	default:
		out.Add(e)
	}
	t.now = mark.time
}
