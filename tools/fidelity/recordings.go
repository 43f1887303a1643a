package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// TorchRun is a run of PyTorch as tools/record/record_torch.py describes it, with its snapshot.
type TorchRun struct {
	// Name is WORKLOAD.SETTING.
	Name  string           `json:"-"`
	Trace *trace.Trace     `json:"-"`
	Conf  string           `json:"alloc_conf"`
	Limit units.Bytes      `json:"limit_bytes"`
	OOM   string           `json:"ended_in_oom"`
	Stats map[string]int64 `json:"memory_stats"`
}

// LoadTorch reads every run in a folder that has a snapshot, by name.
func LoadTorch(dir string) ([]*TorchRun, error) {
	return forEachFile(dir, ".pickle.zst", func(stem string) (run *TorchRun, err error) {
		run = &TorchRun{Name: filepath.Base(stem)}
		if run.Trace, err = trace.Open(stem+".pickle.zst", trace.Options{}); err != nil {
			return nil, err
		}
		return run, readJSON(stem+".json", run)
	})
}

// Workload returns the first part of the run's name.
func (r *TorchRun) Workload() string {
	workload, _, _ := strings.Cut(r.Name, ".")
	return workload
}

// Complete reports whether the history has every allocation that the run's statistics count.
func (r *TorchRun) Complete() bool {
	logged := r.Trace.Summary.Allocations
	for batch, err := range r.Trace.Batches() {
		if err != nil {
			return false
		}
		for _, e := range batch.Events {
			logged += int64(count(e.Op == trace.Hole))
		}
	}
	return !r.Trace.Start.MidRun() && logged == r.Stats["allocation.all.allocated"]
}

// Check is a recording verified against its own allocator.
type Check struct {
	Name string
	sim.Verification
	// Compared says that the run's real statistics are known, and Differences lists those that the model missed.
	Compared    bool
	Differences []string
}

func (c *Check) compare(name string, model, recorded int64) {
	if c.Compared = true; model != recorded {
		c.Differences = append(c.Differences, fmt.Sprintf("%s is %d, not %d", name, model, recorded))
	}
}

// tally counts one more of the real allocator's answers.
func (c *Check) tally(matches bool) {
	c.Allocations, c.MatchingAddresses = c.Allocations+1, c.MatchingAddresses+int64(count(matches))
}

// VerifyTorch verifies each of the runs.
func VerifyTorch(ctx context.Context, runs []*TorchRun) (checks []Check, err error) {
	checks = make([]Check, len(runs))
	for i, run := range runs {
		if checks[i], err = run.Verify(ctx); err != nil {
			return nil, err
		}
	}
	return checks, nil
}

// Verify replays the run under its own settings and limit.
func (r *TorchRun) Verify(ctx context.Context) (Check, error) {
	v, err := sim.Verify(ctx, sim.Config{Trace: r.Trace, Limit: r.Limit, Check: true})
	check := Check{Name: r.Name, Verification: v}
	if err != nil || !r.Complete() {
		return check, err
	}
	for _, stat := range []struct {
		key   string
		model int64
	}{
		{"reserved_bytes.all.peak", v.Run.PeakPoolBytes}, {"reserved_bytes.all.current", v.Run.PoolBytes},
		{"allocated_bytes.all.peak", v.Run.PeakBytesInUse}, {"allocated_bytes.all.current", v.Run.BytesInUse},
		{"num_alloc_retries", v.Run.NumAllocRetries}, {"num_ooms", v.Run.Failures},
		{"num_device_alloc", v.Run.DriverAllocs}, {"num_device_free", v.Run.DriverFrees},
	} {
		check.compare(stat.key, stat.model, r.Stats[stat.key])
	}
	return check, nil
}
