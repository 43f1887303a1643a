package leak

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Future is a job that goes on as it was: its settled steps, again and again.
type Future struct {
	// PerStep is what a step adds to the live bytes. It misses a leak whose blocks grow in size.
	PerStep units.Bytes

	job *trace.Trace
	// The steps that repeat end at event end, after stepsBefore in all, and loop has their events.
	end, stepsBefore, steps int64
	loop                    []repeated
	// slotOf gives the slot of each of their requests, by its event.
	slotOf map[int64]trace.Slot
}

// repeated is an event of the loop.
type repeated struct {
	trace.Event
	// at is its place in the trace, and request that of its block's request.
	at, request int64
	// late marks a free of a block from the round before, such as of the last step's gradients.
	late bool
}

// FutureOf takes the steps after the warm-up, less the last two, which show when their blocks are
// freed. It returns nil for steps that cannot be repeated, as their blocks are tied to places.
func FutureOf(job *trace.Trace, starts []int64) (*Future, error) {
	from, last := starts[warmUp], len(starts)-2
	f := &Future{job: job, end: starts[last], stepsBefore: int64(last), steps: int64(last - warmUp), slotOf: map[int64]trace.Slot{}}
	if tail := job.Summary.Events - starts[last+1]; 2*tail < starts[last+1]-f.end {
		f.stepsBefore++ // what marks the steps comes at the end of each, as an optimizer does
	}
	c, placed := origin.Start(job), false
	for c.Next(job.Summary.Events) {
		e, late := *c.Event, c.Index >= f.end
		r := repeated{Event: trace.Event{Op: e.Op, Size: e.Size, Stream: e.Stream, Pool: e.Pool, Alignment: e.Alignment}, at: c.Index, request: c.Index}
		switch {
		case c.Index < from || e.Failed:
		case e.Op == trace.Free || e.Op == trace.FreeRequest || e.Op == trace.FreeComplete:
			b := &c.Blocks[e.Slot]
			if r.request, r.late = b.Event, late; b.Event < from || b.Event >= f.end {
				continue
			}
			if late {
				r.at -= f.end - from
			}
			if f.loop = append(f.loop, r); e.Op != trace.FreeComplete {
				f.PerStep -= b.Size
			}
		case late:
		case e.Op == trace.Alloc || e.Op == trace.Reserve:
			placed = placed || e.Place != 0 || e.Op == trace.Reserve
			f.loop, f.slotOf[c.Index], f.PerStep = append(f.loop, r), e.Slot, f.PerStep+e.Size
		case e.Op == trace.EmptyCache && e.Pool == 0:
			f.loop = append(f.loop, r)
		}
	}
	if err := c.Close(); err != nil || placed {
		return nil, err
	}
	slices.SortStableFunc(f.loop, func(a, b repeated) int { return cmp.Compare(a.at, b.at) })
	f.PerStep /= units.Bytes(f.steps)
	return f, nil
}

// EventsUntil returns about how long the trace is that goes on until a step.
func (f *Future) EventsUntil(step int64) float64 {
	return float64(step) * float64(len(f.loop)) / float64(f.steps)
}

// StepAt returns the step, counted from 1, of an event of Until's trace that lies beyond the recorded steps.
func (f *Future) StepAt(event int64) int64 {
	return f.stepsBefore + (event-f.end)*f.steps/int64(len(f.loop)) + 1
}

// Until returns the job's trace, continued at least to a step.
func (f *Future) Until(step int64) (*trace.Trace, error) {
	header := f.job.Header
	header.Hash += "+future"
	return trace.New(&header, func(yield func(*trace.Batch, error) bool) {
		left := f.end
		for batch, err := range f.job.Batches() {
			if err != nil {
				yield(nil, err)
				return
			}
			n := min(left, int64(len(batch.Events)))
			if left -= n; n > 0 && !yield(&trace.Batch{Events: batch.Events[:n], Work: batch.Work}, nil) {
				return
			}
			if left == 0 {
				break
			}
		}
		f.repeat((step-f.stepsBefore)/f.steps+1, yield)
	})
}

func (f *Future) repeat(rounds int64, yield func(*trace.Batch, error) bool) {
	// The new blocks have slots above the recorded ones.
	var vacant slots.Pool[trace.Slot]
	recorded, before := trace.Slot(f.job.Summary.Slots), f.slotOf
	for range rounds {
		batch, now := &trace.Batch{Events: make([]trace.Event, 0, len(f.loop))}, make(map[int64]trace.Slot, len(before))
		for _, r := range f.loop {
			if r.Op == trace.Alloc {
				now[r.request] = recorded + vacant.Take()
			}
			if r.Time, r.Slot = f.job.Summary.LastTime, now[r.request]; r.late {
				r.Slot = before[r.request]
			}
			if (r.Op == trace.Free || r.Op == trace.FreeComplete) && r.Slot >= recorded {
				vacant.Give(r.Slot - recorded)
			}
			batch.Events = append(batch.Events, r.Event)
		}
		if before = now; !yield(batch, nil) {
			return
		}
	}
}
