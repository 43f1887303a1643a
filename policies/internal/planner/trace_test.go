package planner

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func buffersOf(t *testing.T, header trace.Header, batch trace.Batch, alignment units.Bytes) []Buffer {
	t.Helper()
	tr, err := trace.New(&header, func(yield func(*trace.Batch, error) bool) { yield(&batch, nil) })
	require.NoError(t, err)
	buffers, err := FromTrace(tr, alignment)
	require.NoError(t, err)
	assert.Equal(t, tr.Summary.PeakDemand, solve(t, buffers, Options{}).LowerBound)
	return buffers
}

func TestLifetimesFollowEventOrder(t *testing.T) {
	header := trace.Header{Start: trace.Start{Blocks: []trace.Block{{ID: "old", Size: 1}, {Size: 2, Pending: true}}}}
	events := []trace.Event{
		{Op: trace.Alloc, Slot: 2, Size: 3, Alignment: 6},
		{Op: trace.FreeRequest, Slot: 2},
		{Op: trace.FreeComplete, Slot: 1},
		{Op: trace.Reserve, Slot: 1, Size: 4},
		{Op: trace.EmptyCache},
		{Op: trace.Alloc, Slot: 3, Size: 50, Failed: true},
		{Op: trace.FreeComplete, Slot: 2},
		{Op: trace.Claim, Slot: 1},
		{Op: trace.Reserve, Slot: 2, Size: 6},
		{Op: trace.Release, Slot: 2},
		{Op: trace.Free, Slot: 1},
	}
	assert.Equal(t, []Buffer{
		{ID: "old", Lower: 0, Upper: 9, Size: 1, Alignment: 4},
		{ID: "1", Lower: 0, Upper: 2, Size: 2, Alignment: 4},
		{ID: "2", Lower: 1, Upper: 5, Size: 3, Alignment: 12},
		{ID: "3", Lower: 3, Upper: 8, Size: 4, Alignment: 4},
		{ID: "4", Lower: 4, Upper: 5, Size: 50, Alignment: 4},
		{ID: "5", Lower: 6, Upper: 7, Size: 6, Alignment: 4},
	}, buffersOf(t, header, trace.Batch{Events: events}, 4))
}

func TestTicksAreKeptWhereTheyOrderTheEvents(t *testing.T) {
	header := trace.Header{Clock: trace.TickClock}
	first := trace.Event{Time: 10, Op: trace.Alloc, Size: 1}
	ends, begins := trace.Event{Time: 20, Op: trace.Free}, trace.Event{Time: 20, Op: trace.Alloc, Slot: 1, Size: 2}
	last := trace.Event{Time: 35, Op: trace.Free, Slot: 1}
	assert.Equal(t, []Buffer{
		{ID: "0", Lower: 10, Upper: 20, Size: 1, Alignment: 1}, {ID: "1", Lower: 20, Upper: 35, Size: 2, Alignment: 1},
	}, buffersOf(t, header, trace.Batch{Events: []trace.Event{first, ends, begins, last}}, 0))
	assert.Equal(t, []Buffer{
		{ID: "0", Lower: 0, Upper: 2, Size: 1, Alignment: 1}, {ID: "1", Lower: 1, Upper: 3, Size: 2, Alignment: 1},
	}, buffersOf(t, header, trace.Batch{Events: []trace.Event{first, begins, ends, last}}, 0))
}

func TestRepeatedIDsBecomeUnique(t *testing.T) {
	var batch trace.Batch
	for _, id := range []string{"x", "x", "x#2", "", "3", "x", "x#2"} {
		batch.Events = append(batch.Events, trace.Event{Op: trace.Alloc, Size: 1}, trace.Event{Op: trace.Free})
		batch.IDs = append(batch.IDs, id, "")
	}
	var ids []string
	for _, b := range buffersOf(t, trace.Header{}, batch, 0) {
		ids = append(ids, b.ID)
	}
	assert.Equal(t, []string{"x", "x#3", "x#2", "3", "3#2", "x#4", "x#2#2"}, ids)
}

// The reader leaves out an id that is the number of its request, so both must count alike.
func TestNumberedIDsAreKeptAfterOlderBlocks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.csv")
	require.NoError(t, os.WriteFile(path, []byte("op,id,size\nlive,w,8\nalloc,0,16\nalloc,1,32\n"), 0o600))
	opened, err := trace.Open(path, trace.Options{})
	require.NoError(t, err)
	buffers, err := FromTrace(opened, 1)
	require.NoError(t, err)
	sizes := map[string]units.Bytes{}
	for _, b := range buffers {
		sizes[b.ID] = b.Size
	}
	assert.Equal(t, map[string]units.Bytes{"w": 8, "0": 16, "1": 32}, sizes)
}
