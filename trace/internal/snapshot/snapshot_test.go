package snapshot_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/internal/snapshot"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickletest"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

func plainSnapshot() pyDict {
	file := pySnapshot(pyList{pySegment(snapA, 2*mib, pyBlock(snapA+1024, 512, 7))},
		pyEntry("segment_alloc", snapA, 2*mib, "time_us", 1000),
		pyEntry("alloc", snapA, 1000, "time_us", 1002, "frames", pyStack("forward", "main")),
		pyEntry("alloc", snapA+1024, 7, "time_us", 1010, "frames", pyStack("forward", "main")),
		pyEntry("snapshot", 0, 1536, "time_us", 1011),
		pyFree(snapA, 1000, "time_us", 1020))
	mark := func(stage, name string, at int) pyDict {
		return pyDict{"stage": stage, "name": name, "device": 0, "time_us": at}
	}
	return with(file, "external_annotations",
		pyList{mark("START", "step", 1005), mark("START", "inner", 1006), mark("END", "inner", 1007), mark("END", "step", 1015)})
}

func TestOfACompleteHistory(t *testing.T) {
	opened := openPickle(t, plainSnapshot())
	assert.Equal(t, []trace.Event{
		{Op: trace.SegmentAlloc, Address: snapA, Size: inMiB(2)},
		{Op: trace.Alloc, Time: 2000, Address: snapA, Size: 1000, Stack: 1},
		{Op: trace.Phase, Time: 5000, Work: 1},
		{Op: trace.Alloc, Time: 10000, Address: snapA + 1024, Size: 7, Slot: 1, Stack: 1},
		{Op: trace.Phase, Time: 15000},
		{Op: trace.Free, Time: 20000},
	}, snapshotEvents(t, opened))
	assert.Equal(t, [][]trace.Frame{{{File: "train.py", Line: 1, Function: "forward"}, {File: "train.py", Line: 2, Function: "main"}}}, opened.Stacks)
	assert.Equal(t, trace.Recorded{
		Policies: []string{"torch", "torch:tie_break=age"}, Addresses: true, Segments: true, PeakPoolBytes: inMiB(2),
		Job: model.Job{AtLeast: model.Version{2, 4}},
	}, opened.Recorded)
	assert.Equal(t, "pytorch-snapshot", opened.Format)
	assert.False(t, opened.Start.MidRun())
	assert.Empty(t, opened.Warnings)
}

func TestAddressesUseAll64Bits(t *testing.T) {
	const high = uint64(0xff00_0000_0000_0000)
	opened := openPickle(t, pySnapshot(pyList{pySegment(high, 2*mib, pyBlock(high, 512, 8))},
		pyEntry("segment_alloc", high, 2*mib), pyEntry("alloc", -1<<56, 8, "stream", uint64(math.MaxUint64))))
	assert.Equal(t, trace.Event{Op: trace.Alloc, Address: units.Address(high), Size: 8, Stream: math.MaxUint64}, snapshotEvents(t, opened)[1])
	assert.Empty(t, opened.Warnings)
}

func TestOldLayouts(t *testing.T) {
	segment := pyDict{"device": 0, "address": snapA, "total_size": 2 * mib, "stream": 0, "segment_type": "small", "blocks": pyList{
		pyDict{"size": 1024, "state": "inactive", "history": pyList{pyDict{"addr": snapA, "real_size": 1000}}},
		pyDict{"size": 512, "state": "active_allocated", "history": pyList{pyDict{"addr": snapA + 1024, "real_size": 8, "frames": pyStack("f")}}},
		pyDict{"size": 2*mib - 1536, "state": "active_pending_free"},
	}}
	for _, file := range []any{pyList{segment}, pyDict{"segments": pyList{segment}, "device_traces": pyList{pyList{}}}} {
		opened := openPickle(t, file)
		assert.Equal(t, []trace.Block{
			{Address: snapA + 1024, Size: 8, Held: 512, Stack: 1},
			{Address: snapA + 1536, Size: 2*mib - 1536, Held: 2*mib - 1536, Pending: true},
		}, opened.Start.Blocks)
		assert.Zero(t, opened.Summary.Allocations)
		assert.Equal(t, trace.NoClock, opened.Clock)
		assert.Contains(t, warningsOf(opened), "stores no allocator settings")
	}
}

