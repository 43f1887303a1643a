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
}

// Time compares the times of the churn workload, in which they are the allocator's and the driver's alone.
func Time(ctx context.Context, runs []*TorchRun) (timings []Timing, _ error) {
	for _, run := range runs {
		if run.Workload() != "churn" {
			continue
		}
		own, err := replay(ctx, run, run)
		if err != nil {
			return nil, err
		}
		timings = append(timings, Timing{run.Name, run.Trace.Summary.LastTime - run.Trace.Summary.FirstTime, units.Nanos(own.ElapsedNs)})
	}
	return timings, nil
}

// PeakErrors returns the mean and the largest error in peak reserved bytes.
func PeakErrors(predictions []Prediction) (mean, worst float64) {
	for _, p := range predictions {
		mean, worst = mean+p.PeakError()/float64(len(predictions)), max(worst, p.PeakError())
	}
	return mean, worst
}
