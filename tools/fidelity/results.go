package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/allocsim/allocsim/internal/study"
)

// Results are all the comparisons with recordings.
type Results struct {
	// Torch are the runs of plain workloads under many settings, and Further those of the other folders.
	Torch, Further, Stress            []Check
	JAX, Async, HeldOutAsync          []Check
	TFLM, VLLM                        []Check
	Public                            []PublicCheck
	Predictions, FurtherPredictions   []Prediction
	AsyncPredictions                  []Prediction
	Timings                           []Timing
	causes, scaledPeaks, largestSizes string
}

// Measure compares the models with the recordings in the repository at root, and with those in a
// folder that holds the folders recordings and public.
func Measure(ctx context.Context, root, dir string) (*Results, error) {
	var r Results
	recorded := func(folder string) string { return filepath.Join(dir, "recordings", folder) }
	testdata, scaled := filepath.Join(root, "tools", "fidelity", "testdata"), filepath.Join(root, "analysis", "testdata", "scale")
	plain, err := addTorch(ctx, recorded("torch"), &r.Torch, &r.Predictions)
	if err != nil {
		return nil, err
	}
	further := map[string][]*TorchRun{}
	for _, folder := range []string{"batch", "corpus", "diagnosis", "modern", "ranks"} {
		if further[folder], err = addTorch(ctx, recorded(folder), &r.Further, &r.FurtherPredictions); err != nil {
			return nil, err
		}
	}
	var errs [12]error
	_, errs[0] = addTorch(ctx, testdata, &r.Stress, new([]Prediction))
	r.Timings, errs[1] = Time(ctx, plain)
	r.JAX, errs[2] = VerifyJAX(ctx, recorded("jax"))
	r.Public, errs[3] = VerifyPublic(ctx, filepath.Join(dir, "public"))
	r.Async, errs[4] = VerifyAsync(ctx, recorded("async"))
	r.HeldOutAsync, errs[5] = VerifyAsync(ctx, filepath.Join(testdata, "async"))
	r.AsyncPredictions, errs[6] = PredictAsync(ctx, recorded("torch"))
	r.TFLM, errs[7] = VerifyTFLM(ctx, recorded("tflm"), filepath.Join(dir, "public", "tflite"))
	r.VLLM, errs[8] = VerifyVLLM(ctx, recorded("vllm"))
	r.causes, errs[9] = causesTable(ctx, further["diagnosis"])
	r.scaledPeaks, errs[10] = scaleTable(ctx, recorded("batch"), scaled)
	r.largestSizes, errs[11] = largestTable(ctx, scaled)
	return &r, errors.Join(errs[:]...)
}

// addTorch adds the checks and the predictions that a folder's runs allow, and returns the runs.
func addTorch(ctx context.Context, dir string, checks *[]Check, predictions *[]Prediction) ([]*TorchRun, error) {
	runs, err := LoadTorch(dir)
	if err != nil {
		return nil, err
	}
	verified, err := VerifyTorch(ctx, runs)
	if err != nil {
		return nil, err
	}
	predicted, err := Predict(ctx, runs)
	*checks, *predictions = append(*checks, verified...), append(*predictions, predicted...)
	return runs, err
}

// Tables returns the page's tables of recordings, by name.
func (r *Results) Tables() map[string]string {
	worst := slices.Max(study.Map(r.Timings, func(t Timing) float64 { return math.Abs(float64(t.Replayed)/float64(t.Recorded) - 1) }))
	return map[string]string{
		"placement": r.placementTable(), "predictions": r.predictionTable(), "causes": r.causes, "scale": r.scaledPeaks, "largest": r.largestSizes,
		"own_time": fmt.Sprintf("Replayed under its own settings, each of the %d `churn` recordings takes its recorded time to within %.1f%%.\n", len(r.Timings), 100*worst),
	}
}

func (r *Results) placementTable() string {
	public := map[string][]Check{}
	for _, c := range r.Public {
		public[c.Run.Policy] = append(public[c.Run.Policy], c.Check)
	}
	t := newTable("Model, and what it is compared with", "Exact recordings", "Matching answers", "Equal statistics")
	for _, row := range []group[Check]{
		{"`torch`: PyTorch 2.11.0", slices.Concat(r.Torch, r.Further)},
		{"`torch`: random mixes of its features", r.Stress},
		{"`torch`: other people's snapshots", public["torch"]},
		{"`torch-npu`: other people's, by device", public["torch-npu"]},
		{"`bfc`: JAX 0.11.2", r.JAX},
		{"`cuda-async`: the driver's pool", r.Async},
		{"`cuda-async`: held-out replays", r.HeldOutAsync},
		{"`tflm`: TensorFlow Lite Micro", r.TFLM},
		{"`vllm`: vLLM 0.10 and 0.27", r.VLLM},
	} {
		var matching, answers int64
		exact, compared, equal := 0, 0, 0
		for _, c := range row.items {
			matching, answers = matching+c.MatchingAddresses, answers+c.Allocations
			exact += count(c.FirstDivergence == nil && c.MatchingAddresses == c.Allocations)
			compared, equal = compared+count(c.Compared), equal+count(c.Compared && len(c.Differences) == 0)
		}
		t.row(row.label, outOf(exact, len(row.items)), outOf(matching, answers), outOf(equal, compared))
	}
	return t.String()
}

func (r *Results) predictionTable() string {
	t := newTable("Runs predicted", "Right verdicts", "Real OOMs among them", "Mean error in peak", "Worst")
	for _, row := range []group[Prediction]{
		{"Other settings and limits", r.Predictions},
		{"Limits that `fit` and `advise` proposed", r.FurtherPredictions},
		{"`backend:cudaMallocAsync`", r.AsyncPredictions},
	} {
		right, failed := 0, 0
		for _, p := range row.items {
			right, failed = right+count(p.VerdictRight()), failed+count(p.Real.OOM != "")
		}
		mean, worst := PeakErrors(row.items)
		t.row(row.label, outOf(right, len(row.items)), failed, fmt.Sprintf("%.2f%%", 100*mean), fmt.Sprintf("%.2f%%", 100*worst))
	}
	return t.String()
}