func TestStartIsRebuilt(t *testing.T) {
	// Three blocks of 4 MiB are gone by the end. The first had slack up to a later neighbour, the
	// second had none, and the last had slack up to the segment's end.
	const neighbour, second, last = snapA + 4*mib + 4096, snapA + 8*mib, snapA + 16*mib - 512
	opened := openPickle(t, pySnapshot(pyList{pySegment(snapA, 20*mib, pyBlock(neighbour, 2*mib, 2*mib))},
		pyEntry("free_completed", second, 4*mib), pyEntry("alloc", neighbour, 2*mib),
		pyFree(snapA, 4*mib), pyFree(last, 4*mib), pyEntry("segment_free", snapB, 2*mib, "stream", 7)))
	assert.Equal(t, trace.Start{
		Blocks: []trace.Block{
			{Address: snapA, Size: inMiB(4), Held: inMiB(4) + 4096},
			{Address: second, Size: inMiB(4), Held: inMiB(4), Pending: true},
			{Address: last, Size: inMiB(4), Held: inMiB(4) + 512},
		},
		Segments:  []trace.Segment{{Address: snapA, Size: inMiB(20)}, {Address: snapB, Size: inMiB(2), Stream: 7, Small: true}},
		PoolBytes: inMiB(22),
	}, opened.Start)
	assert.Equal(t, "free_complete alloc free free empty_cache", story(t, opened))
	assert.Contains(t, warningsOf(opened), "starts mid-run")
}

func TestFindsTheBaseOfARange(t *testing.T) {
	const page = 20 * mib
	run := func(address int) pyDict { return with(pyFull(address, page), "is_expandable", true) }
	opened := openPickle(t, pySnapshot(pyList{run(snapA), run(snapA + 2*page), run(snapA + 5*page)},
		pyEntry("segment_map", snapA, page), pyEntry("alloc", snapA, page)))
	assert.Equal(t, []trace.Segment{{Address: snapA + 2*page, Size: page, Range: snapA}, {Address: snapA + 5*page, Size: page, Range: snapA}}, opened.Start.Segments)
	assert.Equal(t, "torch:expandable_segments:True", opened.Recorded.Policies[0])
	assert.EqualValues(t, page, snapshotEvents(t, opened)[0].Alignment)
}

func TestSettings(t *testing.T) {
	opened := openPickle(t, with(plainSnapshot(), "allocator_settings", pyDict{
		"PYTORCH_HIP_ALLOC_CONF": "large_segment_size_mb: 32,max_non_split_rounding_mb:64,per_process_memory_fraction:0.5",
		"max_split_size":         128 * mib, "garbage_collection_threshold": 0.6, "roundup_power2_divisions": pyDict{"1": 4, "2": 4, "4": 1},
	}))
	assert.Equal(t, "torch:max_split_size_mb:128,max_non_split_rounding_mb:64,roundup_power2_divisions:[2:4,>:1],"+
		"garbage_collection_threshold:0.6,large_segment_size_mb:32", opened.Recorded.Policies[0])
	assert.Contains(t, warningsOf(opened), "per_process_memory_fraction:0.5")
}

func TestOfAscend(t *testing.T) {
	file := pySnapshot(pyList{pySegment(snapA, 2*mib, pyBlock(snapA, 1024, 512)), pyFull(snapB, 20*mib)},
		pyEntry("workspace_snapshot", snapB, 20*mib), pyGrow(snapB, 20*mib),
		pyEntry("segment_alloc", snapA, 2*mib), pyEntry("alloc", snapA, 512))
	delete(file, "allocator_settings")
	opened := openPickle(t, file)
	assert.Equal(t, "torch-npu", opened.Recorded.Policies[0])
	assert.Equal(t, inMiB(2), opened.Recorded.PeakPoolBytes)
	assert.Equal(t, "alloc", story(t, opened))
	assert.Contains(t, warningsOf(opened), "workspace")
}

