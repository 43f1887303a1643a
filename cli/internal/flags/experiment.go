package flags

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/sim"
)

// Experiment is the flags that run and compare share. Each that is given replaces the scenario's setting.
type Experiment struct {
	Policy   Policy
	baseline Values[policies.Spec]
	Memory   Memory
	spill    Values[sim.Spill]
	repeat   Repeat
	Out      Values[string]
	jobs     Jobs
	maxRuns  Values[int]
	Input    Trace

	check, keepGoing, repack bool
	Allocations, Force, JSON bool
}

// Add adds the flags, with this help for --out.
func (f *Experiment) Add(cmd *cobra.Command, outUsage string) {
	f.Policy.Add(cmd, Repeated, "a policy's `SPEC`, NAME or NAME:key=value,key=value")
	f.baseline.Define(cmd, "baseline", Once, policies.Parse, BaselineUsage)
	f.Memory.Add(cmd, Repeated)
	f.spill.Define(cmd, "spill", Repeated, parse.Spill[sim.Spill], "`RULE` for what does not fit the SRAM: "+strings.Join(parse.SpillNames(), ", "))
	Complete(cmd, "spill", cobra.ShellCompDirectiveNoFileComp, parse.SpillNames)
	f.repeat.Add(cmd, Repeated)
	AddRepack(cmd, &f.repack)
	AddCheck(cmd, &f.check)
	cmd.Flags().BoolVar(&f.keepGoing, "keep-going", false, "skip a request that fails, where the run would stop")
	f.Out.Define(cmd, "out", Once, ParsePath, outUsage)
	cmd.Flags().BoolVar(&f.Allocations, "allocations", false, "also write allocations.parquet, a row for each request")
	AddForce(cmd, &f.Force)
	f.jobs.Add(cmd)
	AddJSON(cmd, &f.JSON)
	f.Input.Add(cmd)
	f.maxRuns.Define(cmd, "max-runs", Once, parse.Count, fmt.Sprintf("allow a sweep of `N` runs (default %d)", scenarios.DefaultMaxRuns))
}

// BaselineUsage is the help of --baseline.
const BaselineUsage = "the policy, by its `SPEC`, that the others are set against (default: the recorded allocator)"

// AddRepack adds --repack.
func AddRepack(cmd *cobra.Command, repack *bool) {
	cmd.Flags().BoolVar(repack, "repack", false, "on a mid-run trace, start the recorded allocator from repacked blocks, like the others")
}

// Overrides returns the settings that were given.
func (f *Experiment) Overrides(cmd *cobra.Command) (scenarios.Overrides, error) {
	given := func(name string, value *bool) *bool {
		if cmd.Flags().Changed(name) {
			return value
		}
		return nil
	}
	capacities := study.Map(f.Memory.Capacity.All, func(c parse.CapacityChoice) scenarios.Capacity { return scenarios.Capacity(c) })
	return scenarios.Overrides{
		Policies: f.Policy.All, Hardware: f.Memory.Hardware.All, Capacities: capacities, Limits: f.Memory.Limit.All,
		Spills: f.spill.All, Repeats: f.repeat.All, Device: f.Input.device.Pointer(),
		Baseline: f.baseline.Pointer(), Repack: given("repack", &f.repack),
		Check: given("check", &f.check), KeepGoing: given("keep-going", &f.keepGoing), Allocations: given("allocations", &f.Allocations),
	}, f.Memory.Hardware.checkNames()
}

// Options returns how the experiment is to be run.
func (f *Experiment) Options() scenarios.Options {
	return scenarios.Options{
		Out: f.Out.Or(""), Force: f.Force, Jobs: f.jobs.Or(0), MaxRuns: f.maxRuns.Or(0), Limits: f.Input.Options().Limits,
	}
}

// Policy is --policy.
type Policy struct{ Values[policies.Spec] }

// Add adds the flag to a command.
func (f *Policy) Add(cmd *cobra.Command, arity Arity, usage string) {
	f.Define(cmd, "policy", arity, policies.Parse, usage)
	Complete(cmd, "policy", cobra.ShellCompDirectiveNoFileComp, PolicyNames)
}

// PolicyNames lists the registered policies.
func PolicyNames() []string {
	return study.Map(policies.List(), func(info policies.Info) string { return info.Name })
}
