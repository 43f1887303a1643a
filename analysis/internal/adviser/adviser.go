// Package adviser works out the answer of analysis.Advise.
package adviser

import (
	"context"
	"errors"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/torchconf"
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
	// limitInferred says that the limit is the adviser's own guess, which no reader has warned of.
	limitInferred bool
	// need is the memory above which the present settings did not fail, however they were started.
	need units.Bytes
	// ownSettings says that the policy is the recorded one, or the best guess at it.
	ownSettings bool
	// scene is the failure or the peak, and sources names the lines of the trace's stacks.
	scene   *scene
	sources *origin.Sources
	// leaked is what the job's leaks have kept, and leaks says that they are what ails it.
	leaked units.Bytes
	leaks  bool
	// caught counts the failures that the job went on from, and cutShort says that the trace ends at one.
	caught   int64
	cutShort bool
	// dependable says that the first recommendation is neither lucky nor likely to be ignored.
	dependable bool
	// routine are the assumptions that seldom change what to do.
	routine []string
	// peers are the job's other ranks, which a setting must suit too.
	peers []*adviser
}

// Advise answers a question.
func Advise(ctx context.Context, q advice.Question) (advice.Advice, error) {
	a, err := answer(ctx, q, nil)
	if err != nil {
		return advice.Advice{}, err
	}
	return a.finished(), nil
}

// finished returns the advice as it is handed out.
func (a *adviser) finished() advice.Advice {
	done := a.Advice
	done.Assumptions, done.Routine = append(done.Assumptions, a.routine...), len(a.routine)
	if done.Undecided {
		done.Headroom = nil
	}
	return done
}

func answer(ctx context.Context, q advice.Question, peers []*adviser) (*adviser, error) {
	a := &adviser{Question: q, peers: peers, Advice: advice.Advice{
		Causes: []advice.Cause{}, Recommendations: []advice.Setting{}, Savings: []advice.Setting{}, Remedies: []string{}, Cautions: []string{},
		Trust: advice.Trust{Assumptions: []string{}},
	}}
	a.asRecorded = q.Config.Hardware == nil && q.Config.Capacity == 0 && q.Config.Limit == 0 && q.Outside == nil
	steps := []func(context.Context) error{a.takeMessage, a.judgeMessage, a.blameMessage, a.qualifyMessage}
	if q.Message == nil {
		a.sources = origin.SourcesOf(q.Config.Trace)
		steps = []func(context.Context) error{
			a.takeState, a.choosePolicy, a.verify, a.allowForOthers, a.addUnsizedFailure, a.diagnose, a.followAddresses, a.inferLimit, a.admitFailure,
			a.findEnding, a.search, a.searchBracket, a.findCauses, a.countRetries, a.remedy, a.qualify, a.accountOverTime,
		}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return a, nil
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
	a.ownSettings = a.Config.Policy.Name() == "" || a.Config.Policy.String() == a.Config.Baseline.String()
	presumed := a.Config.Policy.Name() == "" && len(t.Recorded.Policies) == 0
	switch {
	case a.Config.Policy.Name() != "":
	case len(t.Recorded.Policies) > 0:
		a.Config.Policy, err = a.Config.Baseline, unknown
	case t.Recorded.Presumed != "":
		a.Config.Policy, err = policies.Parse(t.Recorded.Presumed)
	default:
		a.Config.Policy, err = policies.Parse(torchconf.Policy)
	}
	if err != nil {
		return err
	}
	if presumed {
		a.assume("The trace names no allocator, so it is taken to be %s; %s names another.", a.Config.Policy, hint.Policy)
	}
	if device := a.Config.Profile(); device.SRAM != nil {
		a.Config.Spill = sim.SpillNone
		a.assume("The memory is the SRAM of %s, and nothing may spill from it.", device.Name)
	}
	return a.takeTuning()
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
	if a.scene, err = a.describe(state, a.Run.FailedRequestBytes); err != nil {
		return err
	}
	a.Moment = a.scene.Moment
	if !a.Run.OOM {
		return nil
	}
	a.Verdict = advice.Fragmented
	return a.testFull(ctx)
}

func errorOf(run *result.Run) error { return errors.New(run.Spec + ": " + *run.Error) }

// testFull finds out whether the live bytes alone pass the memory, at the failure or later in the
// trace. If they peak later, the largest holders are those of that peak.
func (a *adviser) testFull(ctx context.Context) error {
	demand, err := peakOfHeldBytes(a.Config.Trace)
	if err != nil || demand <= a.Memory {
		return err
	}
	a.Verdict, a.Shortfall = advice.Full, new(demand-a.Memory)
	if a.FailedRequest != nil && a.Live+*a.FailedRequest >= demand {
		return nil
	}
	a.assume("The run fails before the job's peak; the shortfall and the holders are those of the peak.")
	search := a.searchOf(a.unlimited)
	_, state, err := sim.RunWithState(ctx, search.At(search.Ample()))
	if err != nil {
		return err
	}
	peak, err := a.describe(state, nil)
	if err == nil {
		a.LargestHolders, a.Unattributed, a.scene.holding = peak.LargestHolders, peak.Unattributed, peak.holding
	}
	return err
}