func TestChoosesItsDevice(t *testing.T) {
	busy, failing := append(pyGrow(snapA, 20*mib), pyGrow(snapB, 20*mib)...), pyList{pyOOM(mib, 0)}
	file := pyDict{"segments": pyList{}, "device_traces": pyList{pyGrow(snapA, 20*mib), pyList{}, busy}}
	opened := openPickle(t, file)
	assert.Contains(t, warningsOf(opened), "devices 0, 2. This is device 2, the busiest")

	file["device_traces"] = pyList{busy, pyList{}, failing}
	assert.Contains(t, warningsOf(openPickle(t, file)), "device 2, which ran out of memory")
	opened, err := tryPickle(t, file, trace.Options{Device: new(0)})
	require.NoError(t, err)
	assert.EqualValues(t, 2, opened.Summary.Allocations)
	_, err = tryPickle(t, file, trace.Options{Device: new(1)})
	assert.ErrorContains(t, err, "nothing for device 1, only for device 0, 2")
}

func TestOdditiesAreWarnings(t *testing.T) {
	const size = 20 * mib
	final := pyList{pySegment(snapA, size)}
	for want, history := range map[string]pyList{
		"no free_requested":     {pyEntry("free_completed", snapA, size)},
		"no free_completed":     {pyEntry("free_requested", snapA, size)},
		`unknown action "swap"`: append(pyFree(snapA, size), pyDict{"action": "swap"}),
		"zero bytes":            append(pyFree(snapA, size), pyEntry("alloc", 0, 0)),
		"clock jumps":           pyFree(snapA, size, "time_us", 5),
	} {
		opened := openPickle(t, pySnapshot(final, pyGrow(snapA, size, "time_us", 1_000_000), history))
		assert.Equal(t, "alloc free", story(t, opened), want)
		assert.Contains(t, warningsOf(opened), want)
	}
}

func TestWhoseLayoutDoesNotAddUp(t *testing.T) {
	opened := openPickle(t, pySnapshot(pyList{pyFull(snapA, 20*mib)}, pyEntry("segment_free", snapA, 20*mib)))
	assert.Contains(t, opened.Recorded.Unverifiable, "entry 0 releases memory")
	assert.Len(t, opened.Start.Blocks, 1)
	assert.Empty(t, opened.Start.Segments)

	opened = openPickle(t, pySnapshot(pyList{pyFull(snapA, 20*mib)}, pyEntry("alloc", snapB, 8), pyFree(snapC, 8)))
	assert.False(t, opened.Start.MidRun())
	assert.Equal(t, "alloc", story(t, opened))
}

func badSnapshots() map[string]any {
	const size = 20 * mib
	return map[string]any{
		"it holds a list, and no segments":                              pyList{1, 2, 3},
		`"segments" is missing`:                                         pyDict{"weights": 1},
		"device_traces[0] is an integer":                                pyDict{"segments": pyList{}, "device_traces": pyList{1}},
		`device_traces[0][1] is a dict without an "action"`:             pySnapshot(nil, pyEntry("alloc", 1, 1), pyDict{}),
		`entry 0 ("alloc"), which ends before here: "size" is negative`: pySnapshot(nil, pyEntry("alloc", snapA, -1)),
		`"size" is above 1 EiB`:                                         pySnapshot(nil, pyEntry("alloc", snapA, math.MaxInt64)),
		`"addr" is a string`:                                            pySnapshot(nil, pyEntry("alloc", "0x10", 1)),
		"device_traces[0][2]: a block is allocated at":                  pySnapshot(nil, pyGrow(snapA, size), pyEntry("alloc", snapA, 8)),
		"device_traces[0][4]: the block at 0x1000000000 is freed twice": pySnapshot(nil, pyGrow(snapA, size), pyFree(snapA, size), pyFree(snapA, size)),
		`segments[0]: blocks[0]: its state "lost" is unknown`:           pySnapshot(pyList{pySegment(snapA, size, with(pyBlock(snapA, 1, 1), "state", "lost"))}),
		`segments[0]: "device" is not`:                                  pySnapshot(pyList{with(pySegment(snapA, size), "device", -1)}),
	}
}

