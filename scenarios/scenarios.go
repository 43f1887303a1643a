// Package scenarios runs an experiment that a TOML file describes, as "simulate run" does. The
// folder also holds the shipped scenarios and their traces.
package scenarios

import (
	"context"
	"fmt"

	"github.com/allocsim/allocsim/internal/report"
	"github.com/allocsim/allocsim/internal/scenariofile"
	"github.com/allocsim/allocsim/internal/sweep"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// Options say how a scenario is run. The zero value writes nothing and uses every core.
type Options struct {
	// Out, if set, is the result folder to write, with its plots and reports. It must be new, empty
	// or this scenario's own; runs that are finished there are not replayed again.
	Out string
	// Jobs is the number of replays at a time; 0 means one for each core. It changes no result.
	Jobs int
	// MaxRuns is the most runs that the scenario may have; 0 means 100,000.
	MaxRuns int
	// Limits bound what reading a trace may cost.
	Limits trace.Limits
}

// Run replays every combination of a scenario file's traces, settings and policies, and returns a
// row for each, in that order. A run that is asked for twice has one row. Out of memory and a
// policy's fault are told by a row's status, not by the error.
func Run(ctx context.Context, file string, opts Options) ([]result.Run, error) {
	if opts.MaxRuns <= 0 {
		opts.MaxRuns = sweep.DefaultMaxRuns
	}
	plan, err := scenariofile.Read(file, opts.MaxRuns)
	if err != nil {
		return nil, err
	}
	if _, err := plan.Resolve(opts.MaxRuns); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	how := sweep.Options{Jobs: opts.Jobs, Input: trace.Options{Limits: opts.Limits}}
	if opts.Out == "" {
		return sweep.Rows(ctx, plan, how)
	}
	description, err := scenariofile.Describe(plan, opts.Out)
	if err != nil {
		return nil, err
	}
	runs, err := sweep.Write(ctx, plan, sweep.Folder{Dir: opts.Out, Description: description}, how)
	if err != nil {
		return nil, err
	}
	return runs, report.Write(opts.Out)
}
