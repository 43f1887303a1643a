package snapshot_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickletest"
	"github.com/allocsim/allocsim/units"
)

// released is a segment at snapA that is made, used and released.
func released(size int, more ...any) pyList {
	return append(append(pyGrow(snapA, size, more...), pyFree(snapA, size, more...)...), pyEntry("segment_free", snapA, size, more...))
}

func TestTellsEmptyCacheFromPressure(t *testing.T) {
	const small, large = 100 * mib, 200 * mib
	stack := func(name string) []any { return []any{"frames", pyStack(name, "main")} }
	used := append(pyGrow(snapA, small, stack("first")...), pyFree(snapA, small)...)
	for name, c := range map[string]struct {
		history pyList
		want    string
	}{
		"nothing follows":                                {pyList{released(small)}, "alloc free empty_cache"},
		"the segment would have done":                    {pyList{released(large), pyGrow(snapB, small)}, "alloc free empty_cache alloc"},
		"more than ever was needed":                      {pyList{released(small), pyGrow(snapB, large)}, "alloc free alloc"},
		"more was given later":                           {pyList{released(small), pyGrow(snapB, large), pyGrow(snapC, large)}, "alloc free empty_cache alloc alloc"},
		"one sure empty_cache decides the ambiguous one": {pyList{released(small), released(small), pyGrow(snapB, large)}, "alloc free empty_cache alloc free empty_cache alloc"},
		"unless a failure shows pressure": {
			pyList{released(small), released(small), pyGrow(snapB, large), pyOOM(large, 0)}, "alloc free empty_cache alloc free alloc oom",
		},
		"only a small segment was needed": {pyList{released(small), pyEntry("segment_alloc", snapB, 2*mib), pyEntry("alloc", snapB, 8)}, "alloc free empty_cache alloc"},
		"the stack is another's": {
			pyList{used, pyEntry("segment_free", snapA, small, stack("first")...), pyGrow(snapB, large, stack("second")...)}, "alloc free empty_cache alloc",
		},
		"the stack is the request's": {
			pyList{used, pyEntry("segment_free", snapA, small, stack("second")...), pyGrow(snapB, large, stack("second")...), pyGrow(snapC, large)},
			"alloc free alloc alloc",
		},
		"the room beside a free that was waited for would have done": {
			pyList{
				pyEntry("segment_alloc", snapA, 2*large), pyEntry("alloc", snapA, small), pyEntry("free_requested", snapA, small), pyGrow(snapC, 2*large),
				pyEntry("free_completed", snapA, small), pyEntry("segment_free", snapA, 2*large), pyGrow(snapB, large),
			},
			"alloc free_request alloc free_complete empty_cache alloc",
		},
		"a free that the retry waited for": {
			pyList{
				pyGrow(snapA, large), pyEntry("free_requested", snapA, large), pyGrow(snapC, small),
				pyEntry("free_completed", snapA, large), pyEntry("segment_free", snapA, large), pyGrow(snapB, large),
			},
			"alloc free_request alloc alloc free_complete",
		},
	} {
		assert.Equal(t, c.want, story(t, openPickle(t, pySnapshot(nil, c.history...))), name)
	}
}

func TestFailureShowsCapacityOrLimit(t *testing.T) {
	const held, wanted = 100 * mib, 50 * mib
	failed := func(deviceFree int) *trace.Trace {
		return openPickle(t, pySnapshot(pyList{pyFull(snapA, held)}, pyGrow(snapA, held), pyOOM(wanted, deviceFree)))
	}
	recorded := func(deviceFree int) trace.Recorded { return failed(deviceFree).Recorded }
	assert.Contains(t, warningsOf(failed(30*mib)), "130 MiB, which is taken for the capacity")
	full := recorded(30 * mib)
	assert.Equal(t, &trace.OOM{Size: wanted, PoolBytes: held, DeviceFree: inMiB(30)}, full.OOM)
	assert.Equal(t, inMiB(130), full.Capacity)
	assert.Zero(t, full.Limit)

	assert.Equal(t, inMiB(150)-1, recorded(wanted+mib).Capacity, "a driver refuses a little before it is empty")

	capped := recorded(1000 * mib)
	assert.Zero(t, capped.Capacity)
	assert.Equal(t, inMiB(100), capped.Limit)
	assert.Equal(t, inMiB(150), capped.LimitBelow)
}

func TestPools(t *testing.T) {
	const size = 20 * mib
	private := with(pyFull(snapA, size), "segment_pool_id", pyList{0, 5})
	opened := openPickle(t, pySnapshot(pyList{private}, released(size), pyGrow(snapA, size)))
	assert.Equal(t, "alloc free empty_cache alloc@1", story(t, opened), "the address was released in between")

	opened = openPickle(t, pySnapshot(nil, released(size, "pool_id", pickletest.Tuple{3, 0})))
	assert.Equal(t, "alloc@1 free empty_cache@1", story(t, opened), "newer entries name their pool")

	// The first segment is idle and fits, yet the second request makes another.
	graphs := func(stream int) string {
		side := []any{"stream", stream}
		return story(t, openPickle(t, pySnapshot(nil,
			pyGrow(snapA, size, side...), pyFree(snapA, size, side...), pyGrow(snapB, size, side...), pyFree(snapB, size, side...),
			pyEntry("segment_free", snapA, size, side...), pyEntry("segment_free", snapB, size, side...))))
	}
	assert.Equal(t, "alloc@1 free alloc@2 free empty_cache@1 empty_cache@2", graphs(9))
	assert.Equal(t, "alloc free alloc free empty_cache", graphs(0), "no graph is captured on the default stream")
}

func TestFindsSlackFromAFreeBlockThatWasPassedOver(t *testing.T) {
	const segment, initial, hole = 20 * mib, 17 * mib, 3 * mib
	held := func(request int) units.Bytes {
		final := pyList{pySegment(snapA, segment), pySegment(snapB, segment, pyBlock(snapB, request, request))}
		return openPickle(t, pySnapshot(final, pyEntry("alloc", snapB, request), pyFree(snapA, initial))).Start.Blocks[0].Held
	}
	assert.EqualValues(t, initial+1024+512, held(hole-1024))
	assert.EqualValues(t, initial, held(hole+512), "the hole was too small anyway")
	assert.EqualValues(t, initial, held(hole-mib), "so large a remainder would have been split off")
}
