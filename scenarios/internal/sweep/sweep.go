package sweep

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Options say how a grid is run. None of them changes a result.
type Options struct {
	// Jobs is the number of workers; 0 means one for each core.
	Jobs   int
	Limits trace.Limits
	// Progress may be nil.
	Progress Progress
}

// Progress hears of a sweep's advance, from several goroutines at once.
type Progress interface {
	// Advance reports that this share of one run has been replayed.
	Advance(share float64)
	// Reuse reports a run that an earlier sweep had finished.
	Reuse()
}

func (o Options) jobs() int { return cmp.Or(max(o.Jobs, 0), runtime.GOMAXPROCS(0)) }

func (o Options) advance(share float64) {
	if o.Progress != nil {
		o.Progress.Advance(share)
	}
}

// Rows runs a resolved grid and returns its rows. It writes nothing.
func Rows(ctx context.Context, grid *Grid, opts Options) ([]result.Run, error) {
	runs := make([]result.Run, grid.Len())
	err := runRange(ctx, grid.batches(opts.Limits, false), 0, len(runs), opts.jobs(), func(ctx context.Context, index int, j job) error {
		record, err := j.run(ctx, opts.advance)
		runs[index] = record.Run
		return err
	})
	if err != nil {
		return nil, err
	}
	return distinct(runs), nil
}

// Write runs a resolved grid into a result folder, taking over the runs that it finds finished
// there, and returns its rows.
func Write(ctx context.Context, grid *Grid, folder Folder, opts Options) ([]result.Run, error) {
	store, err := folder.claim(grid.Name)
	if err != nil {
		return nil, err
	}
	store.removePartials()
	tables, err := newTables(store, grid.Len(), 4*opts.jobs())
	if err != nil {
		return nil, err
	}
	defer tables.writer.Discard()
	err = runRange(ctx, grid.batches(opts.Limits, true), 0, grid.Len(), opts.jobs(), func(ctx context.Context, index int, j job) error {
		key, record, err := store.obtain(ctx, j, opts)
		if err != nil {
			return err
		}
		return tables.put(index, key, record)
	})
	if err != nil {
		return nil, err
	}
	store.removeManifestsExcept(0)
	return tables.finish(folder.Description)
}

// job is the work that makes one row. The workers, the store and the shards know a run only as a
// job, so that any kind of run is cached, resumed and merged in the same way.
type job interface {
	// identity is text that differs whenever the record could.
	identity() (string, error)
	// run makes the record, and reports each share of the work as it is done.
	run(ctx context.Context, advance func(share float64)) (result.Record, error)
}

// batch is consecutive jobs that share an input, which is read once for them all.
type batch struct {
	jobs int
	// fileSize stands for the memory that reading takes.
	fileSize units.Bytes
	// read returns the function that gives the batch's jobs, from 0.
	read func(context.Context) (func(int) job, error)
}

// replay is the job of one policy on one trace.
type replay struct{ sim.Config }

// identity covers the run's id, and what a record shows although its id does not depend on it.
func (r replay) identity() (string, error) {
	id, err := r.RunID()
	return fmt.Sprintf("%s %q %q %v %v", id, r.Trace.Warnings, r.Policy.Notes(), r.Detail, r.Check), err
}

func (r replay) run(ctx context.Context, advance func(float64)) (result.Record, error) {
	left, total := 1.0, float64(r.Trace.Summary.Events)
	r.Progress = func(events int) {
		share := min(left, float64(events)/total)
		left -= share
		advance(share)
	}
	defer func() { advance(left) }() // a run that fails stops early
	return sim.Run(ctx, r.Config)
}

// batches returns the grid's replays, a batch for each source. Only those for a result folder
// collect more than their rows.
func (g *Grid) batches(limits trace.Limits, forFolder bool) []batch {
	settings, batches := g.settings(), make([]batch, len(g.Sources))
	for i, source := range g.Sources {
		batches[i].jobs = len(source.repeats()) * len(settings)
		if info, err := os.Stat(source.Path); err == nil {
			batches[i].fileSize = units.Bytes(info.Size())
		}
		batches[i].read = func(ctx context.Context) (func(int) job, error) {
			traces, err := source.open(limits)
			baselines := make([]policies.Spec, len(traces))
			for i := 0; i < len(traces) && err == nil; i++ {
				baselines[i], err = sim.ChooseBaseline(ctx, traces[i], g.Policies...)
			}
			return func(n int) job {
				config := settings[n%len(settings)]
				config.Trace, config.Baseline = traces[n/len(settings)], baselines[n/len(settings)]
				if forFolder {
					config.Detail = sim.Detail{Timeline: true, Layout: true, Profiles: true, Allocations: g.Allocations}
				}
				return replay{config}
			}, err
		}
	}
	return batches
}
