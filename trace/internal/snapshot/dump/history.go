package dump

import (
	"fmt"
	"iter"
	"math"

	"github.com/allocsim/allocsim/trace/internal/snapshot/paged"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickle"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Action says what an entry records.
type Action uint8

// The actions that a file names, in the order of words.
const (
	Alloc Action = iota
	FreeRequested
	FreeCompleted
	SegmentAlloc
	SegmentFree
	SegmentMap
	SegmentUnmap
	OOM
	Workspace
	snapshotTaken
	annotate
	// Free is in no file: it stands for a free_requested that completed at once.
	Free
	// Hole is in no file: it stands for an alloc and a free that the allocator made up.
	Hole
	// Skip marks an entry that makes no event.
	Skip
)

// Entry is one item of device_traces. A history can have tens of millions, so an entry takes 40
// bytes without pointers, and has room for what the reader finds out about it later.
type Entry struct {
	// Address is that of the block or segment. An oom has none: see DeviceFree.
	Address units.Address
	Size    units.Bytes
	// Time is decoded as microseconds since the epoch, or 0 if the file has none.
	Time  int64
	Stack int32
	Slot  model.Slot
	// Region is decoded as the number of the entry's pool, if HasPool is set.
	Region int32
	// Stream is an index; History.StreamOf gives the handle.
	Stream  uint16
	Action  Action
	HasPool bool
}

// unknownDeviceFree is the Address of an oom entry that does not say what the driver had left.
const unknownDeviceFree = math.MaxUint64

// DeviceFree returns the memory that the driver had left at an oom, if the entry tells.
func (e *Entry) DeviceFree() (free units.Bytes, known bool) {
	if e.Address == unknownDeviceFree {
		return 0, false
	}
	return units.Bytes(e.Address), true
}

// Extent returns the memory that the entry is about.
func (e *Entry) Extent() units.Extent { return units.Extent{Address: e.Address, Size: e.Size} }

// IsRequest reports whether the program asked for a block, with or without success.
func (e *Entry) IsRequest() bool { return e.Action == Alloc || e.Action == OOM }

// IsFree reports whether the entry is a free, or either half of one.
func (e *Entry) IsFree() bool {
	return e.Action == Free || e.Action == FreeRequested || e.Action == FreeCompleted
}

// IsRelease reports whether the allocator gave memory back to the driver.
func (e *Entry) IsRelease() bool { return e.Action == SegmentFree || e.Action == SegmentUnmap }

// History is one device's entries, oldest first. Copies of it share them.
type History struct {
	entries       *paged.List[Entry]
	first, length int
	streams       []model.Stream
}

// Len returns the number of entries.
func (h *History) Len() int { return h.length }

// At returns an entry, which may be changed in place.
func (h *History) At(i int) *Entry { return h.entries.At(h.first + i) }

// All yields every entry with its index.
func (h *History) All() iter.Seq2[int, *Entry] {
	return func(yield func(int, *Entry) bool) {
		for i := range h.length {
			if !yield(i, h.At(i)) {
				return
			}
		}
	}
}

// StreamOf returns the handle of an entry's stream.
func (h *History) StreamOf(e *Entry) model.Stream { return h.streams[e.Stream] }

// history returns the entries of one device's list, and frees the memory of all others.
func (f *file) history(list pickle.Value) (History, error) {
	items := f.Items(list)
	first, inOrder := 0, true
	for i, item := range items {
		index, ok := item.Unfold(foldedEntry)
		if !ok {
			return History{}, fmt.Errorf("[%d] is %v without an \"action\", not an entry", i, item.Kind())
		}
		if i == 0 {
			first = index
		}
		inOrder = inOrder && index == first+i
	}
	if !inOrder { // The list shares entries, as one that was put together by a script may.
		first = f.entries.Len()
		for _, item := range items {
			index, _ := item.Unfold(foldedEntry)
			*f.entries.Add() = *f.entries.At(index)
		}
	}
	entries := f.entries
	entries.Keep(first, first+len(items))
	return History{entries: &entries, first: first, length: len(items), streams: f.streams}, nil
}
