package advice

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// addUnsizedFailure ends the trace with the failed request, where the recording shows only that
// there was one, as a JAX profile does. Without its size, it takes the least that would have failed.
func (a *adviser) addUnsizedFailure(ctx context.Context) (err error) {
	t := a.Config.Trace
	if t.Recorded.OOM == nil || t.Summary.Failures > 0 {
		if a.Request > 0 {
			return errors.New("--request gives the size of a failed request that a recording shows without one, and this recording has none such")
		}
		return nil
	}
	size := a.Request
	if size == 0 {
		if size, err = a.leastFailure(ctx); err != nil {
			return err
		}
		a.Unproven = true
		a.assume(fmt.Sprintf("The failed request's size is unknown, and is taken as the least that would fail, %v. "+
			"The job may well be full instead: give the size from its error message with --request.", size))
	}
	a.Config.Trace, err = endAtFailure(t, size)
	return err
}

// leastFailure returns a size that fits neither a hole nor the room to grow of the recorded allocator.
func (a *adviser) leastFailure(ctx context.Context) (units.Bytes, error) {
	before, err := endAtFailure(a.Config.Trace, 0)
	if err != nil {
		return 0, err
	}
	record, err := sim.Run(ctx, sim.Config{Trace: before, Policy: a.Config.Policy, KeepGoing: true})
	run := &record.Run
	ceiling := run.CapacityBytes
	if run.BytesLimit != nil {
		ceiling = min(ceiling, *run.BytesLimit)
	}
	return units.Bytes(max(run.LargestFreeBlockBytes, ceiling-run.PoolBytes) + 1), err
}

// endAtFailure cuts a trace at its recorded failure, and adds that as a request if size is above 0.
func endAtFailure(t *trace.Trace, size units.Bytes) (*trace.Trace, error) {
	header, at := t.Header, t.Recorded.OOM.Time
	header.Hash = fmt.Sprintf("%s+%d", t.Hash, int64(size))
	return trace.New(&header, func(yield func(*trace.Batch, error) bool) {
		last := t.Summary.FirstTime
		for batch, err := range t.Batches() {
			if err != nil {
				yield(nil, err)
				return
			}
			kept := *batch
			cut := slices.IndexFunc(batch.Events, func(e trace.Event) bool { return at > 0 && e.Time > at })
			if cut >= 0 {
				kept.Events, kept.IDs = batch.Events[:cut], first(batch.IDs, cut)
			}
			if len(kept.Events) > 0 {
				last = kept.Events[len(kept.Events)-1].Time
			}
			if !yield(&kept, nil) {
				return
			}
			if cut >= 0 {
				break
			}
		}
		if size > 0 {
			yield(&trace.Batch{Events: []trace.Event{{Op: trace.Alloc, Time: last, Size: size, Slot: trace.Slot(t.Summary.Slots), Failed: true}}}, nil)
		}
	})
}
