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
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// asyncCheck is cuda-async against a replay through the driver's own pool.
type asyncCheck struct {
	Name string
	// Matching counts the allocations that lie as far from the first as the real ones do.
	Matching, Allocations int
	Peak, RealPeak        int64
}

// checkAsync replays each event CSV of a folder. Its columns address and reserved hold the driver's answers.
func checkAsync(ctx context.Context, dir string) (checks []asyncCheck, _ error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.csv.zst"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no replays", dir)
	}
	for _, path := range paths {
		addresses, realPeak, err := readAsyncAnswers(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		record, err := runAsync(ctx, path)
		if err != nil {
			return nil, err
		}
		check := asyncCheck{Name: strings.TrimSuffix(filepath.Base(path), ".csv.zst"), Allocations: len(addresses), Peak: record.Run.PeakPoolBytes, RealPeak: realPeak}
		for i, placed := range record.Allocations {
			check.Matching += count(placed.Address != nil && int64(*placed.Address-*record.Allocations[0].Address) == addresses[i]-addresses[0])
		}
		checks = append(checks, check)
	}
	return checks, nil
}

func runAsync(ctx context.Context, path string) (result.Record, error) {
	t, err := trace.Open(path, trace.Options{})
	if err != nil {
		return result.Record{}, err
	}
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

// predictAsync compares each run of a folder under PyTorch's backend:cudaMallocAsync, which leaves
// only statistics, with its prediction from the workload's default run.
func predictAsync(ctx context.Context, dir string) (checks []asyncCheck, _ error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.async.json"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no runs under cudaMallocAsync", dir)
	}
	for _, path := range paths {
		var async TorchRun
		if err := readJSON(path, &async); err != nil {
			return nil, err
		}
		stem := strings.TrimSuffix(path, ".async.json")
		record, err := runAsync(ctx, stem+".default.pickle.zst")
		if err != nil {
			return nil, err
		}
		checks = append(checks, asyncCheck{Name: filepath.Base(stem), Peak: record.Run.PeakPoolBytes, RealPeak: async.Stats["reserved_bytes.all.peak"]})
	}
	return checks, nil
}

// peakError is the signed error in peak reserved bytes, as a share.
func (c asyncCheck) peakError() float64 { return float64(c.Peak)/float64(c.RealPeak) - 1 }

func assertAsyncIsExact(t *testing.T, dir string) {
	t.Helper()
	checks, err := checkAsync(t.Context(), dir)
	require.NoError(t, err)
	for _, c := range checks {
		assert.Equal(t, c.Allocations, c.Matching, c.Name)
		assert.Equal(t, c.RealPeak, c.Peak, c.Name)
	}
}

func TestAsyncMatchesTheReferenceReplays(t *testing.T) {
	assertAsyncIsExact(t, testenv.Shared(t, "recordings/async"))
}

// These replays (H200, driver 580.178.04) played no part in making the model.
func TestAsyncMatchesHeldOutReplays(t *testing.T) { assertAsyncIsExact(t, "testdata/async") }

func TestAsyncEstimatesPyTorchsPeaks(t *testing.T) {
	checks, err := predictAsync(t.Context(), testenv.Shared(t, "recordings/torch"))
	require.NoError(t, err)
	errors := map[string]string{}
	for _, c := range checks {
		errors[c.Name] = fmt.Sprintf("%+.1f%%", 100*c.peakError())
	}
	// These are the figures of docs/fidelity.md.
	assert.Equal(t, map[string]string{
		"churn": "+0.0%", "gpt2_train": "-4.5%", "llama_decode": "+0.6%", "llama_lora": "-7.0%", "moe_train": "+2.4%", "resnet50_train": "+0.9%",
	}, errors)
}
