package trace_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/internal/readertest"
	"github.com/allocsim/allocsim/trace/internal/tables"
	"github.com/allocsim/allocsim/units"
)

var ascendReader = readertest.Reader(tables.ReadAscendCSV)

const ascendHeader = "Name,Size(KB),Allocation Time(us),Release Time(us),Active Release Time(us)," +
	"Allocation Total Allocated(MB),Allocation Total Reserved(MB),Release Total Allocated(MB),Stream Ptr,Device Type\n"

// ascendSample begins with 8 MiB live, of which the profile frees 2. The times differ by less than a float64 can tell.
const ascendSample = ascendHeader +
	"aten::mm,1024.0,1736405443871259.020\t,1736405443871259.050\t,1736405443871259.070\t,9.0,20.0,10.0,7,NPU:1\n" +
	"aten::add,2048.0,1736405443871259.030\t,,,11.0,22.0,,7,NPU:1\n" +
	",2048.0,,1736405443871259.060\t,,,,8.0,7,NPU:1\n" +
	"aten::to,4.0,1736405443871259.000\t,,,,,,,CPU\n" +
	"cann::Conv2D1,64.0,1736405443871259.080\t,1736405443871259.090\t,,0.0625,74.75,0.0625,,NPU:1\n"

func TestAscendOperatorMemory(t *testing.T) {
	want := "alloc 1MiB; alloc 2MiB; free_request; free 1; free_complete; alloc 64KiB; free 2"
	for _, text := range []string{ascendSample, strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(ascendSample)} {
		got := ascendReader.MustOpen(t, []byte(text))
		assert.Equal(t, want, readertest.Outline(t, got))
		assert.Equal(t, 11*units.MiB, got.Summary.PeakRequested)
		assert.EqualValues(t, 70, got.Summary.LastTime-got.Summary.FirstTime)
		assert.Equal(t, 22*units.MiB, got.Recorded.PeakPoolBytes)
		assert.Equal(t, 20*units.MiB, got.Start.PoolBytes)
		assert.Equal(t, []string{"torch-npu:padding=0"}, got.Recorded.Policies)
		assert.Equal(t, 1, *got.Device)
		assert.Equal(t, "ascend-910b", got.Recorded.Profile)
	}
}

func TestBadAscendRows(t *testing.T) {
	for row, want := range map[string]string{
		"a,,1,2,,,,,7,NPU:0":             "row 2: Size(KB) is missing",
		"a,-1,1,2,,,,,7,NPU:0":           "is negative",
		"a,1,2,1,,,,,7,NPU:0":            "is before the allocation",
		"a,1,1.73641E+15,,,,,,7,NPU:0":   "as in a spreadsheet",
		"a,1,1,2,,,,,7,GPU:0":            "is not a device",
		"a,1,soon,2,,,,,7,NPU:0":         "is not a number",
		"a,1,1,2,,,,,7,CPU":              "no block on an NPU",
		"a,1,99999999999999999,,,,,,7,0": "it overflows",
	} {
		_, err := ascendReader.Open([]byte(ascendHeader+row+"\n"), nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestAnAscendProfileOpensByItsFolder(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "ASCEND_PROFILER_OUTPUT"), 0o750))
	require.NoError(t, os.WriteFile(filepath.Join(root, "ASCEND_PROFILER_OUTPUT", "operator_memory.csv"), []byte(ascendSample), 0o600))
	got, err := trace.Open(root, trace.Options{})
	require.NoError(t, err)
	assert.Equal(t, "ascend-csv", got.Format)
}

func FuzzAscendCSV(f *testing.F) {
	f.Add([]byte(ascendSample))
	f.Add([]byte(strings.NewReplacer(",", ";", ".", ",").Replace(ascendSample)))
	// Short numbers let a change of one byte reorder the calls or put a gap in the totals.
	f.Add([]byte(ascendHeader + "a,1024,1,4,6,3,9,3,7,NPU:0\nb,1024,2,4,,4,9,2,8,NPU:0\n,2048,,5,,,,0,7,NPU:0\ncann::c,1,5,5,,1,2,1,,NPU:0\nd,1,5,,,1,9,,7,NPU:1"))
	f.Fuzz(ascendReader.Fuzz)
}

func TestRecordingsFromOtherDevices(t *testing.T) {
	for path, want := range map[string]struct {
		allocations int64
		peak        units.Bytes
	}{
		"cases/tpu.xplane.pb":                              {3, 176 * units.MiB},
		"cases/ascend-operator_memory.csv":                 {3, 6145 * units.KiB},
		"public/other-formats/ascend-operator_memory.csv":  {184, 1187.9814453125 * (1 << 20)},
		"public/other-formats/verl-tpu.xplane.pb.zst":      {144, 770_838_016},
		"public/other-formats/rocm-jax.xplane.pb.zst":      {15, 1_732_169_984},
		"public/other-formats/tf-gpu-worker.xplane.pb.zst": {761, 6_199_666_542},
	} {
		got, err := trace.Open(testenv.Shared(t, path), trace.Options{})
		require.NoError(t, err)
		assert.Equal(t, want.allocations, got.Summary.Allocations, path)
		assert.Equal(t, want.peak, got.Summary.PeakRequested, path)
	}
	_, err := trace.Open(testenv.Shared(t, "public/other-formats/ascend-memory_record.csv"), trace.Options{})
	assert.ErrorContains(t, err, "only totals and no blocks: give the operator_memory.csv")
}

func TestAModelConvertsWithoutLoss(t *testing.T) {
	model, err := trace.Open(testenv.Shared(t, "public/tflite/micro_speech.tflite"), trace.Options{})
	require.NoError(t, err)
	assert.Equal(t, "micro_speech", model.Name)
	for _, name := range []string{"model.parquet", "model.csv"} {
		path := filepath.Join(t.TempDir(), name)
		_, err := trace.Save(model, path)
		require.NoError(t, err)
		saved, err := trace.Open(path, trace.Options{})
		require.NoError(t, err)
		for want := range model.Batches() {
			for got := range saved.Batches() {
				assert.Equal(t, want.IDs, got.IDs, name)
				assert.Equal(t, want.Work, got.Work, name)
			}
		}
	}
}

func TestAUsersOwnColumnWeightBytesStillOpens(t *testing.T) {
	for value, warnings := range map[string]int{"64": 0, "": 0, "4096": 1, "fp16": 1, "-1": 1} {
		path := filepath.Join(t.TempDir(), "own.csv")
		require.NoError(t, os.WriteFile(path, []byte("op,id,size,bytes,weight_bytes\ncompute,,,100,"+value+"\nalloc,a,8,,"+value+"\n"), 0o600))
		got, err := trace.Open(path, trace.Options{})
		require.NoError(t, err, value)
		assert.Equal(t, warnings, strings.Count(strings.Join(got.Warnings, " "), "weight_bytes"), value)
	}
}

func TestAUsersOwnColumnPlaceStillOpens(t *testing.T) {
	got := openText(t, "op,id,size,address,place\nalloc,a,8,512,gpu0\nalloc,b,8,,saved\nfree,a,,,restored\n")
	assert.Equal(t, spelled(t, openText(t, "op,id,size,address\nalloc,a,8,512\nalloc,b,8\nfree,a\n")), spelled(t, got))
	assert.Contains(t, strings.Join(got.Warnings, " "), "Values of place")
}
