// Package scenarios runs experiments: every combination of some traces, settings and policies, in
// parallel, into a result folder if one is wanted. "simulate run", "compare" and "merge" are made
// of it. The folder also holds the shipped scenarios and their traces.
package scenarios

import (
	"cmp"
	"context"
	"os"

	"github.com/allocsim/allocsim/internal/folderlock"
	"github.com/allocsim/allocsim/report"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// DefaultMaxRuns bounds an experiment unless the caller raises it, since a few lists multiply quickly.
const DefaultMaxRuns = sweep.DefaultMaxRuns

// Options say how a scenario is run. The zero value writes nothing and uses every core.
type Options struct {
	// Out, if set, is the result folder to write, with its plots and reports. It must be new, empty
	// or this scenario's own; runs that are finished there are not replayed again. While it is
	// written, it is refused to anyone else but other shards.
	Out string
	// Jobs is the number of replays at a time; 0 means enough to use every core. It changes no result.
	Jobs int
	// MaxRuns is the most runs that the scenario may have; 0 means DefaultMaxRuns.
	MaxRuns int
	// Limits bound what reading a trace may cost.
	Limits trace.Limits
	// Force allows an Out that holds something else. Files of other names are left alone.
	Force bool
	// Shard, if set, is the only part to run. The parts share Out, and [Merge] joins them.
	Shard *Shard
	// Progress may be nil.
	Progress Progress
	// Replayer, if set, takes the place of sim.Run, to make each run on a real GPU. Runs are then made
	// one at a time, and none is taken from an earlier experiment.
	Replayer Replayer
}

// Replayer makes one run, as sim.Run does. It is an interface so that Options stays comparable.
type Replayer interface {
	Replay(context.Context, sim.Config) (result.Record, error)
}

func (o Options) maxRuns() int { return cmp.Or(max(o.MaxRuns, 0), DefaultMaxRuns) }

func (o Options) begin(stage string, runs int) {
	if o.Progress != nil {
		o.Progress.Begin(stage, runs)
	}
}

// Shard is part Index, from 0, of an experiment that is cut into Count parts.
type Shard struct{ Index, Count int }

// Progress hears how an experiment advances. Advance and Reuse are called from several goroutines.
type Progress interface {
	// Begin starts the next stage, which has this many runs, or 0 if it is other work.
	Begin(stage string, runs int)
	// Advance reports that this share of one run has been replayed.
	Advance(share float64)
	// Reuse reports a run that was found finished in the result folder.
	Reuse()
}

// Run replays every combination of a scenario file's traces, settings and policies, and returns a
// row for each, in that order. A run that is asked for twice has one row. Out of memory, a policy's
// fault and a trace that cannot be read are told by a row's status, not by the error. Warnings about
// the scenario as a whole follow each returned row's own; [Load] gives them apart.
func Run(ctx context.Context, file string, opts Options) ([]result.Run, error) {
	experiment, err := Load(file, Overrides{}, opts)
	if err != nil {
		return nil, err
	}
	runs, err := experiment.Run(ctx)
	for i := range runs {
		runs[i].Warnings = append(runs[i].Warnings, experiment.Warnings...)
	}
	return runs, err
}

// Merge joins the shards in a result folder into the tables, plots and reports that one machine
// would have written, and returns the rows. If a shard is missing, it changes nothing.
func Merge(ctx context.Context, dir string) ([]result.Run, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	lock, err := folderlock.Take(dir)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	runs, err := sweep.Merge(ctx, dir)
	if err != nil {
		return nil, err
	}
	return runs, report.Options{}.Write(dir)
}

// Save writes a result folder, with its plots and reports, from runs that no scenario describes.
// Unless forced, it refuses a folder that holds anything but what was saved under the same name.
func Save(dir, name string, about result.About, records []result.Record, force bool) error {
	lock, err := folderlock.Take(dir)
	if err != nil {
		return err
	}
	defer lock.Release()
	folder := sweep.Folder{Dir: dir, Description: sweep.Description{About: about}, Force: force}
	if err := folder.WriteRecords(name, records); err != nil {
		return err
	}
	return report.Options{}.Write(dir)
}
