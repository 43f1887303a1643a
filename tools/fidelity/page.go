package main

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// Results are all the comparisons with the reference recordings.
type Results struct {
	Torch, JAX []Check
	// Further are the recordings of today's workloads, each named FOLDER.NAME.
	Further []Check
	// FurtherPredictions are those of recordings/modern.
	FurtherPredictions []Prediction
	Public             []PublicCheck
	Predictions        []Prediction
	Timings            []Timing
}

// Measure compares the models with a folder that holds the folders recordings and public.
func Measure(ctx context.Context, dir string) (*Results, error) {
	runs, err := LoadTorch(filepath.Join(dir, "recordings", "torch"))
	if err != nil {
		return nil, err
	}
	var r Results
	if r.Torch, err = VerifyTorch(ctx, runs); err != nil {
		return nil, err
	}
	if r.Predictions, err = Predict(ctx, runs); err != nil {
		return nil, err
	}
	if r.Timings, err = Time(ctx, runs); err != nil {
		return nil, err
	}
	for _, folder := range []string{"batch", "corpus", "diagnosis", "modern", "ranks"} {
		if err := r.measureFurther(ctx, filepath.Join(dir, "recordings", folder)); err != nil {
			return nil, err
		}
	}
	if r.JAX, err = VerifyJAX(ctx, filepath.Join(dir, "recordings", "jax")); err != nil {
		return nil, err
	}
	r.Public, err = VerifyPublic(ctx, filepath.Join(dir, "public"))
	return &r, err
}

func (r *Results) measureFurther(ctx context.Context, dir string) error {
	runs, err := LoadTorch(dir)
	if err != nil {
		return err
	}
	checks, err := VerifyTorch(ctx, runs)
	if err != nil {
		return err
	}
	for _, c := range checks {
		c.Name = filepath.Base(dir) + "." + c.Name
		r.Further = append(r.Further, c)
	}
	predictions, err := Predict(ctx, runs)
	r.FurtherPredictions = append(r.FurtherPredictions, predictions...)
	return err
}

var tablePlace = regexp.MustCompile(`(?s)<!-- table: (\w+) -->.*?<!-- end -->`)

// Tables returns the page's tables of recordings, by name.
func (r *Results) Tables() map[string]string {
	return map[string]string{
		"torch": CheckTable(r.Torch), "jax": CheckTable(r.JAX), "public": r.publicTable(),
		"predictions": PredictionTable(r.Predictions),
		"further":     CheckTable(r.Further), "further_predictions": PredictionTable(r.FurtherPredictions),
	}
}

// Fill returns a page with these of its marked tables written afresh.
func Fill(page string, tables map[string]string) string {
	return tablePlace.ReplaceAllStringFunc(page, func(old string) string {
		name := tablePlace.FindStringSubmatch(old)[1]
		if tables[name] == "" {
			return old
		}
		return fmt.Sprintf("<!-- table: %s -->\n%s<!-- end -->", name, tables[name])
	})
}

type table struct{ strings.Builder }

func newTable(columns ...any) *table {
	t := &table{}
	t.row(columns...)
	t.WriteString("|---" + strings.Repeat("|--:", len(columns)-1) + "|\n")
	return t
}

func (t *table) row(cells ...any) {
	for _, cell := range cells {
		fmt.Fprintf(t, "| %v ", cell)
	}
	t.WriteString("|\n")
}

func outOf[N int | int64](part, whole N) string {
	if whole == 0 {
		return "none to compare"
	}
	return fmt.Sprintf("%d of %d", part, whole)
}

// byWorkload calls row for each run of items whose names begin alike, and then for all of them.
func byWorkload[T any](items []T, name func(T) string, row func(label string, items []T)) {
	for first, end := 0, 0; first < len(items); first = end {
		workload, _, _ := strings.Cut(name(items[first]), ".")
		for end = first + 1; end < len(items) && strings.HasPrefix(name(items[end]), workload+"."); {
			end++
		}
		row("`"+workload+"`", items[first:end])
	}
	row("**all**", items)
}

// CheckTable sums checks up by workload.
func CheckTable(checks []Check) string {
	t := newTable("Workload", "Recordings with no divergence", "Matching addresses", "Recordings with equal statistics")
	byWorkload(checks, func(c Check) string { return c.Name }, func(label string, checks []Check) {
		var matching, allocations int64
		exact, compared, equal := 0, 0, 0
		for _, c := range checks {
			matching, allocations = matching+c.MatchingAddresses, allocations+c.Allocations
			exact += count(c.FirstDivergence == nil)
			compared, equal = compared+count(c.Compared), equal+count(c.Compared && len(c.Differences) == 0)
		}
		t.row(label, outOf(exact, len(checks)), outOf(matching, allocations), outOf(equal, compared))
	})
	return t.String()
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (r *Results) publicTable() string {
	t := newTable("Snapshot", "Device", "Model", "Reserved at the start", "Matching addresses")
	for _, c := range r.Public {
		t.row("`"+c.Name+"`", c.Found.Device, "`"+c.Run.Spec+"`", c.Found.InitialPool, outOf(c.MatchingAddresses, c.Allocations))
	}
	return t.String()
}

// PeakErrors returns the mean and the largest error in peak reserved bytes.
func PeakErrors(predictions []Prediction) (mean, worst float64) {
	for _, p := range predictions {
		mean, worst = mean+p.PeakError()/float64(len(predictions)), max(worst, p.PeakError())
	}
	return mean, worst
}

// PredictionTable sums predictions up by workload.
func PredictionTable(predictions []Prediction) string {
	t := newTable("Workload", "Right OOM verdicts", "Real OOMs among them", "Mean error in peak", "Worst error")
	byWorkload(predictions, func(p Prediction) string { return p.Real.Name }, func(label string, predictions []Prediction) {
		right, failed := 0, 0
		for _, p := range predictions {
			right, failed = right+count(p.VerdictRight()), failed+count(p.Real.OOM != "")
		}
		mean, worst := PeakErrors(predictions)
		t.row(label, outOf(right, len(predictions)), failed, fmt.Sprintf("%.3f%%", 100*mean), fmt.Sprintf("%.3f%%", 100*worst))
	})
	return t.String()
}
