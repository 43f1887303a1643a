package flags

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
)

// Policy is --policy.
type Policy struct{ Values[policies.Spec] }

// Add adds the flag to a command.
func (f *Policy) Add(cmd *cobra.Command, arity Arity, usage string) {
	f.Define(cmd, "policy", arity, policies.Parse, usage)
	Complete(cmd, "policy", cobra.ShellCompDirectiveNoFileComp, PolicyNames)
}

// PolicyNames lists the registered policies.
func PolicyNames() (names []string) {
	for _, info := range policies.List() {
		names = append(names, info.Name)
	}
	return names
}

// UsualPolicies are what a user can deploy today, the classic designs, and what moving data gains.
var UsualPolicies = []string{
	"torch", "torch:expandable_segments:True", "bfc:preallocate=false",
	"tlsf", "buddy", "best-fit", "best-fit:defrag=compact",
}

// DefaultPolicies returns the policies to run without --policy: the recorded one, then the usual.
func DefaultPolicies(ctx context.Context, c *console.Console, t *trace.Trace) ([]policies.Spec, error) {
	var specs []policies.Spec
	if len(t.Recorded.Policies) > 0 {
		if recorded, err := sim.RecordedPolicy(ctx, t); err == nil {
			specs = append(specs, recorded)
		} else if ctx.Err() == nil {
			c.Warn("there is no baseline: " + err.Error())
		}
	}
	for _, text := range UsualPolicies {
		spec, err := policies.Parse(text)
		if err != nil {
			return nil, err
		}
		if len(specs) == 0 || specs[0].String() != spec.String() {
			specs = append(specs, spec)
		}
	}
	return specs, nil
}
