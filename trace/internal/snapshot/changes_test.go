package snapshot_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickletest"
	"github.com/allocsim/allocsim/trace/model"
)

// settingsOf lists the allocator that a trace starts with, and then its changes.
func settingsOf(opened *trace.Trace) []string {
	settings := []string{opened.Recorded.Policies[0]}
	for batch := range opened.Batches() {
		for _, work := range batch.Work {
			settings = append(settings, work.Name)
		}
	}
	return settings
}

func TestExpandableSegmentsSwitchedOffAndOnAgain(t *testing.T) {
	mapped := func(address int) pyList {
		return pyList{pyEntry("segment_map", address, 20*mib), pyEntry("alloc", address, 20*mib)}
	}
	final := pyList{with(pySegment(snapA, 40*mib, pyBlock(snapA, 20*mib, 20*mib), pyBlock(snapA+20*mib, 20*mib, 20*mib)), "is_expandable", true), pyFull(snapB, 20*mib)}
	file := pySnapshot(final, mapped(snapA), pyGrow(snapB, 20*mib), mapped(snapA+20*mib))
	opened := openPickle(t, with(file, "allocator_settings", pyDict{"expandable_segments": true}))
	assert.Equal(t, "alloc configure alloc configure alloc", story(t, opened))
	assert.Equal(t, []string{"torch:expandable_segments:True", "expandable_segments:False", "expandable_segments:True"}, settingsOf(opened))
}

func TestSettingsThatEarlierBlocksContradict(t *testing.T) {
	final := pyList{pySegment(snapA, 100*mib, pyBlock(snapA, 33*mib, 33*mib), pyBlock(snapA+33*mib, 32*mib, 32*mib))}
	file := pySnapshot(final, pyGrow(snapA, 100*mib), pyFree(snapA, 100*mib), pyEntry("alloc", snapA, 33*mib), pyEntry("alloc", snapA+33*mib, 32*mib))
	divisions := pyDict{}
	for slot := range 16 {
		divisions[fmt.Sprint(1<<slot)] = 4
	}
	for change, stored := range map[string]pyDict{
		"max_split_size_mb:80":       {"max_split_size": 80 * mib},
		"roundup_power2_divisions:4": {"roundup_power2_divisions": divisions},
	} {
		opened := openPickle(t, with(file, "allocator_settings", stored))
		assert.Equal(t, "alloc free alloc configure alloc", story(t, opened), change)
		assert.Equal(t, []string{"torch", change}, settingsOf(opened))
	}
}

func TestFailureBesideAnIdleCacheWasInAPrivatePool(t *testing.T) {
	idle := pySnapshot(pyList{pySegment(snapA, 20*mib)}, pyGrow(snapA, 20*mib), pyFree(snapA, 20*mib), pyOOM(40*mib, 0))
	assert.Equal(t, "alloc free oom@1", story(t, openPickle(t, idle)))
	inUse := pySnapshot(pyList{pyFull(snapA, 20*mib)}, pyGrow(snapA, 20*mib), pyOOM(40*mib, 0))
	assert.Equal(t, "alloc oom", story(t, openPickle(t, inUse)))
}

func TestTilesAreARestoreOnlyIfBestFitCannotExplainThem(t *testing.T) {
	private := func(segment pyDict) pyDict { return with(segment, "segment_pool_id", pickletest.Tuple{0, 1}) }
	// Two segments are used and filled again, the first for a moment. Best fit would then reuse it if it could.
	refilled := func(second int) *trace.Trace {
		final := pyList{private(pySegment(snapB, 20*mib)), private(pyFull(snapA, second))}
		return openPickle(t, pySnapshot(final, pyGrow(snapB, 20*mib), pyGrow(snapA, second), pyFree(snapB, 20*mib), pyFree(snapA, second),
			pyEntry("alloc", snapB, 20*mib), pyFree(snapB, 20*mib), pyEntry("alloc", snapA, second)))
	}
	assert.Equal(t, "alloc@1 alloc@1 free free alloc@1 free alloc@1", story(t, refilled(40*mib)))

	events := snapshotEvents(t, refilled(20*mib))
	assert.Equal(t, model.Saved, events[3].Place)
	assert.Equal(t, []trace.Event{
		{Op: trace.Hole, Address: snapB, Size: inMiB(20), Pool: 1},
		{Op: trace.Alloc, Address: snapA, Size: inMiB(20), Pool: 1, Slot: events[7].Slot, Place: model.Restored},
	}, events[6:])
}
