package adviser

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// addUnsizedFailure ends the trace with the failed request, where the recording shows only that
// there was one, as a JAX profile does. Without its size, it takes the least that would have failed.
func (a *adviser) addUnsizedFailure(ctx context.Context) (err error) {
	t := a.Config.Trace
	if a.Request == 0 && !capacity.HasUnsizedFailure(t) {
		return nil
	}
	size := a.Request
	if size == 0 {
		if size, err = a.leastFailure(ctx); err != nil {
			return err
		}
		a.Unproven, a.RequestGuessed = true, true
		a.assume("The failed request's size is unknown, and is taken as the least that would fail, %v. "+
			"The job may well be full instead: give the size from its error message with %s.", size, hint.Request)
	}
	a.Config.Trace, err = capacity.EndAtFailure(t, size)
	return err
}

// leastFailure returns a size that fits neither a hole nor the room to grow of the recorded allocator.
func (a *adviser) leastFailure(ctx context.Context) (units.Bytes, error) {
	before, err := capacity.EndAtFailure(a.Config.Trace, 0)
	if err != nil {
		return 0, err
	}
	policy := a.Config.Policy
	if a.Config.Baseline.Name() != "" {
		policy = a.Config.Baseline
	}
	record, err := sim.Run(ctx, sim.Config{Trace: before, Policy: policy, Baseline: a.Config.Baseline, KeepGoing: true})
	run := &record.Run
	ceiling := run.CapacityBytes
	if run.BytesLimit != nil {
		ceiling = min(ceiling, *run.BytesLimit)
	}
	return units.Bytes(max(run.LargestFreeBlockBytes, ceiling-run.PoolBytes) + 1), err
}
