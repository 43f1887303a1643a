package sim

import (
	"context"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/driver"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// replay is the state of one run.
type replay struct {
	setup
	policy   policies.Policy
	reserver policies.Reserver
	toucher  policies.Toucher
	driver   *driver.Driver
	clock    clock

	blockTable
	// event is the index of the event being replayed, and batch and at say where it lies.
	event int64
	batch *trace.Batch
	at    int
	// requests counts the requests so far, the starting blocks included.
	requests int64
	// served counts the requests placed inside the history, and hits those that needed no driver call.
	served, hits int64
	allocations  int64
	retries      int64
	latencies    latencies
	mover        mover
	meter        meter
	profiler     profiler
	surveyor     surveyor
	prefetcher   prefetcher

	// The parts that only some runs have.
	checker  *checker
	timeline *timeline
	log      *allocationLog
	tiers    *tiers
	verifier *verifier

	outcome  outcome
	warnings []string
	// estimate says that the run repacked its start, or that its kernel times are from another device.
	estimate bool
	// These spare each kernel after the first the cost of wording a warning.
	warnedScaled, warnedUnscaled bool
}

// fault is the panic value that ends a run whose policy or trace broke a rule. Policies call back
// into the simulator through methods that return nothing, so no error could pass through them.
type fault string

func fail(format string, args ...any) { panic(fault(fmt.Sprintf(format, args...))) }

func (r *replay) warn(text string) {
	if !slices.Contains(r.warnings, text) {
		r.warnings = append(r.warnings, text)
	}
}

func (r *replay) tally() tally { return tally{host: r.clock.host, served: r.served, hits: r.hits} }

// play replays the trace. Its error is the trace's or the context's; a policy's is the run's outcome.
func (r *replay) play(ctx context.Context) error {
	if r.guard(r.start); r.outcome.stopped {
		return nil
	}
	previous := r.trace.Summary.FirstTime
	for batch, err := range r.trace.Batches() {
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		r.guard(func() { previous = r.playBatch(batch, previous) })
		if r.Progress != nil {
			r.Progress(len(batch.Events))
		}
		if r.outcome.stopped {
			return nil
		}
	}
	if r.checker != nil {
		r.guard(r.audit)
	}
	return nil
}

// playBatch replays events that follow one at the time previous, and returns the last one's time.
func (r *replay) playBatch(batch *trace.Batch, previous units.Nanos) units.Nanos {
	r.batch = batch
	for i := range batch.Events {
		e := &batch.Events[i]
		r.at = i
		if i%prefetchWindow == 0 && len(r.blocks) > prefetchSlots {
			r.prefetch(batch.Events[i:min(i+prefetchWindow, len(batch.Events))])
		}
		var gap units.Nanos
		if r.timed {
			gap, previous = e.Time-previous, e.Time
		}
		if r.verifier != nil {
			r.verifier.see(r, e)
		}
		switch e.Op {
		case trace.Alloc, trace.Reserve:
			r.call(gap)
			r.request(e)
		case trace.Free, trace.Release:
			r.call(gap)
			r.free(e.Slot)
		default:
			r.playRare(e, gap)
		}
		r.event++
		if r.outcome.stopped {
			break
		}
		if r.timeline != nil && r.event >= r.timeline.stretchEnd {
			r.endStretch(r.event, false)
		}
	}
	return previous
}

// call lets a gap pass and charges an allocator call, in place of the recorded one.
func (r *replay) call(gap units.Nanos) {
	r.clock.elapse(gap - r.recordedCall)
	r.clock.host += r.callCost
}

func (r *replay) playRare(e *trace.Event, gap units.Nanos) {
	if e.Op == trace.FreeRequest {
		r.call(gap)
		r.requestFree(e.Slot)
		return
	}
	if r.timed {
		r.clock.recorded += r.recordedCost(e)
	}
	r.clock.elapse(gap)
	switch e.Op {
	case trace.FreeComplete:
		r.free(e.Slot)
	case trace.Claim:
		r.claim(e.Slot)
	case trace.EmptyCache:
		if r.verifier == nil || !r.verifier.wasPressure(e) {
			r.emptyCache(e.Pool)
		}
	case trace.Compute:
		r.compute(e.Stream, r.batch.WorkOf(e))
	case trace.Sync:
		r.clock.waitUntil(r.clock.deviceIdle)
	case trace.Phase:
		r.profiler.mark(r.batch.WorkOf(e), r.tally())
	}
}

// recordedCost is the part of the gap before an event that the run models itself, and that must
// not be charged twice: a driver call of the recorded allocator, or a wait for the device.
func (r *replay) recordedCost(e *trace.Event) units.Nanos {
	costs := r.recordedCosts
	switch e.Op {
	case trace.SegmentAlloc:
		return costs.Alloc.At(e.Size)
	case trace.SegmentFree:
		return costs.Free.At(e.Size)
	case trace.SegmentMap:
		return driver.MapCost(costs, e.Size, recordedPage(e, r.hardware))
	case trace.SegmentUnmap:
		return driver.UnmapCost(costs, e.Size, recordedPage(e, r.hardware))
	case trace.Sync:
		if work := r.batch.WorkOf(e); work != nil {
			return work.Duration
		}
	}
	return 0
}

func recordedPage(e *trace.Event, device *hw.Profile) units.Bytes {
	if e.Alignment != 0 {
		return units.Bytes(e.Alignment)
	}
	return device.PageSize
}

func (r *replay) emptyCache(pool trace.Pool) {
	if trimmer, ok := r.policy.(policies.Trimmer); ok {
		r.completeFrees()
		trimmer.Trim(pool)
	}
}
