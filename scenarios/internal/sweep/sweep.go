package sweep

import (
	"cmp"
	"context"
	"runtime"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Options say how a grid is run. None of them changes a figure.
type Options struct {
	// Jobs is the number of workers; 0 means one for each core.
	Jobs   int
	Limits trace.Limits
	// Progress may be nil.
	Progress Progress
	// OptionName, if set, says what messages in the rows call an option.
	OptionName func(string) string
	// Replayer, if set, makes each run in place of sim.Run. It measures, so it runs alone and is never spared.
	Replayer interface {
		Replay(context.Context, sim.Config) (result.Record, error)
	}
}

// Progress hears of a sweep's advance, from several goroutines at once.
type Progress interface {
	// Advance reports that this share of one run has been replayed.
	Advance(share float64)
	// Reuse reports a run that an earlier sweep had finished.
	Reuse()
}

func (o Options) jobs() int {
	if o.Replayer != nil {
		return 1
	}
	return cmp.Or(max(o.Jobs, 0), runtime.GOMAXPROCS(0))
}

// workers is jobs, for a grid that is run whole. By default a few runs of one input all start at once
// and share the cores, since the last would otherwise run alone.
func (o Options) workers(grid *Grid) int {
	if o.Jobs <= 0 && o.Replayer == nil && len(grid.Sources) == 1 && grid.Len() < 2*o.jobs() {
		return grid.Len()
	}
	return o.jobs()
}

func (o Options) replay(ctx context.Context, config sim.Config) (result.Record, error) {
	if o.Replayer != nil {
		return o.Replayer.Replay(ctx, config)
	}
	return sim.Run(ctx, config)
}

// do runs a job, whose shares of progress add up to one run however early it stops.
func (o Options) do(ctx context.Context, j job) (result.Record, error) {
	left := 1.0
	advance := func(share float64) {
		share = min(share, left)
		if left -= share; o.Progress != nil {
			o.Progress.Advance(share)
		}
	}
	defer advance(1)
	return j.run(ctx, advance)
}

// Rows runs a resolved grid and returns its rows. It writes nothing.
func Rows(ctx context.Context, grid *Grid, opts Options) ([]result.Run, error) {
	runs := make([]result.Run, grid.Len())
	err := runRange(ctx, grid.batches(opts, false), 0, len(runs), opts.workers(grid), func(ctx context.Context, index int, j job) error {
		record, err := opts.do(ctx, j)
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
	err = runRange(ctx, grid.batches(opts, true), 0, grid.Len(), opts.workers(grid), func(ctx context.Context, index int, j job) error {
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
	// run makes the record, and may report shares of the work as it is done.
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
