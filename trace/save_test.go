package trace_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/model"
)

func traceOfBatch(t require.TestingT, header trace.Header, batch *trace.Batch) *trace.Trace {
	made, err := trace.New(&header, func(yield func(*trace.Batch, error) bool) { yield(batch, nil) })
	require.NoError(t, err)
	return made
}

// fullTrace has every part of a header. The version 1 sample recorded.parquet was saved from it.
func fullTrace(t require.TestingT) *trace.Trace {
	return traceOfBatch(t, trace.Header{
		Device: new(2), Seed: new(int64(7)), Clock: trace.HostClock,
		Start: trace.Start{
			Blocks:    []trace.Block{{Address: 1<<63 + 512, Size: 100, Held: 512, Stream: 5, Pool: 1, Stack: 1}},
			Segments:  []trace.Segment{{Address: 1 << 63, Size: 2 << 20, Stream: 5, Pool: 1, Small: true, Range: 1 << 63}},
			PoolBytes: 2 << 20,
		},
		Recorded: trace.Recorded{
			Policies: []string{"torch:expandable_segments:True"}, Hardware: "NVIDIA H200", Addresses: true, Segments: true,
			Unverifiable: "a reason", PeakPoolBytes: 4 << 20, Capacity: 8 << 20, Limit: 6 << 20, LimitBelow: 7 << 20,
			OOM: &trace.OOM{Size: 1, PoolBytes: 2, DeviceFree: 3},
		},
		Stacks:   [][]trace.Frame{{{File: "train.py", Line: 3, Function: "<module>"}}, {{File: "é.py", Line: 9, Function: "step"}}},
		Warnings: []string{"An assumption."},
	}, &trace.Batch{Events: []trace.Event{
		{Op: trace.Alloc, Time: -5, Size: 9, Address: 1<<63 + 1024, Stream: 5, Slot: 1, Stack: 2},
		{Op: trace.Free, Size: 100, Address: 1<<63 + 512, Stack: 1},
	}})
}

// requireSameTrace compares all but where the traces came from.
func requireSameTrace(t require.TestingT, want, got *trace.Trace) {
	header := got.Header
	header.Name, header.Path, header.Hash, header.Format = want.Name, want.Path, want.Hash, want.Format
	require.Equal(t, want.Header, header)
	require.Equal(t, spelled(t, want), spelled(t, got))
}

func TestParquetKeepsTheWholeHeader(t *testing.T) {
	requireSameTrace(t, fullTrace(t), mustOpen(t, "testdata/v1/recorded.parquet"))
	path := filepath.Join(t.TempDir(), "t.parquet")
	requireSameTrace(t, fullTrace(t), resaved(t, fullTrace(t), path))
	assert.Equal(t, contentOf(t, path), contentOf(t, resaved(t, fullTrace(t), path+".parquet").Path), "the bytes are the same each time")
}

func TestCSVIsWrittenAsItWasRead(t *testing.T) {
	const sample = "testdata/v1/events.csv"
	path := filepath.Join(t.TempDir(), "t.csv")
	warnings, err := trace.Save(mustOpen(t, sample), path)
	require.NoError(t, err)
	assert.Empty(t, warnings)
	assert.Equal(t, strings.ReplaceAll(contentOf(t, sample), "\r", ""), contentOf(t, path))
}

func TestCSVWarnsOfWhatItDrops(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.csv")
	warnings, err := trace.Save(fullTrace(t), path)
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	assert.Regexp(t, "layout.*settings.*limit.*call stacks", warnings[0])
	assert.Equal(t, outline(t, fullTrace(t)), outline(t, mustOpen(t, path)))
}

func TestStepsDoNotBecomeNanosecondsInACSV(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.csv")
	lifetimes := openText(t, "id,lower,upper,size\na,0,5000,4\nb,70,90,8\n")
	_, err := trace.Save(lifetimes, path)
	require.NoError(t, err)
	assert.Equal(t, trace.NoClock, mustOpen(t, path).Clock)
	assert.Equal(t, []string{"alloc a 4", "alloc b 8", "free b", "free a"}, outline(t, mustOpen(t, path)))
}

func TestCSVTellsBlocksOfOneNameApart(t *testing.T) {
	alloc := func(slot trace.Slot) trace.Event { return trace.Event{Op: trace.Alloc, Size: 1, Slot: slot} }
	original := traceOfBatch(t, trace.Header{}, &trace.Batch{
		Events: []trace.Event{alloc(0), alloc(1), alloc(2), alloc(3), {Op: trace.Free, Slot: 3}},
		IDs:    []string{"1", "", "x", " x", ""},
	})
	path := filepath.Join(t.TempDir(), "t.csv")
	warnings, err := trace.Save(original, path)
	require.NoError(t, err)
	assert.Len(t, warnings, 1)
	assert.Equal(t, "op,id,size\nalloc,1,1\nalloc,1#1,1\nalloc,x,1\nalloc,x#3,1\nfree,x#3,\n", contentOf(t, path))
}