func TestRefusals(t *testing.T) {
	for want, file := range badSnapshots() {
		_, err := tryPickle(t, file, trace.Options{})
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "run.pickle: ")
	}
	for flag, limits := range map[string]trace.Limits{"Limits.Nesting": {Nesting: 2}, "Limits.PickleMemo": {PickleMemo: 50}} {
		_, err := tryPickle(t, plainSnapshot(), trace.Options{Limits: limits})
		assert.ErrorContains(t, err, flag)
	}
	bomb := []byte("\x80\x04N\x94")
	for i := range byte(60) {
		bomb = append(bomb, 'h', i, 0x86, 0x94)
	}
	_, _, err := snapshot.Read(infile.FromBytes("bomb", append(bomb, '.'), infile.Limits{}), nil)
	assert.ErrorContains(t, err, "Limits.Expansion")
}

// assertSound checks that whatever the reader accepts is a valid trace.
func assertSound(t *testing.T, data []byte) {
	in := infile.FromBytes("fuzz", data, infile.Limits{})
	if header, source, err := snapshot.Read(in, nil); err == nil {
		if _, err = trace.New(header, source); err != nil {
			require.ErrorContains(t, err, "is live at once")
		}
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add(pickletest.Encode(plainSnapshot(), 2))
	for _, file := range badSnapshots() {
		f.Add(pickletest.Encode(file, 5))
	}
	f.Fuzz(assertSound)
}

// FuzzSnapshotHistory reaches the passes over the history, which random pickles seldom do. Two bytes make an entry.
func FuzzSnapshotHistory(f *testing.F) {
	f.Add([]byte("\x03\x10\x00\x10\x01\x10\x02\x10\x04\x10\x03\x21\x00\x21\x07\x30"), uint8(0))
	f.Add([]byte("\x05\x10\x00\x10\x15\x14\x10\x14\x01\x10\x07\x10\x02\x10\x06\x10"), uint8(7))
	actions := []string{"alloc", "free_requested", "free_completed", "segment_alloc", "segment_free", "segment_map", "segment_unmap", "oom"}
	f.Fuzz(func(t *testing.T, script []byte, variant uint8) {
		var history, final pyList
		held := map[int]pyDict{}
		for i := 0; i+1 < len(script); i += 2 {
			action, stream := actions[script[i]&7], int(script[i]>>4&1)
			address, size := snapA+int(script[i+1]&15)*20*mib, []int{2, 20, 40, 1}[script[i+1]>>4&3]*mib
			history = append(history, pyEntry(action, address, size, "stream", stream, "device_free", int(script[i]>>6)<<26, "time_us", 1+20*i))
			switch action {
			case "segment_alloc", "segment_map":
				held[address] = with(pySegment(address, size), "stream", stream, "is_expandable", action == "segment_map",
					"segment_pool_id", pickletest.Tuple{0, int(script[i] >> 5 & 1)})
			case "segment_free", "segment_unmap":
				delete(held, address)
			}
		}
		for slot := range 16 {
			if segment, ok := held[snapA+slot*20*mib]; ok {
				final = append(final, segment)
			}
		}
		settings := pyDict{"max_split_size": int(variant&1) * 40 * mib, "garbage_collection_threshold": float64(variant&2) / 4}
		assertSound(t, pickletest.Encode(with(pySnapshot(final, history), "allocator_settings", settings), 4))
	})
}

func TestThatBeginsInsideARequest(t *testing.T) {
	const oversize = 128 * mib
	open := func(final pyList, history ...any) *trace.Trace {
		return openPickle(t, with(pySnapshot(final, history...), "allocator_settings", pyDict{"max_split_size": oversize}))
	}
	begun := func(request int) *trace.Trace {
		return open(pyList{pySegment(snapA, oversize, pyBlock(snapA, oversize, request))}, pyEntry("alloc", snapA, request))
	}
	grown := begun(oversize - mib)
	assert.False(t, grown.Start.MidRun(), "the cache would not have given this request an oversize segment")
	assert.Equal(t, trace.Event{Op: trace.SegmentAlloc, Address: snapA, Size: oversize}, snapshotEvents(t, grown)[0])
	assert.EqualValues(t, oversize, begun(oversize).Start.PoolBytes, "this one it would")

	// The request needs more than the one release that is left, yet the idle segment was spared.
	pressed := open(pyList{pySegment(snapB, 20*mib), pyFull(snapC, 2*oversize)},
		pyEntry("segment_free", snapA, oversize), pyGrow(snapC, 2*oversize))
	assert.Equal(t, trace.Start{Segments: []trace.Segment{{Address: snapB, Size: inMiB(20)}}, PoolBytes: inMiB(20)}, pressed.Start)
	assert.Equal(t, trace.SegmentAlloc, snapshotEvents(t, pressed)[0].Op)
}

func TestSaysWhatALateStartHides(t *testing.T) {
	const size = 20 * mib
	late := func() pyDict { return pySnapshot(pyList{pyFull(snapA, size)}, pyEntry("alloc", snapA, size)) }
	assert.Len(t, openPickle(t, late()).Warnings, 1)

	collecting := with(late(), "allocator_settings", pyDict{"garbage_collection_threshold": 0.5})
	assert.Contains(t, warningsOf(openPickle(t, collecting)), "how long those segments had been idle")

	early := with(late(), "segments", pyList{pySegment(snapA, size, pyDict{"size": size, "state": "active_allocated"})})
	assert.Contains(t, warningsOf(openPickle(t, early)), "does not record the frees of blocks older than the recording")
}

func TestOfAscendIsKnownByItsFrees(t *testing.T) {
	recorded := func(stride int) []string {
		file := pySnapshot(pyList{pySegment(snapA, 2*mib)}, pyFree(snapA+stride, 512), pyFree(snapA, 512))
		delete(file, "allocator_settings")
		return openPickle(t, file).Recorded.Policies
	}
	assert.Equal(t, []string{"torch-npu", "torch-npu:tie_break=age", "torch"}, recorded(1024))
	assert.Equal(t, []string{"torch", "torch:tie_break=age", "torch-npu:padding=0"}, recorded(512))
}

func TestIgnoresOptionalNumbersOfAnotherType(t *testing.T) {
	file := pySnapshot(nil, pyGrow(snapA, 20*mib, "time_us", "noon"))
	opened := openPickle(t, with(file, "allocator_settings", pyDict{
		"garbage_collection_threshold": 0.0, "max_split_size": uint64(math.MaxUint64), "roundup_power2_divisions": pyDict{"1": "off"},
	}))
	assert.Equal(t, "torch", opened.Recorded.Policies[0])
	assert.Equal(t, trace.NoClock, opened.Clock)
}

func TestKeepsRangesOfNamedPoolsApart(t *testing.T) {
	const page, other = 20 * mib, snapA + 400*mib
	opened := openPickle(t, pySnapshot(nil,
		pyEntry("segment_unmap", snapA, page, "pool_id", pickletest.Tuple{0, 0}), pyEntry("segment_unmap", other, page, "pool_id", pickletest.Tuple{0, 1})))
	assert.Equal(t, []trace.Segment{{Address: snapA, Size: page, Range: snapA}, {Address: other, Size: page, Range: other, Pool: 1}}, opened.Start.Segments)
}
