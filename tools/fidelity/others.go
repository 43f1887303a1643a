package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// VerifyJAX verifies every JAX profile in a folder, and compares the final PJRT statistics.
func VerifyJAX(ctx context.Context, dir string) ([]Check, error) {
	return forEachFile(dir, ".xplane.pb.zst", func(stem string) (Check, error) {
		var recorded struct {
			Stats map[string]int64 `json:"memory_stats"`
		}
		_, check, err := verifyFile(ctx, stem+".xplane.pb.zst", trace.Options{})
		if err := cmp.Or(err, readJSON(stem+".json", &recorded)); err != nil {
			return check, err
		}
		run := &check.Run
		model := map[string]*int64{
			"num_allocs": &run.NumAllocs, "bytes_in_use": &run.BytesInUse, "peak_bytes_in_use": &run.PeakBytesInUse,
			"largest_alloc_size": &run.LargestAllocSize, "bytes_limit": run.BytesLimit, "bytes_reserved": run.BytesReserved,
			"peak_bytes_reserved": run.PeakBytesReserved, "largest_free_block_bytes": &run.LargestFreeBlockBytes,
			"pool_bytes": &run.PoolBytes, "peak_pool_bytes": &run.PeakPoolBytes,
		}
		for _, key := range slices.Sorted(maps.Keys(recorded.Stats)) {
			if model[key] == nil {
				check.Differences = append(check.Differences, key+" is missing")
			} else {
				check.compare(key, *model[key], recorded.Stats[key])
			}
		}
		return check, nil
	})
}

// VerifyTFLM plans each model file that TensorFlow Lite Micro was recorded on, and compares the tensors' offsets.
func VerifyTFLM(ctx context.Context, dir, models string) ([]Check, error) {
	checks, err := forEachFile(dir, ".csv", func(stem string) (Check, error) {
		check := Check{Name: filepath.Base(stem)}
		if strings.HasSuffix(stem, "_vela") { // the reader refuses what Vela has compiled
			return check, nil
		}
		rows, err := readRows(stem + ".csv")
		if err != nil {
			return check, err
		}
		record, err := replayFile(ctx, filepath.Join(models, check.Name+".tflite"), "tflm", sim.Config{Detail: sim.Detail{Allocations: true}})
		if err != nil {
			return check, err
		}
		lowest := slices.Min(study.Map(record.Allocations, func(a result.Allocation) uint64 { return *a.Address }))
		offsets := map[string]string{}
		for _, placed := range record.Allocations {
			id, _, _ := strings.Cut(placed.ID, ":")
			offsets[id] = fmt.Sprint(*placed.Address - lowest)
		}
		for _, row := range rows {
			if row["kind"] == "planned" {
				check.tally(offsets[row["id"]] == row["offset"])
			}
		}
		return check, nil
	})
	return slices.DeleteFunc(checks, func(c Check) bool { return c.Allocations == 0 }), err
}

// VerifyVLLM serves the requests of each recording of vLLM's scheduler, and compares the logs line by line.
// The folders in dir are named after vLLM's releases.
func VerifyVLLM(ctx context.Context, dir string) ([]Check, error) {
	return forEachFile(filepath.Join(dir, "*"), ".steps.txt.zst", func(stem string) (check Check, err error) {
		var recorded struct {
			Settings map[string]any `json:"settings"`
		}
		var log strings.Builder
		config := serving.Config{Settings: serving.DefaultSettings(), Log: &log}
		config.Settings.Release, check.Name = filepath.Base(filepath.Dir(stem)), filepath.Base(stem)
		config.Traffic, err = serving.Open(stem+".requests.jsonl.zst", trace.Limits{})
		err = cmp.Or(err, readJSON(stem+".json", &recorded))
		for key, value := range recorded.Settings {
			if blocks, ok := value.(float64); ok && key == "num_blocks" {
				config.Pool.Blocks = int(blocks)
			} else {
				err = cmp.Or(err, options.Assign(&config.Settings, nil, key, value))
			}
		}
		steps, unread := readFile(stem + ".steps.txt.zst")
		if err := cmp.Or(err, unread); err != nil {
			return check, err
		}
		_, err = serving.Run(ctx, config)
		got, want := slices.Collect(strings.Lines(log.String())), slices.Collect(strings.Lines(string(steps)))
		for i := range max(len(got), len(want)) {
			check.tally(i < min(len(got), len(want)) && got[i] == want[i])
		}
		return check, err
	})
}

func verifyFile(ctx context.Context, path string, opts trace.Options) (*trace.Trace, Check, error) {
	t, err := trace.Open(path, opts)
	if err != nil {
		return nil, Check{}, err
	}
	v, err := sim.Verify(ctx, sim.Config{Trace: t, Check: true})
	return t, Check{Name: t.Name, Verification: v}, err
}

// Facts are what is known of one device of a snapshot, found by other means.
type Facts struct {
	Device        int         `json:"device"`
	Allocations   int64       `json:"allocations"`
	PeakRequested units.Bytes `json:"peak_requested_bytes"`
	InitialPool   units.Bytes `json:"initial_pool_bytes"`
	PeakPool      units.Bytes `json:"recorded_peak_pool_bytes"`
	OOM           bool        `json:"recorded_oom"`
}

// PublicCheck is one device of a snapshot that someone else has published.
type PublicCheck struct {
	Check
	Expected, Found Facts
}

// VerifyPublic verifies the snapshots that a folder's expected.json lists.
func VerifyPublic(ctx context.Context, dir string) ([]PublicCheck, error) {
	var expected map[string][]Facts
	if err := readJSON(filepath.Join(dir, "expected.json"), &expected); err != nil {
		return nil, err
	}
	var checks []PublicCheck
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		for _, facts := range expected[name] {
			t, check, err := verifyFile(ctx, filepath.Join(dir, filepath.FromSlash(name)), trace.Options{Device: &facts.Device})
			if err != nil {
				return nil, err
			}
			checks = append(checks, PublicCheck{Check: check, Expected: facts, Found: Facts{
				Device: *t.Device, Allocations: t.Summary.Allocations, PeakRequested: t.Summary.PeakRequested,
				InitialPool: t.Start.PoolBytes, PeakPool: t.Recorded.PeakPoolBytes, OOM: t.Recorded.OOM != nil,
			}})
		}
	}
	return checks, nil
}
