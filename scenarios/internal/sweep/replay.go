package sweep

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/replayable"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// batches returns the grid's replays, a batch for each source. Only those for a result folder
// collect more than their rows.
func (g *Grid) batches(opts Options, forFolder bool) []batch {
	if g.KV != nil {
		return g.kvBatches(opts)
	}
	settings, batches := g.settings(), make([]batch, len(g.Sources))
	for i := range settings {
		if settings[i].play = opts.Replay; opts.Replay == nil {
			settings[i].play = sim.Run
		}
		if settings[i].optionName = opts.OptionName; forFolder {
			settings[i].Detail = sim.Detail{Timeline: true, Layout: true, Profiles: true, Allocations: g.Allocations}
		}
	}
	for i, source := range g.Sources {
		batches[i].jobs = len(source.repeats()) * len(settings)
		if info, err := os.Stat(source.Path); err == nil {
			batches[i].fileSize = units.Bytes(info.Size())
		}
		batches[i].read = func(ctx context.Context) (func(int) job, error) {
			traces, err := source.open(opts.Limits)
			baselines := make([]policies.Spec, len(traces))
			for i := 0; i < len(traces) && err == nil; i++ {
				baselines[i], err = sim.ChooseBaseline(ctx, traces[i], g.Policies...)
			}
			return func(n int) job {
				r, repeat := settings[n%len(settings)], n/len(settings)
				if err != nil {
					return r.failure(source, source.repeats()[repeat], err)
				}
				r.Trace, r.Baseline = traces[repeat], baselines[repeat]
				r.Capacity = r.capacity.For(r.Trace.Summary.PeakDemand)
				if r.capacity.Multiple != 0 {
					r.Limit = cmp.Or(r.Limit, sim.NoLimit) // the recording's own would hide the headroom
				}
				return r
			}, ctx.Err()
		}
	}
	return batches
}

// replay is the job of one policy on one trace.
type replay struct {
	sim.Config
	capacity   parse.CapacityChoice
	optionName func(string) string
	play       func(context.Context, sim.Config) (result.Record, error)
}

// identity covers the run's id, and what a record shows although its id does not depend on it.
func (r replay) identity() (string, error) {
	id, err := r.RunID()
	return fmt.Sprintf("%s %v %d %q %q %q %v %v", id, r.capacity, int64(r.Limit), r.Spill, r.Trace.Warnings, r.Policy.Notes(), r.Detail, r.Check), err
}

func (r replay) run(ctx context.Context, advance func(float64)) (record result.Record, err error) {
	left, total := 1.0, float64(r.Trace.Summary.Events)
	defer func() { advance(left) }() // a run that fails stops early
	if r.capacity.Smallest {
		record, err = r.runAtSmallest(ctx)
	} else {
		r.Progress = func(events int) {
			share := min(left, float64(events)/total)
			left -= share
			advance(share)
		}
		record, err = r.play(ctx, r.Config)
	}
	if rule := r.capacity.Rule(); rule != nil {
		// The same capacity may be given as a size too, and each case needs a row of its own.
		record.Run.CapacityRule = rule
		rename(&record, hashOf(record.Run.RunID, *rule))
	}
	return record, err
}

// runAtSmallest searches without the detail, which only the last run needs.
func (r replay) runAtSmallest(ctx context.Context) (result.Record, error) {
	q := analysis.FitQuestion{Config: r.Config, OptionName: r.optionName}
	q.Config.Detail = sim.Detail{}
	needs, warnings, err := analysis.Fit(ctx, q)
	if err != nil {
		return result.Record{}, err
	}
	found := needs[0]
	found.Config.Detail = r.Detail
	record, err := r.play(ctx, found.Config)
	record.Run.MinCapacityBytes = (*int64)(found.MinCapacityBytes)
	record.Run.Warnings = append(record.Run.Warnings, warnings...)
	return record, err
}

func hashOf(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return hex.EncodeToString(sum[:8])
}

func rename(record *result.Record, id string) {
	record.Run.RunID = id
	for i := range record.Timeline {
		record.Timeline[i].RunID = id
	}
	for i := range record.Layout {
		record.Layout[i].RunID = id
	}
	for i := range record.Profiles {
		record.Profiles[i].RunID = id
	}
	for i := range record.Allocations {
		record.Allocations[i].RunID = id
	}
}

// failed is the job of a run whose trace cannot be replayed. It has its row already.
type failed struct{ row result.Run }

func (r replay) failure(source Source, repeat int, cause error) failed {
	device, traits := cmp.Or(r.Hardware, hw.Default()), r.Policy.Traits()
	who := result.Identity{
		Trace: repeatedName(source.name(), repeat), Policy: r.Policy.Name(), Spec: r.Policy.String(), Options: r.Policy.OptionsJSON(),
		Hardware: device.Name, CapacityBytes: int64(cmp.Or(r.capacity.Size, device.Capacity)), CapacityRule: r.capacity.Rule(),
		MovesData: traits.MovesData, NeedsFuture: traits.NeedsFuture,
	}
	if source.Device != nil {
		who.Device = new(int64(*source.Device))
	}
	if r.Limit > 0 {
		who.LimitBytes = new(int64(r.Limit))
	}
	if r.Spill != "" {
		who.Spill = new(string(r.Spill))
	}
	return failed{replayable.ErrorRow(who, hint.Text(cause, r.optionName))}
}

func (f failed) identity() (string, error) { return f.row.RunID + *f.row.Error, nil }

func (f failed) run(_ context.Context, advance func(float64)) (result.Record, error) {
	advance(1)
	return result.Record{Run: f.row}, nil
}
