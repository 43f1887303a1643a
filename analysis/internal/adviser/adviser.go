// Package adviser works out the answer of analysis.Advise.
package adviser

import (
	"context"
	"errors"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// adviser works out one Advice.
type adviser struct {
	advice.Question
	advice.Advice
	// tuning is what the job could set, and unlimited its policy without any limit of its own.
	tuning    api.Tuning
	unlimited policies.Spec
	// controlPasses says that the present settings complete in the control run, which starts as the
	// trials of other settings do: from repacked blocks, if the history starts mid-run.
	controlPasses bool
	// asRecorded says that the question leaves the memory as the recording had it.
	asRecorded bool
	// capacityShown says that the capacity is what an OOM in the recording shows.
	capacityShown bool
	// need is the memory above which the present settings did not fail, however they were started.
	need units.Bytes
}

// Advise answers a question.
func Advise(ctx context.Context, q advice.Question) (advice.Advice, error) {
	a := adviser{Question: q, Advice: advice.Advice{
		Recommendations: []advice.Setting{}, Savings: []advice.Setting{}, Remedies: []string{}, Cautions: []string{},
		Trust: advice.Trust{Assumptions: []string{}},
	}}
	a.asRecorded = q.Config.Hardware == nil && q.Config.Capacity == 0 && q.Config.Limit == 0 && q.Outside == nil
	for _, step := range []func(context.Context) error{
		a.choosePolicy, a.verify, a.allowForOthers, a.addUnsizedFailure, a.diagnose, a.search, a.searchBracket, a.remedy, a.qualify,
	} {
		if err := step(ctx); err != nil {
			return advice.Advice{}, err
		}
	}
	return a.Advice, nil
}

// searchBracket is for a trace that shows only a range for its limit. If nothing helps at the low
// end, it searches again at the high end, since the real limit may lie there.
func (a *adviser) searchBracket(ctx context.Context) error {
	low, high := a.Memory, a.Config.Trace.Recorded.LimitBelow
	undecided := a.Verdict == advice.Full && low+*a.Shortfall < high || a.Verdict == advice.Fragmented && len(a.Recommendations) == 0
	if !a.bracketed() || !undecided {
		return nil
	}
	a.Verdict, a.Shortfall, a.MemoryBelow, a.Unproven, a.Cautions = advice.Fragmented, nil, &high, true, []string{}
	a.LimitRange = between(low, high)
	a.Memory = min(high-1, units.Bytes(a.Run.CapacityBytes))
	defer func() { a.Memory = low }()
	return a.search(ctx)
}

// bracketed reports whether the memory is the low end of the range that the trace shows for its limit.
func (a *adviser) bracketed() bool {
	recorded := &a.Config.Trace.Recorded
	return a.Config.Limit == 0 && a.Limited && a.Memory == recorded.Limit && recorded.LimitBelow > recorded.Limit
}

func (a *adviser) choosePolicy(ctx context.Context) (err error) {
	t := a.Config.Trace
	var unknown error // why there is no baseline, which matters only if no policy was given
	if a.Config.Baseline.Name() == "" {
		a.Config.Baseline, unknown = sim.RecordedPolicy(ctx, t)
	}
	switch {
	case a.Config.Policy.Name() != "":
	case len(t.Recorded.Policies) > 0:
		a.Config.Policy, err = a.Config.Baseline, unknown
	case t.Recorded.Presumed != "":
		a.Config.Policy, err = policies.Parse(t.Recorded.Presumed)
		a.assume("The trace does not name its allocator, so it is taken to be %s; %s names another.", t.Recorded.Presumed, hint.Policy)
	default:
		a.Config.Policy, err = policies.Parse("torch")
		a.assume("The trace does not name its allocator, so it is taken to be PyTorch's with default settings; %s names another.", hint.Policy)
	}
	if err != nil {
		return err
	}
	if device := a.Config.Hardware; device != nil && device.SRAM != nil {
		a.Config.Spill = sim.SpillNone
		a.assume("The memory is the SRAM of %s, and nothing may spill from it.", device.Name)
	}
	a.tuning = tuningOf(a.Config.Policy)
	a.unlimited, err = withoutOwnLimit(a.Config.Policy)
	return err
}

// diagnose replays the present settings and gives the verdict.
func (a *adviser) diagnose(ctx context.Context) error {
	record, state, err := sim.RunWithState(ctx, a.Config)
	if err != nil {
		return err
	}
	a.Run, a.Runs = record.Run, []sim.Config{a.Config}
	if a.Run.Status != result.StatusOK && a.Run.Status != result.StatusOOM {
		return errorOf(&a.Run)
	}
	a.Memory = units.Bytes(a.Run.CapacityBytes)
	if limit := a.Run.BytesLimit; limit != nil && units.Bytes(*limit) < a.Memory {
		a.Memory, a.Limited = units.Bytes(*limit), true
	}
	a.Verdict = advice.Fits
	if a.Moment, err = describe(a.Config.Trace, state, a.Run.FailedRequestBytes); err != nil {
		return err
	}
	if a.missesFailure() && a.memoryShown() {
		a.Verdict, a.Unproven = advice.Fragmented, true
		a.assume("The real run failed in this memory and its replay does not, so the figures are those of the replay's peak.")
	}
	if !a.Run.OOM {
		return nil
	}
	a.Verdict = advice.Fragmented
	return a.testFull(ctx)
}

// missesFailure reports whether the job ran out of memory and the replay, given no other memory,
// does not. Repacking a history that starts mid-run can do that.
func (a *adviser) missesFailure() bool {
	return a.Config.Trace.Recorded.OOM != nil && a.asRecorded && !a.Run.OOM
}

// memoryShown reports whether the replay has both the memory and the settings of the recording.
func (a *adviser) memoryShown() bool {
	return a.Run.Baseline && (a.capacityShown || a.Config.Trace.Recorded.Limit > 0)
}

func errorOf(run *result.Run) error { return errors.New(run.Spec + ": " + *run.Error) }

// testFull finds out whether the live bytes alone pass the memory, at the failure or later in the
// trace. If they peak later, the largest holders are those of that peak.
func (a *adviser) testFull(ctx context.Context) error {
	t := a.Config.Trace
	demand, err := peakOfHeldBytes(t)
	if err != nil || demand <= a.Memory {
		return err
	}
	a.Verdict, a.Shortfall = advice.Full, new(demand-a.Memory)
	if a.FailedRequest != nil && a.Live+*a.FailedRequest >= demand {
		return nil
	}
	a.assume("The present settings fail before the job's peak; the shortfall and the largest holders are those of the peak.")
	search := a.searchOf(a.unlimited)
	_, state, err := sim.RunWithState(ctx, search.At(search.Ample()))
	if err != nil {
		return err
	}
	peak, err := describe(t, state, nil)
	a.LargestHolders = peak.LargestHolders
	return err
}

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
