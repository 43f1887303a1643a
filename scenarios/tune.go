package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/scenarios/internal/tune"
	"github.com/allocsim/allocsim/units"
)

// defaultTrials is how many settings the default budget allows.
const defaultTrials = 50

// TuneOptions say how [Experiment.Tune] searches. The zero value will do.
type TuneOptions struct {
	// Budget is the most runs of the search. A run finds the smallest capacity of one setting in one
	// case. If it is 0, there are enough for 50 settings.
	Budget int
	// Seed chooses the traces that are held out, and the settings that are tried.
	Seed int64
	// Test names the traces to hold out. With none, half of them are.
	Test []string
	// MaxStall and MaxStallMultiple, if above 0, cap the mean stall: by a time, and by a multiple of the defaults'.
	MaxStall         units.Nanos
	MaxStallMultiple float64
	// Deployable leaves alone the options that the real allocator cannot be set to.
	Deployable bool
	// Improved, if set, hears of the defaults and then of each better SPEC, with the runs so far.
	Improved func(spec string, score *float64, runs int)
}

// Tune searches the options of the experiment's one policy for the least capacity, on some of its
// traces, and then scores the best settings on the others. Options that were given stay as they are.
// The experiment's capacities and spill rules do not apply.
//
// Options.Out, if set, keeps the search's runs, so that it resumes. It becomes the result folder of
// the defaults and the best settings on the traces that were held out.
func (e *Experiment) Tune(ctx context.Context, opts TuneOptions) (*Tuned, error) {
	lock, err := sweep.Folder{Dir: e.Options.Out}.Lock(nil)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	tuned, err := e.tune(ctx, opts)
	if err != nil && ctx.Err() != nil && sweep.HasTrials(e.Options.Out) {
		err = fmt.Errorf("%w\nFinished runs are kept in %s; the same command resumes from them", context.Cause(ctx), e.Options.Out)
	}
	return tuned, err
}

func (e *Experiment) tune(ctx context.Context, opts TuneOptions) (*Tuned, error) {
	switch count := len(e.grid.Policies); {
	case e.grid.KV != nil:
		return nil, hint.Usagef("tuning needs traces, and this scenario has logs of requests")
	case e.Options.Shard != nil || e.Options.Replayer != nil:
		return nil, hint.Usagef("a search can neither be cut into shards nor run on a real GPU")
	case count != 1:
		return nil, hint.Usagef("one policy is tuned at a time, and the scenario has %d: name it with %s", count, hint.Policy)
	}
	policy := e.grid.Policies[0]
	search := tune.Search{
		Policy: policy, Deployable: opts.Deployable, Seed: opts.Seed, Cap: tune.Cap{Time: opts.MaxStall, Multiple: opts.MaxStallMultiple},
	}
	if len(search.Searchable(policy)) == 0 {
		return nil, nothingToSearch(policy, heldOptions(search, policy))
	}
	train, test, err := e.split(ctx, opts)
	if err != nil {
		return nil, err
	}
	cases := train.Len()
	if search.Trials = cmp.Or(opts.Budget, defaultTrials*cases) / cases; search.Trials < 2 {
		return nil, hint.Usagef("a budget of %s is too small: the defaults and one other setting take %d", study.Count(opts.Budget, "run"), 2*cases)
	}
	trials, err := sweep.NewTrials(train, sweep.Folder{Dir: e.Options.Out, Force: e.Options.Force}, e.how())
	if err != nil {
		return nil, err
	}
	search.Run = trials.Run
	search.Improved = func(best *tune.Trial, trials int) {
		if opts.Improved != nil {
			opts.Improved(best.Spec.String(), scoreOf(best).Score, trials*cases)
		}
	}
	e.Options.begin("tuning", search.Trials*cases)
	found, err := search.Find(ctx)
	if err != nil {
		return nil, err
	}
	shown := test
	if len(test.Sources) == 0 {
		shown = train
	}
	rows, err := e.showdown(shown, train.Sources, found.Best.Spec).run(ctx)
	if err != nil {
		return nil, err
	}
	if len(test.Sources) == 0 {
		rows = nil
	}
	return newTuned(search, found, cases, rows), nil
}

func nothingToSearch(policy policies.Spec, held []HeldOption) error {
	if len(held) == 0 {
		return fmt.Errorf("%s has no options to tune", policy)
	}
	reasons := study.Map(held, func(h HeldOption) string { return h.Key + ": " + h.Reason })
	return fmt.Errorf("%s has no option that can be searched:\n  %s", policy, strings.Join(reasons, "\n  "))
}

// split reads the traces, and returns the grids to tune on and to test on.
func (e *Experiment) split(ctx context.Context, opts TuneOptions) (train, test sweep.Grid, err error) {
	grid := *e.grid
	grid.Name += ", tuning " + grid.Policies[0].Name()
	grid.Sources, grid.Capacities, grid.Spills = slices.Clone(grid.Sources), []parse.CapacityChoice{{Smallest: true}}, nil
	// On a mid-run trace the defaults alone would resume from the recorded layout, and so lose to any change.
	grid.Repack, grid.Baseline = true, grid.Policies[0]
	e.Options.begin("reading traces", 0)
	if err := grid.Open(ctx, e.how()); err != nil {
		return train, test, err
	}
	train, test = grid, grid
	if train.Sources, test.Sources, err = tune.Split(grid.Sources, opts.Test, opts.Seed); err != nil {
		return train, test, hint.Usage(err)
	}
	return train, test, nil
}

// showdown returns the experiment that sets the best settings against the defaults on a grid.
func (e *Experiment) showdown(grid sweep.Grid, tunedOn []sweep.Source, best policies.Spec) *Experiment {
	given := grid.Baseline
	if best.String() != given.String() {
		grid.Policies = []policies.Spec{given, best}
	}
	grid.Question = fmt.Sprintf("What does %s gain here from being tuned on %s?", given, strings.Join(study.Map(tunedOn, tune.Name), ", "))
	return &Experiment{Baseline: given.String(), Options: e.Options, OptionName: e.OptionName, grid: &grid, file: e.file}
}
