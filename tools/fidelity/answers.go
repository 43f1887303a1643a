package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
)

// causesTable asks advise about each job that was written to fail for one reason.
func causesTable(ctx context.Context, runs []*TorchRun) (string, error) {
	t := newTable("The job's fault", "First cause named")
	for _, job := range [][2]string{
		{"leak_logits", "Keeps each step's logits, and fails in step 29; the first eight are recorded"},
		{"idle_cache_then_pool", "Enters a private pool while the cache is idle"},
		{"idle_graph_pool", "Leaves a CUDA graph's pool idle"},
		{"pending_frees", "Frees through `record_stream`"},
		{"toggled_expandable", "Turns expandable segments on after loading"},
	} {
		i := slices.IndexFunc(runs, func(r *TorchRun) bool { return r.Name == job[0] })
		if i < 0 {
			return "", fmt.Errorf("the recording %s is missing", job[0])
		}
		answer, err := analysis.Advise(ctx, advice.Question{Config: sim.Config{Trace: runs[i].Trace, Limit: runs[i].Limit}})
		if err != nil {
			return "", err
		}
		named := "none"
		if len(answer.Causes) > 0 {
			named = "`" + string(answer.Causes[0].Kind) + "`"
			if step := answer.Causes[0].FailsAtStep; step > 0 {
				named += fmt.Sprintf(", failing in step %d", step)
			}
		}
		t.row(job[1], named)
	}
	return t.String(), nil
}

// scaledJob is a job that was recorded at several sizes. The pattern gives the path for a size.
type scaledJob struct {
	label, pattern string
	from, to       []int
}

func (j scaledJob) open(sizes []int) (recordings map[int]*trace.Trace, err error) {
	recordings = map[int]*trace.Trace{}
	for _, size := range sizes {
		if recordings[size], err = trace.Open(fmt.Sprintf(j.pattern, size), trace.Options{}); err != nil {
			return nil, err
		}
	}
	return recordings, nil
}

func list(sizes []int) string { return strings.Join(study.Map(sizes, strconv.Itoa), ", ") }

// scaleTable compares the peaks of predicted traces with those of real runs at the same sizes.
func scaleTable(ctx context.Context, batch, own string) (string, error) {
	t := newTable("Workload", "Recorded at", "Predicted at", "Error in peak requested", "In peak reserved")
	spec, err := policies.Parse("torch")
	if err != nil {
		return "", err
	}
	for _, job := range []scaledJob{
		{"GPT-2, by batch", filepath.Join(batch, "batch_gpt2.b%d.pickle.zst"), []int{2, 4}, []int{16, 24}},
		{"ResNet-50, by eights of images", filepath.Join(batch, "batch_resnet.b%d.pickle.zst"), []int{2, 4}, []int{16, 24}},
		{"Llama, by sequence length", filepath.Join(own, "attention.%d.pickle.zst"), []int{256, 512, 768}, []int{2048, 4096}},
	} {
		small, err := job.open(job.from)
		if err != nil {
			return "", err
		}
		large, err := job.open(job.to)
		if err != nil {
			return "", err
		}
		var requested, reserved []string
		for _, size := range job.to {
			predicted, err := analysis.Scale(ctx, small, size)
			if err != nil {
				return "", err
			}
			record, err := sim.Run(ctx, sim.Config{Trace: predicted, Policy: spec})
			if err != nil {
				return "", err
			}
			requested = append(requested, offBy(float64(record.Run.PeakRequestedBytes), float64(large[size].Summary.PeakRequested), 1))
			reserved = append(reserved, offBy(float64(record.Run.PeakPoolBytes), float64(large[size].Recorded.PeakPoolBytes), 1))
		}
		t.row(job.label, list(job.from), list(job.to), strings.Join(requested, ", "), strings.Join(reserved, ", "))
	}
	return t.String(), nil
}

// largestTable names the largest sizes afresh, and looks up how they ran in what tools/record/largest.sh wrote.
func largestTable(ctx context.Context, dir string) (string, error) {
	ran, err := readRows(filepath.Join(dir, "largest.csv"))
	if err != nil {
		return "", err
	}
	question := analysis.ScaleQuestion{Policies: make([]policies.Spec, 2)}
	if question.Config.Hardware, err = hw.Load("h200"); err != nil {
		return "", err
	}
	specs := []string{"torch", "torch:expandable_segments:True"}
	for i, spec := range specs {
		if question.Policies[i], err = policies.Parse(spec); err != nil {
			return "", err
		}
	}
	t := newTable("Workload", "Recorded at", "Named by default, and with expandable segments", "Completed", "10% larger failed")
	for _, job := range []struct {
		name, label string
		from        []int
	}{
		{"vit", "ViT-B/16", []int{8, 16}}, {"densenet", "DenseNet-121", []int{8, 16}}, {"bert", "BERT base", []int{2, 4}},
		{"attention", "Llama, by sequence length", []int{256, 512, 768}},
	} {
		if question.Recordings, err = (scaledJob{pattern: filepath.Join(dir, job.name+".%d.pickle.zst")}).open(job.from); err != nil {
			return "", err
		}
		found, err := analysis.LargestScale(ctx, question)
		if err != nil {
			return "", err
		}
		named, completed, failed := study.Map(found, func(l analysis.Largest) int { return *l.LargestScale }), 0, 0
		for _, row := range ran {
			if size := strconv.Itoa(named[slices.Index(specs, row["policy"])]); row["workload"] == job.name && row["named_size"] == size {
				completed += count(row["size"] == size && row["completed"] == "true")
				failed += count(row["size"] != size && row["completed"] == "false")
			}
		}
		t.row(job.label, list(job.from), list(named), outOf(completed, len(named)), outOf(failed, len(named)))
	}
	return t.String(), nil
}
