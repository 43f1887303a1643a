package sweep

import (
	"cmp"
	"context"
	"fmt"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/replayable"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
)

// replays is the kind of grid that replays traces.
type replays struct{ *Grid }

func (g replays) resolve(warnings *[]string) error {
	g.Capacities = unique(g.Capacities, "capacity", parse.CapacityChoice.String, warnings)
	g.Limits = unique(g.Limits, "limit", parse.FormatLimit, warnings)
	g.Spills = unique(g.Spills, "spill", func(s sim.Spill) string { return string(s) }, warnings)
	g.Policies = unique(g.Policies, "policy", policies.Spec.String, warnings)
	return g.CheckSpills()
}

func (g replays) runsOf(source Source) float64 {
	devices := 0
	for _, h := range orDefault(g.Hardware) {
		devices += len(g.spillsOn(h))
	}
	return combinations(len(source.Repeats), devices, len(g.Capacities), len(g.Limits)) * float64(len(g.Policies))
}

func (replays) files() []string { return nil }

func (g replays) spillsOn(h Hardware) []sim.Spill {
	if !h.hasSRAM() {
		return []sim.Spill{""}
	}
	return orDefault(g.Spills)
}

// settings returns what each trace is run with. Policies vary fastest, so that the rows to be
// compared are neighbours.
func (g replays) settings(opts *Options, detail sim.Detail) (all []replay) {
	for _, hardware := range orDefault(g.Hardware) {
		for _, capacity := range orDefault(g.Capacities) {
			for _, limit := range orDefault(g.Limits) {
				for _, spill := range g.spillsOn(hardware) {
					for _, policy := range g.Policies {
						all = append(all, replay{capacity: capacity, opts: opts, Config: sim.Config{
							Policy: policy, Hardware: hardware.Profile, CapacityRule: *cmp.Or(capacity.Rule(), new("")), Limit: limit,
							Spill: spill, Check: g.Check, KeepGoing: g.KeepGoing, Repack: g.Repack, Detail: detail,
						}})
					}
				}
			}
		}
	}
	return all
}

func (g replays) reader(opts Options, forFolder bool) func(context.Context, int) func(int) job {
	settings := g.settings(&opts, sim.Detail{Timeline: forFolder, Layout: forFolder, Profiles: forFolder, Allocations: forFolder && g.Allocations})
	return func(ctx context.Context, index int) func(int) job {
		source := g.Sources[index]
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
		}
	}
}

// replay is the job of one policy on one trace.
type replay struct {
	sim.Config
	capacity parse.CapacityChoice
	opts     *Options
}

// identity covers the run's id, and what a record shows although its id does not depend on it.
func (r replay) identity() (string, error) {
	id, err := r.RunID()
	return fmt.Sprintf("%s %v %d %q %q %q %v %v", id, r.capacity, int64(r.Limit), r.Spill, r.Trace.Warnings, r.Policy.Notes(), r.Detail, r.Check), err
}

func (r replay) run(ctx context.Context, advance func(float64)) (result.Record, error) {
	if r.capacity.Smallest {
		return r.runAtSmallest(ctx)
	}
	r.Progress = func(events int) { advance(float64(events) / float64(r.Trace.Summary.Events)) }
	return r.opts.replay(ctx, r.Config)
}

// runAtSmallest searches without the detail, which only the last run needs.
func (r replay) runAtSmallest(ctx context.Context) (result.Record, error) {
	q := analysis.FitQuestion{Config: r.Config, OptionName: r.opts.OptionName}
	q.Config.Detail = sim.Detail{}
	needs, warnings, err := analysis.Fit(ctx, q)
	if err != nil {
		return result.Record{}, err
	}
	found := needs[0]
	found.Config.Detail = r.Detail
	record, err := r.opts.replay(ctx, found.Config)
	record.Run.MinCapacityBytes = (*int64)(found.MinCapacityBytes)
	record.Run.Warnings = append(record.Run.Warnings, warnings...)
	return record, err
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
	return failed{replayable.ErrorRow(who, hint.Text(cause, r.opts.OptionName))}
}

func (f failed) identity() (string, error) { return f.row.RunID + *f.row.Error, nil }

func (f failed) run(context.Context, func(float64)) (result.Record, error) {
	return result.Record{Run: f.row}, nil
}
