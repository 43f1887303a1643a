package sweep

import (
	"context"
	"runtime"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// Options say how a grid is run. None of them changes a result.
type Options struct {
	// Jobs is the number of workers; 0 means one for each core.
	Jobs  int
	Input trace.Options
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

func (o Options) jobs() int {
	if o.Jobs > 0 {
		return o.Jobs
	}
	return runtime.GOMAXPROCS(0)
}

// Rows runs a resolved grid and returns its rows. It writes nothing.
func Rows(ctx context.Context, grid *Grid, opts Options) ([]result.Run, error) {
	runs := make([]result.Run, grid.Len())
	err := runRange(ctx, grid, 0, len(runs), opts, func(ctx context.Context, index int, config sim.Config) error {
		record, err := replay(ctx, config, opts.Progress)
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
	defer tables.discard()
	err = runRange(ctx, grid, 0, grid.Len(), opts, func(ctx context.Context, index int, config sim.Config) error {
		key, record, err := store.obtain(ctx, withDetail(config, grid), opts.Progress)
		if err != nil {
			return err
		}
		return tables.put(index, key, record)
	})
	if err != nil {
		return nil, err
	}
	store.removeManifests(func(Shard) bool { return true })
	return tables.finish(folder.Description)
}

func withDetail(config sim.Config, grid *Grid) sim.Config {
	config.Detail = sim.Detail{Timeline: true, Layout: true, Profiles: true, Allocations: grid.Allocations}
	return config
}

func replay(ctx context.Context, config sim.Config, progress Progress) (result.Record, error) {
	if progress != nil {
		left, total := 1.0, float64(config.Trace.Summary.Events)
		config.Progress = func(events int) {
			share := min(left, float64(events)/total)
			left -= share
			progress.Advance(share)
		}
		defer func() { progress.Advance(left) }() // a run that fails stops early
	}
	return sim.Run(ctx, config)
}
