package main

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// VerifyJAX verifies every JAX profile in a folder, and compares the final PJRT statistics.
func VerifyJAX(ctx context.Context, dir string) ([]Check, error) {
	const ending = ".xplane.pb.zst"
	paths, err := filepath.Glob(filepath.Join(dir, "*"+ending))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no JAX profiles", dir)
	}
	checks := make([]Check, len(paths))
	for i, path := range paths {
		var recorded struct {
			Stats map[string]int64 `json:"memory_stats"`
		}
		if err := readJSON(strings.TrimSuffix(path, ending)+".json", &recorded); err != nil {
			return nil, err
		}
		if _, checks[i], err = verifyFile(ctx, path, trace.Options{}); err != nil {
			return nil, err
		}
		check, run := &checks[i], &checks[i].Run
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
	}
	return checks, nil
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
