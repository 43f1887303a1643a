// Package trace holds what a program asked of its allocator, and reads and writes it.
//
// Open reads any supported file. A Trace is a header and batches of events that can be walked any
// number of times, from several goroutines at once; one that is too large to keep in memory is
// read again for each walk.
package trace

import (
	"fmt"
	"iter"
	"unsafe"

	"github.com/allocsim/allocsim/units"
)

// batchLength is how many events a reader puts in a batch.
const batchLength = 4096

// defaultMemoryBudget is how much of a streamed trace is kept in memory, about two million events.
const defaultMemoryBudget = 128 * units.MiB

// Source yields a trace's batches in order, or an error and then nothing more. Each call starts
// again from the first batch.
type Source = iter.Seq2[*Batch, error]

// Trace is a validated trace. It must not be changed while it is being replayed.
type Trace struct {
	Header
	Summary Summary
	source  Source
}

// Summary is what one walk over a trace tells.
type Summary struct {
	// Events counts all events, evidence included.
	Events int64
	// Allocations counts the allocations and claims that succeeded inside the history.
	Allocations int64
	// Failures counts the requests that ran out of memory in the recording.
	Failures int64
	// Computes counts the Compute events.
	Computes int64
	// Slots is the length of a table that every Slot can index.
	Slots int
	// PeakRequested is the most bytes that were live at once, blocks older than the history included.
	PeakRequested units.Bytes
	// PeakDemand is PeakRequested with the failed requests counted as served. PeakEvent is the
	// index of the event that first reaches it, or -1 if the starting state does.
	PeakDemand units.Bytes
	PeakEvent  int64
	// FirstTime and LastTime are the times of the first and the last event.
	FirstTime, LastTime units.Nanos
}

// New walks source once, to validate and summarise it, and returns the trace. The header is copied
// after that walk, so a source that streams may complete it meanwhile, Start aside.
//
// Run ids tell traces apart by Name and Hash, so give different traces different ones.
func New(header *Header, source Source) (*Trace, error) {
	return build(header, source, defaultMemoryBudget)
}

// build is New with a bound on the memory spent on keeping the batches.
func build(header *Header, source Source, budget units.Bytes) (*Trace, error) {
	scan, err := newScan(header)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", header.label(), err)
	}
	var kept []*Batch
	for batch, err := range source {
		if err != nil {
			return nil, err
		}
		if err := scan.add(batch); err != nil {
			return nil, fmt.Errorf("%s: %w", header.label(), err)
		}
		if budget -= batch.footprint(); budget >= 0 {
			kept = append(kept, batch)
		} else {
			kept = nil
		}
	}
	if err := scan.finish(header); err != nil {
		return nil, fmt.Errorf("%s: %w", header.label(), err)
	}
	if budget >= 0 {
		source = sourceOf(kept)
	}
	return &Trace{Header: *header, Summary: scan.summary, source: source}, nil
}

// Batches returns the trace's events.
func (t *Trace) Batches() Source { return t.source }

// label is how an error names the trace.
func (h *Header) label() string {
	if h.Path != "" {
		return h.Path
	}
	return h.Name
}

func sourceOf(batches []*Batch) Source {
	return func(yield func(*Batch, error) bool) {
		for _, batch := range batches {
			if !yield(batch, nil) {
				return
			}
		}
	}
}

// footprint estimates the memory that keeping the batch takes.
func (b *Batch) footprint() units.Bytes {
	const idBytes, workBytes = 24, 128
	size := cap(b.Events)*int(unsafe.Sizeof(Event{})) + cap(b.IDs)*idBytes + cap(b.Work)*workBytes
	for i := range b.Work {
		size += len(b.Work[i].Buffers) * int(unsafe.Sizeof(Slot(0)))
	}
	return units.Bytes(size)
}