func TestSaveRefusals(t *testing.T) {
	opened := openText(t, smallCSV)
	_, err := trace.Save(opened, opened.Path)
	require.ErrorContains(t, err, "it is the input")
	assert.Equal(t, smallCSV, contentOf(t, opened.Path))
	for _, name := range []string{"t.json", "t", "t.csv.xz", "t.parquet.gz"} {
		_, err = trace.Save(opened, filepath.Join(t.TempDir(), name))
		require.ErrorContains(t, err, "must end in")
	}
}

func TestFailedSaveLeavesTheOldFile(t *testing.T) {
	streamed, err := trace.Open(fileWith(t, "in.csv", smallCSV), trace.Options{MemoryBudget: 1})
	require.NoError(t, err)
	require.NoError(t, os.Remove(streamed.Path))
	for _, name := range []string{"out.csv", "out.parquet"} {
		path := fileWith(t, name, "old")
		_, err = trace.Save(streamed, path)
		require.Error(t, err)
		assert.Equal(t, "old", contentOf(t, path))
	}
}

// Save indexes tables by these, so New must not let them through.
func TestNewRefusesWorkThatCannotBeSaved(t *testing.T) {
	for want, batch := range map[string]*trace.Batch{
		"no kind of work 9": {Events: []trace.Event{{Op: trace.Compute, Work: 1}}, Work: []trace.Work{{Kind: 9}}},
		"touches slot 3":    {Events: []trace.Event{{Op: trace.Phase, Work: 1}}, Work: []trace.Work{{Buffers: []trace.Slot{3}}}},
	} {
		_, err := trace.New(&trace.Header{}, func(yield func(*trace.Batch, error) bool) { yield(batch, nil) })
		assert.ErrorContains(t, err, want)
	}
}

// version2Trace has all that version 2 adds. The samples in testdata/v2 were saved from it: never write them again.
func version2Trace(t require.TestingT) *trace.Trace {
	return traceOfBatch(t, trace.Header{Predicted: true, Recorded: trace.Recorded{
		DeviceBytes: 80 << 30, Profile: "mi300x", OOM: &trace.OOM{Time: 7},
		Job: model.Job{
			Variable: "PYTORCH_HIP_ALLOC_CONF", Settings: []model.Setting{{Key: "max_split_size_mb", Value: "64"}},
			Vendor: model.AMD, Windows: true, TensorFlow: true, AtLeast: model.Version{2, 4}, OlderThan: model.Version{2, 11},
		},
	}}, &trace.Batch{
		Events: []trace.Event{
			{Op: trace.Configure, Pool: 1, Work: 1},
			{Op: trace.Alloc, Size: 9, Address: 1024, Pool: 1, Place: model.Saved},
			{Op: trace.Free},
			{Op: trace.Hole, Size: 512, Address: 512, Pool: 1},
			{Op: trace.Alloc, Size: 9, Address: 1024, Pool: 1, Place: model.Restored},
			{Op: trace.Compute, Work: 2},
		},
		Work: []trace.Work{{Name: "max_split_size_mb:64,expandable_segments:False"}, {Name: "conv", Bytes: 100, Weights: 60}},
	})
}

func TestVersion2Samples(t *testing.T) {
	want, dir := version2Trace(t), t.TempDir()
	requireSameTrace(t, want, mustOpen(t, "testdata/v2/events.parquet"))
	requireSameTrace(t, want, resaved(t, want, filepath.Join(dir, "t.parquet")))
	_, err := trace.Save(want, filepath.Join(dir, "t.csv"))
	require.NoError(t, err)
	for _, path := range []string{"testdata/v2/events.csv", filepath.Join(dir, "t.csv")} {
		assert.Equal(t, spelled(t, want), spelled(t, mustOpen(t, path)), path)
	}
}

func TestParquetGetsTheOldestVersionThatHoldsTheTrace(t *testing.T) {
	const header = "op,id,size,address,place,name,bytes,weight_bytes\nalloc,a,8,512\n"
	versionOf := func(original *trace.Trace) string {
		content := contentOf(t, resaved(t, original, filepath.Join(t.TempDir(), "t.parquet")).Path)
		file, err := parquet.OpenFile(strings.NewReader(content), int64(len(content)))
		require.NoError(t, err)
		version, _ := file.Lookup("allocsim.trace.version")
		return version
	}
	assert.Equal(t, "1", versionOf(fullTrace(t)))
	for row, want := range map[string]string{
		"compute,,,,,conv,100":                   "1",
		"compute,,,,,conv,100,60":                "2",
		"alloc,b,8,1024,saved":                   "2",
		"hole,,512,1024":                         "2",
		"configure,,,,,expandable_segments:True": "2",
	} {
		assert.Equal(t, want, versionOf(openText(t, header+row+"\n")), row)
	}
	predicted := traceOfBatch(t, trace.Header{Predicted: true}, &trace.Batch{Events: []trace.Event{{Op: trace.Alloc, Size: 8}}})
	assert.Equal(t, "2", versionOf(predicted))
}
