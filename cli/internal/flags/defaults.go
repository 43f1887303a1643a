package flags

import (
	"context"
	"slices"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
)

// The lists here are the default values of --policy. They are parsed as a user's SPECs are, and no
// code depends on which policies they name.

// UsualPolicies are what a user can deploy today, the classic designs, and what moving data gains.
var UsualPolicies = []string{
	"torch", "torch:expandable_segments:True", "bfc:preallocate=false",
	"tlsf", "buddy", "best-fit", "best-fit:defrag=compact",
}

// PlannersRivals are the usual policies where a compiler places the blocks. The GPU frameworks'
// allocators are left out, since their smallest segment is larger than most such workloads.
var PlannersRivals = []string{"plan", "first-fit", "best-fit", "tlsf", "buddy"}

// DefaultPolicies returns the policies to run without --policy: the recorded ones, then the usual.
func DefaultPolicies(ctx context.Context, c *console.Console, traces ...*trace.Trace) ([]policies.Spec, error) {
	var specs []policies.Spec
	for _, t := range traces {
		if t == nil || len(t.Recorded.Policies) == 0 {
			continue
		}
		if recorded, err := sim.RecordedPolicy(ctx, t); err == nil {
			specs = append(specs, recorded)
		} else if ctx.Err() == nil {
			c.Warn("there is no baseline: " + err.Error())
		}
	}
	usual := UsualPolicies
	if len(specs) == len(traces) && len(specs) > 0 && !slices.ContainsFunc(specs, func(s policies.Spec) bool { return !s.Traits().NeedsFuture }) {
		usual = PlannersRivals
	}
	for _, text := range usual {
		spec, err := policies.Parse(text)
		if err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	return study.UniqueBy(specs, policies.Spec.String), nil
}
