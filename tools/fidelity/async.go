package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// AsyncCheck is cuda-async against a replay through the driver's own pool.
type AsyncCheck struct {
	Name string
	// Matching counts the allocations that lie as far from the first as the real ones do.
	Matching, Allocations int
	Peak, RealPeak        int64
}

// CheckAsync replays each event CSV of a folder. Its columns address and reserved hold the driver's answers.
func CheckAsync(ctx context.Context, dir string) (checks []AsyncCheck, _ error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.csv.zst"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no replays", dir)
	}
	for _, path := range paths {
		addresses, realPeak, err := readAsyncAnswers(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		t, err := trace.Open(path, trace.Options{})
		if err != nil {
			return nil, err
		}
		record, err := runAsync(ctx, t)
		if err != nil {
			return nil, err
		}
		check := AsyncCheck{Name: strings.TrimSuffix(filepath.Base(path), ".csv.zst"), Allocations: len(addresses), Peak: record.Run.PeakPoolBytes, RealPeak: realPeak}
		for i, placed := range record.Allocations {
			check.Matching += count(placed.Address != nil && int64(*placed.Address-*record.Allocations[0].Address) == addresses[i]-addresses[0])
		}
		checks = append(checks, check)
	}
	return checks, nil
}

func runAsync(ctx context.Context, t *trace.Trace) (result.Record, error) {
	spec, err := policies.Parse("cuda-async")
	if err != nil {
		return result.Record{}, err
	}
	return sim.Run(ctx, sim.Config{Trace: t, Policy: spec, Check: true, Detail: sim.Detail{Allocations: true}})
}

func readAsyncAnswers(path string) (addresses []int64, peak int64, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	text, err := zstd.NewReader(file)
	if err != nil {
		return nil, 0, err
	}
	defer text.Close()
	rows, err := csv.NewReader(text).ReadAll()
	if err != nil {
		return nil, 0, err
	}
	addressColumn, reservedColumn := slices.Index(rows[0], "address"), slices.Index(rows[0], "reserved")
	for _, row := range rows[1:] {
		if row[0] != "alloc" {
			continue
		}
		address, err := strconv.ParseInt(row[addressColumn], 10, 64)
		if err != nil {
			return nil, 0, err
		}
		reserved, err := strconv.ParseInt(row[reservedColumn], 10, 64)
		if err != nil {
			return nil, 0, err
		}
		addresses, peak = append(addresses, address), max(peak, reserved)
	}
	return addresses, peak, nil
}

// PredictAsync compares each run of a folder under PyTorch's backend:cudaMallocAsync, which leaves
// only statistics, with its prediction from the workload's default run.
func PredictAsync(ctx context.Context, dir string, runs []*TorchRun) (checks []AsyncCheck, _ error) {
	for _, run := range runs {
		path := filepath.Join(dir, run.Workload()+".async.json")
		if _, err := os.Stat(path); err != nil || run.Name != run.Workload()+".default" {
			continue
		}
		var async TorchRun
		if err := readJSON(path, &async); err != nil {
			return nil, err
		}
		record, err := runAsync(ctx, run.Trace)
		if err != nil {
			return nil, err
		}
		checks = append(checks, AsyncCheck{Name: run.Workload(), Peak: record.Run.PeakPoolBytes, RealPeak: async.Stats["reserved_bytes.all.peak"]})
	}
	return checks, nil
}

// PeakError is the signed error in peak reserved bytes, as a share.
func (c AsyncCheck) PeakError() float64 { return float64(c.Peak)/float64(c.RealPeak) - 1 }
