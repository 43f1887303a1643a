package sim

import (
	"context"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
)

// RecordedPolicy returns the allocator and settings that made a recording. Where the file leaves
// several open, it replays them and returns the one that matches the most addresses, so keep the answer.
func RecordedPolicy(ctx context.Context, t *trace.Trace) (policies.Spec, error) {
	candidates, err := recordedCandidates(t)
	if err != nil {
		return policies.Spec{}, err
	}
	if len(candidates) == 1 || verifiable(t) != nil {
		return candidates[0], nil
	}
	spec, _, err := verifyBest(ctx, Config{Trace: t}, candidates)
	return spec, err
}

// ChooseBaseline returns the Config.Baseline for all runs of some policies on a trace. That is the
// RecordedPolicy. If none of the policies can be the recorded one, it returns zero and replays nothing.
func ChooseBaseline(ctx context.Context, t *trace.Trace, among ...policies.Spec) (policies.Spec, error) {
	if !slices.ContainsFunc(among, func(spec policies.Spec) bool { return Config{Trace: t, Policy: spec}.isBaseline() }) {
		return policies.Spec{}, nil
	}
	return RecordedPolicy(ctx, t)
}

func recordedCandidates(t *trace.Trace) ([]policies.Spec, error) {
	if len(t.Recorded.Policies) == 0 {
		return nil, fmt.Errorf("%s does not say which allocator it was recorded with", t.Name)
	}
	candidates := make([]policies.Spec, len(t.Recorded.Policies))
	for i, text := range t.Recorded.Policies {
		var err error
		if candidates[i], err = policies.Parse(text); err != nil {
			return nil, fmt.Errorf("%s was recorded with settings that cannot be modelled: %w", t.Name, err)
		}
	}
	return candidates, nil
}

func (c Config) isBaseline() bool {
	candidates := []policies.Spec{c.Baseline}
	if c.Baseline.Name() == "" {
		// A recording whose allocator is unknown or not modelled has no candidates, and so no baseline.
		candidates, _ = recordedCandidates(c.Trace)
	}
	return slices.ContainsFunc(candidates, func(spec policies.Spec) bool { return spec.String() == c.Policy.String() })
}
