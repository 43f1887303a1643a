package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/allocsim/allocsim/sim"
)

// VerifyAsync replays each event CSV of a folder under cuda-async. The columns address and reserved
// hold the driver's answers. An address matches if it lies as far from the first as the real one does.
func VerifyAsync(ctx context.Context, dir string) ([]Check, error) {
	return forEachFile(dir, ".csv.zst", func(stem string) (Check, error) {
		check := Check{Name: filepath.Base(stem)}
		rows, err := readRows(stem + ".csv.zst")
		if err != nil {
			return check, err
		}
		record, err := replayFile(ctx, stem+".csv.zst", "cuda-async", sim.Config{Check: true, Detail: sim.Detail{Allocations: true}})
		if err != nil {
			return check, err
		}
		var first, peak int64
		for _, row := range rows {
			if row["op"] != "alloc" {
				continue
			}
			address, badAddress := strconv.ParseInt(row["address"], 10, 64)
			reserved, badSize := strconv.ParseInt(row["reserved"], 10, 64)
			if err := cmp.Or(badAddress, badSize); err != nil {
				return check, fmt.Errorf("%s: %w", stem, err)
			}
			if check.Allocations == 0 {
				first = address
			}
			placed := record.Allocations[check.Allocations].Address
			check.tally(placed != nil && int64(*placed-*record.Allocations[0].Address) == address-first)
			peak = max(peak, reserved)
		}
		check.compare("peak reserved", record.Run.PeakPoolBytes, peak)
		return check, nil
	})
}

// PredictAsync predicts each run of a folder under PyTorch's backend:cudaMallocAsync, which leaves
// only statistics, from the workload's default run.
func PredictAsync(ctx context.Context, dir string) ([]Prediction, error) {
	return forEachFile(dir, ".async.json", func(stem string) (Prediction, error) {
		run := &TorchRun{Name: filepath.Base(stem)}
		if err := readJSON(stem+".async.json", run); err != nil {
			return Prediction{}, err
		}
		record, err := replayFile(ctx, stem+".default.pickle.zst", "cuda-async", sim.Config{})
		return Prediction{Real: run, Model: record.Run}, err
	})
}
