package planner

import (
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// hostStep is an event at which the host may have to wait, or gives the device work.
type hostStep struct {
	op     trace.Op
	stream trace.Stream
	// time is when the host gets there if it never waits.
	time units.Nanos
	// index is that of the kernel, or else the moment.
	index int
}

// queue is a stream's work since it was last idle.
type queue struct {
	kernels []int
	end     units.Nanos
}

// elapsed estimates how long the trace takes with the present choice. That is not the sum of the
// costs: the host works while kernels run, and an eviction waits for all of them. critical marks
// the kernels that the host waited for; a slightly faster one of the others would gain nothing.
func (r *residency) elapsed() (_ units.Nanos, critical []bool) {
	evicting, outside := r.departures()
	critical = make([]bool, len(r.kernels))
	queues := map[trace.Stream]*queue{}
	last := &queue{} // the one that ends last
	var host, waited units.Nanos
	wait := func(more units.Nanos) {
		if last.end > host {
			for _, k := range last.kernels {
				critical[k] = true
			}
			more += last.end - host
		}
		host, waited = host+more, waited+more
	}
	for _, step := range r.steps {
		switch host = step.time + waited; {
		case step.op == trace.Compute:
			q, k := queues[step.stream], &r.kernels[step.index]
			if q == nil || q.end <= host {
				q = &queue{end: host}
				queues[step.stream] = q
			}
			spilled := k.spilled
			if len(k.work.Buffers) == 0 {
				spilled = min(outside[k.moment], k.all)
			}
			if q.kernels, q.end = append(q.kernels, step.index), q.end+r.timeOf(k, spilled); q.end > last.end {
				last = q
			}
		case step.op == trace.Sync:
			wait(0)
		case evicting[step.index] > 0:
			wait(evicting[step.index])
		}
	}
	return host, critical
}

// departures returns, for each moment, the time that its evictions take and the bytes in main memory.
func (r *residency) departures() (evicting []units.Nanos, outside []units.Bytes) {
	evicting, outside = make([]units.Nanos, len(r.blocks)+1), make([]units.Bytes, len(r.blocks)+2)
	for i, b := range r.blocks {
		if i < b.until && b.until < b.end {
			time, _ := r.tiers.EvictionTime(b.requested)
			evicting[b.until] += time
		}
		outside[b.until+1] += b.requested
		outside[b.end+1] -= b.requested
	}
	for moment := range len(r.blocks) {
		outside[moment+1] += outside[moment]
	}
	return evicting, outside
}

// favour makes the critical kernels count for more than the others. It reports false, and does
// nothing, if they are nearly all of the work.
func (r *residency) favour(critical []bool) bool {
	const discount, nearlyAll = 8, 0.95
	var waitedFor, all float64
	for i := range r.kernels {
		time := float64(r.timeOf(&r.kernels[i], 0))
		if all += time; critical[i] {
			waitedFor += time
		}
	}
	if waitedFor >= nearlyAll*all {
		return false
	}
	for i := range r.kernels {
		if k := &r.kernels[i]; critical[i] {
			k.discount = 1
		} else {
			k.discount *= discount
		}
	}
	r.reset()
	return true
}
