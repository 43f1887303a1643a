package sweep

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/allocsim/allocsim/internal/replayable"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/result"
)

// trialsDir holds a store of its own, so that writing the folder's tables drops none of its runs.
const trialsDir = "trials"

// Open reads every source now and keeps it, for a grid that is run many times.
func (g *Grid) Open(ctx context.Context, opts Options) (err error) {
	for i := range g.Sources {
		source := &g.Sources[i]
		if source.Opened, err = source.read(opts.Limits); err != nil {
			return err
		}
		if err := cmp.Or(replayable.Check(source.Opened), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// Trials runs a grid with one list of policies after another, as a search chooses them.
type Trials struct {
	grid Grid
	opts Options
	// store is nil if nothing is kept.
	store *store
}

// NewTrials prepares to run a resolved grid. If the folder has a Dir, it is claimed for the grid and
// keeps each finished run.
func NewTrials(grid Grid, folder Folder, opts Options) (*Trials, error) {
	t := &Trials{grid: grid, opts: opts}
	if folder.Dir == "" {
		return t, nil
	}
	claimed, err := folder.claim(grid.Name)
	if err != nil {
		return nil, err
	}
	t.store = &store{dir: claimed.path(trialsDir)}
	removeWhere(t.store.path(runsDir), safefile.IsPartial)
	return t, os.MkdirAll(t.store.path(runsDir), 0o777)
}

// HasTrials reports whether dir holds finished trials.
func HasTrials(dir string) bool { return dir != "" && HasRuns(filepath.Join(dir, stateDir, trialsDir)) }

// Run returns the rows of these policies, in the order of the grid.
func (t *Trials) Run(ctx context.Context, specs []policies.Spec) ([]result.Run, error) {
	grid := t.grid
	if grid.Policies = specs; t.store == nil {
		return Rows(ctx, &grid, t.opts)
	}
	runs := make([]result.Run, grid.Len())
	err := runRange(ctx, grid.batches(t.opts, false), 0, len(runs), t.opts.jobs(), func(ctx context.Context, index int, j job) error {
		_, record, err := t.store.obtain(ctx, j, t.opts)
		if err == nil {
			runs[index] = record.Run
		}
		return err
	})
	return distinct(runs), err
}
