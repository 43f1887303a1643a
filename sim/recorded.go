package sim

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
)

// chosen remembers the recorded policy of each trace for as long as the trace lives, since
// choosing it may take several replays and a sweep asks once a run.
var chosen sync.Map // weak.Pointer[trace.Trace] to policies.Spec

// RecordedPolicy returns the allocator and settings that made a recording. Where the file leaves
// several open, it replays them and returns the one that matches the most addresses.
func RecordedPolicy(ctx context.Context, t *trace.Trace) (policies.Spec, error) {
	key := weak.Make(t)
	if spec, ok := chosen.Load(key); ok {
		return spec.(policies.Spec), nil
	}
	candidates, err := recordedCandidates(t)
	if err != nil {
		return policies.Spec{}, err
	}
	spec := candidates[0]
	if len(candidates) > 1 && verifiable(t) == nil {
		if spec, _, err = verifyBest(ctx, Config{Trace: t}, candidates); err != nil {
			return policies.Spec{}, err
		}
	}
	if _, raced := chosen.LoadOrStore(key, spec); !raced {
		runtime.AddCleanup(t, func(key weak.Pointer[trace.Trace]) { chosen.Delete(key) }, key)
	}
	return spec, nil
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

// isRecorded reports whether spec is the recorded allocator with its recorded settings.
func isRecorded(ctx context.Context, t *trace.Trace, spec policies.Spec) (bool, error) {
	// A recording whose allocator is unknown or not modelled has no candidates, and so no baseline.
	candidates, _ := recordedCandidates(t)
	if !slices.ContainsFunc(candidates, func(c policies.Spec) bool { return c.String() == spec.String() }) {
		return false, nil
	}
	recorded, err := RecordedPolicy(ctx, t)
	return recorded.String() == spec.String(), err
}
