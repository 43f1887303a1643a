package trace

import "github.com/allocsim/allocsim/units"

// snapshotAction says what an entry records.
type snapshotAction uint8

// The actions, in the order of snapshotWords.
const (
	actionAlloc snapshotAction = iota
	actionFreeRequested
	actionFreeCompleted
	actionSegmentAlloc
	actionSegmentFree
	actionSegmentMap
	actionSegmentUnmap
	actionOOM
	actionWorkspace
	actionSnapshot
	actionAnnotate
	// actionFree is a request that completed at once, and actionNone an entry that makes no event.
	actionFree
	actionNone
)

// The keys of entries and frames, as positions in snapshotWords.
const (
	wordAction = int(actionAnnotate) + 1 + iota
	wordAddr
	wordDeviceFree
	wordSize
	wordStream
	wordTime
	wordFrames
	wordPoolID
	wordFilename
	wordLine
	wordName
	wordCount
)

var snapshotWords = [wordCount]string{
	"alloc", "free_requested", "free_completed", "segment_alloc", "segment_free", "segment_map", "segment_unmap",
	"oom", "workspace_snapshot", "snapshot", "annotate",
	"action", "addr", "device_free", "size", "stream", "time_us", "frames", "pool_id", "filename", "line", "name",
}

// snapshotEntry is one entry of a history, in 40 bytes without pointers.
type snapshotEntry struct {
	// address is, for an oom, the bytes that the driver had left.
	address units.Address
	size    units.Bytes
	// time is in microseconds since the epoch, or 0; setClock makes it nanoseconds since the first entry.
	time  int64
	stack int32
	// slot is given by pairBlocks; see slotOf.
	slot int32
	// region is the entry's private pool as the file gives it, until followLayout makes it an
	// index into snapshot.regions.
	region int32
	stream uint16
	action snapshotAction
	// hasPool says that the file gives the pool.
	hasPool bool
}

func (e *snapshotEntry) extent() units.Extent { return units.Extent{Address: e.address, Size: e.size} }

func (e *snapshotEntry) releases() bool {
	return e.action == actionSegmentFree || e.action == actionSegmentUnmap
}
