package policies_test

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func ethos(t *testing.T) *hw.Profile {
	t.Helper()
	npu, err := hw.Load("ethos-u65")
	require.NoError(t, err)
	return npu
}

func openModel(t *testing.T, name string) *trace.Trace {
	t.Helper()
	model, err := trace.Open(testenv.Shared(t, "public/tflite/"+name+".tflite"), trace.Options{})
	require.NoError(t, err)
	return model
}

func openText(t *testing.T, text string) *trace.Trace {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.csv")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	opened, err := trace.Open(path, trace.Options{})
	require.NoError(t, err)
	return opened
}

// tflmOffsets returns each block's offset from the lowest, by the part of its id before the name.
func tflmOffsets(t *testing.T, workload *trace.Trace) map[string]int {
	t.Helper()
	rows := simtest.Replay(t, "tflm", sim.Config{Trace: workload, Hardware: ethos(t), Detail: sim.Detail{Allocations: true}}).Allocations
	lowest, offsets := *rows[0].Address, map[string]int{}
	for _, row := range rows {
		lowest = min(lowest, *row.Address)
	}
	for _, row := range rows {
		id, _, _ := strings.Cut(row.ID, ":")
		offsets[id] = int(*row.Address - lowest)
	}
	return offsets
}

func TestTFLMTakesTheLargestAndThenTheHighestNumber(t *testing.T) {
	workload := openText(t, "op,id,size\nalloc,t10:b,20\nalloc,scratch,32\nalloc,t9:a,30\nalloc,t2:large,33\nfree,t2:large\nalloc,t3:late,1\n")
	assert.Equal(t, map[string]int{"t2": 0, "scratch": 48, "t10": 80, "t9": 112, "t3": 0}, tflmOffsets(t, workload))
}

func TestTFLMKeepsOfflineOffsets(t *testing.T) {
	workload := openText(t, "op,id,size,pinned,address\nalloc,t0,16,true,32\nalloc,t1,48,,\nalloc,t2,32,,\nalloc,other,16,true,4096\n")
	assert.Equal(t, map[string]int{"t0": 32, "t1": 48, "t2": 0, "other": 96}, tflmOffsets(t, workload))
}

func TestTFLMGivesEveryRecordedOffset(t *testing.T) {
	const id, kind, size, first, last, offset = 0, 3, 7, 8, 9, 11
	for _, path := range testenv.SharedGlob(t, "recordings/tflm/*.csv") {
		name := strings.TrimSuffix(filepath.Base(path), ".csv")
		if strings.HasSuffix(name, "_vela") {
			continue
		}
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		require.NoError(t, err)
		want, lifetimes := map[string]int{}, "id,lower,end,size\n"
		for _, row := range rows {
			if row[kind] == "planned" || row[kind] == "scratch" {
				want[row[id]], _ = strconv.Atoi(row[offset])
				lifetimes += strings.Join([]string{row[id], row[first], row[last], row[size]}, ",") + "\n"
			}
		}
		assert.Equal(t, want, tflmOffsets(t, openText(t, lifetimes)), "%s, with its scratch buffers", name)
		if _, hasScratch := want["s0"]; !hasScratch {
			assert.Equal(t, want, tflmOffsets(t, openModel(t, name)), name)
		}
	}
}

func TestTFLMBesideTheOptimum(t *testing.T) {
	model := openModel(t, "vww_96")
	run := simtest.Replay(t, "tflm", sim.Config{Trace: model, Hardware: ethos(t)}).Run
	assert.True(t, run.Baseline)
	assert.EqualValues(t, 73_728, run.PeakPoolBytes)
	assert.Contains(t, strings.Join(run.Warnings, "\n"), "73728 B for planned tensors. At most 55296 B are live, at operator 02 CONV_2D")
	assert.Contains(t, run.Warnings, ethos(t).Caveat)
	assert.EqualValues(t, 55_296, simtest.Replay(t, "plan", sim.Config{Trace: model, Hardware: ethos(t)}).Run.PeakPoolBytes)

	plan, err := policies.PlanOffline(t.Context(), model, policies.OfflineOptions{})
	require.NoError(t, err)
	assert.Equal(t, []units.Bytes{55_296, 73_728}, []units.Bytes{plan.Height, *plan.PlannedTensors})
	require.Len(t, plan.Peak.Tensors, 2)
	assert.EqualValues(t, 36_864, plan.Peak.Tensors[0].Size)
}

// The profile's caveat gives this range.
func TestTimesBesideVelas(t *testing.T) {
	for name, micros := range map[string]float64{"ad01": 67.6, "dtln": 99.8, "kws_dscnn": 52.3, "micro_speech": 23.9, "resnet8": 107.4, "vww_96": 250.1} {
		run := simtest.Replay(t, "tflm", sim.Config{Trace: openModel(t, name), Hardware: ethos(t)}).Run
		assert.InDelta(t, 0.8, float64(run.ElapsedNs)/1000/micros, 0.55, name)
	}
}
