package main

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// Prediction is a workload's default run replayed under the settings and limit of another run,
// which shows what really happened.
type Prediction struct {
	Real  *TorchRun
	Model result.Run
}

// Predict makes every prediction that the runs can check. The default run must be complete and
// must have finished.
func Predict(ctx context.Context, runs []*TorchRun) ([]Prediction, error) {
	var predictions []Prediction
	for _, run := range runs {
		i := slices.IndexFunc(runs, func(r *TorchRun) bool { return r.Name == run.Workload()+".default" })
		if i < 0 || runs[i] == run || !runs[i].Complete() || runs[i].OOM != "" {
			continue
		}
		model, err := replay(ctx, runs[i], run)
		if err != nil {
			return nil, err
		}
		predictions = append(predictions, Prediction{Real: run, Model: model})
	}
	return predictions, nil
}

// replay runs the history of one run under the settings and limit of another, as compare does.
func replay(ctx context.Context, history, settings *TorchRun) (result.Run, error) {
	spec, err := policies.Parse("torch:" + settings.Conf)
	if err != nil {
		return result.Run{}, err
	}
	baseline, err := sim.ChooseBaseline(ctx, history.Trace, spec)
	if err != nil {
		return result.Run{}, err
	}
	record, err := sim.Run(ctx, sim.Config{Trace: history.Trace, Policy: spec, Baseline: baseline, Limit: cmp.Or(settings.Limit, sim.NoLimit)})
	return record.Run, err
}

// VerdictRight reports whether the model ran out of memory exactly if the real run did.
func (p *Prediction) VerdictRight() bool { return p.Model.OOM == (p.Real.OOM != "") }

// PeakError returns the error in peak reserved bytes, as an unsigned share of the real figure.
func (p *Prediction) PeakError() float64 {
	return math.Abs(float64(p.Model.PeakPoolBytes)/float64(p.Real.Stats["reserved_bytes.all.peak"]) - 1)
}

// Timing holds modelled times beside measured ones, for a run without kernels.
type Timing struct {
	Name string
	// Recorded is the time from the run's first event to its last, and Replayed that of its own replay.
	Recorded, Replayed units.Nanos
	// MeasuredExtra is how much longer the run took than the default one, and PredictedExtra the
	// same for replays of the default one. Both are 0 for a run that stopped early.
	MeasuredExtra, PredictedExtra units.Nanos
}

// Time compares the times of the churn workload, in which they are the allocator's and the driver's alone.
func Time(ctx context.Context, runs []*TorchRun) ([]Timing, error) {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r *TorchRun) bool { return r.Workload() != "churn" })
	i := slices.IndexFunc(runs, func(r *TorchRun) bool { return r.Name == "churn.default" })
	if i < 0 {
		return nil, nil
	}
	base := runs[i]
	baseline, err := replay(ctx, base, base)
	if err != nil {
		return nil, err
	}
	var timings []Timing
	for _, run := range runs {
		own, err := replay(ctx, run, run)
		if err != nil {
			return nil, err
		}
		predicted, err := replay(ctx, base, run)
		if err != nil {
			return nil, err
		}
		t := Timing{Name: run.Name, Recorded: run.Trace.Summary.LastTime - run.Trace.Summary.FirstTime, Replayed: units.Nanos(own.ElapsedNs)}
		if run.OOM == "" {
			t.MeasuredExtra = units.Nanos((run.Seconds - base.Seconds) * float64(units.Second))
			t.PredictedExtra = units.Nanos(predicted.ElapsedNs - baseline.ElapsedNs)
		}
		timings = append(timings, t)
	}
	return timings, nil
}
