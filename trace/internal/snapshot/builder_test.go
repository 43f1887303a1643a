package snapshot_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickletest"
	"github.com/allocsim/allocsim/units"
)

type (
	pyDict = pickletest.Dict
	pyList = pickletest.List
)

const (
	mib = 1 << 20
	// Segments in these tests lie at snapA, snapB and snapC.
	snapA, snapB, snapC = 0x10_0000_0000, 0x20_0000_0000, 0x30_0000_0000
)

// with returns the dict with further keys and values.
func with(dict pyDict, pairs ...any) pyDict {
	for i := 0; i < len(pairs); i += 2 {
		dict[pairs[i].(string)] = pairs[i+1]
	}
	return dict
}

func pyEntry(action string, address any, size int, more ...any) pyDict {
	return with(pyDict{"action": action, "addr": address, "size": size, "stream": 0}, more...)
}

func pyOOM(size, deviceFree int) pyDict {
	return pyDict{"action": "oom", "size": size, "device_free": deviceFree, "stream": 0}
}

// pyGrow is a new segment and the block that fills it.
func pyGrow(address, size int, more ...any) pyList {
	return pyList{pyEntry("segment_alloc", address, size, more...), pyEntry("alloc", address, size, more...)}
}

func pyFree(address, size int, more ...any) pyList {
	return pyList{pyEntry("free_requested", address, size, more...), pyEntry("free_completed", address, size, more...)}
}

func pyBlock(address any, size, requested int) pyDict {
	return pyDict{"address": address, "size": size, "requested_size": requested, "state": "active_allocated"}
}

func pySegment(address any, size int, blocks ...any) pyDict {
	class := "large"
	if size == 2*mib {
		class = "small"
	}
	return pyDict{
		"device": 0, "address": address, "total_size": size, "stream": 0, "segment_type": class,
		"segment_pool_id": pickletest.Tuple{0, 0}, "blocks": blocks,
	}
}

func pyFull(address, size int) pyDict { return pySegment(address, size, pyBlock(address, size, size)) }

func pyStack(functions ...string) pyList {
	var frames pyList
	for i, name := range functions {
		frames = append(frames, pyDict{"filename": "train.py", "line": i + 1, "name": name})
	}
	return frames
}

// pySnapshot is a snapshot of one device with default settings. An item of history is an entry or a list of them.
func pySnapshot(segments pyList, history ...any) pyDict {
	entries := pyList{}
	for _, item := range history {
		if list, ok := item.(pyList); ok {
			entries = append(entries, list...)
		} else {
			entries = append(entries, item)
		}
	}
	return pyDict{"segments": segments, "device_traces": pyList{entries}, "allocator_settings": pyDict{"max_split_size": -1}}
}

func tryPickle(t *testing.T, value any, opts trace.Options) (*trace.Trace, error) {
	path := filepath.Join(t.TempDir(), "run.pickle")
	require.NoError(t, os.WriteFile(path, pickletest.Encode(value, 4), 0o600))
	return trace.Open(path, opts)
}

func openPickle(t *testing.T, value any) *trace.Trace {
	t.Helper()
	opened, err := tryPickle(t, value, trace.Options{})
	require.NoError(t, err)
	return opened
}

func snapshotEvents(t *testing.T, opened *trace.Trace) (events []trace.Event) {
	for batch, err := range opened.Batches() {
		require.NoError(t, err)
		events = append(events, batch.Events...)
	}
	return events
}

// story lists what the program did, without the evidence.
func story(t *testing.T, opened *trace.Trace) string {
	var steps []string
	for _, e := range snapshotEvents(t, opened) {
		step := e.Op.String()
		if e.Failed {
			step = "oom"
		}
		if e.Pool != 0 {
			step += fmt.Sprintf("@%d", e.Pool)
		}
		if e.Op < trace.SegmentAlloc {
			steps = append(steps, step)
		}
	}
	return strings.Join(steps, " ")
}

func warningsOf(opened *trace.Trace) string { return strings.Join(opened.Warnings, "\n") }

func inMiB(n int) units.Bytes { return units.Bytes(n) * units.MiB }
