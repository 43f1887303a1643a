// Package model defines a trace: a header, and batches of events that say what a program asked of
// its allocator. Package trace reads and writes traces, and has the common types under the same names.
package model

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"unsafe"

	"github.com/allocsim/allocsim/units"
)

// Source yields a trace's batches in order, or an error and then nothing more. Each call starts
// again from the first batch.
type Source = iter.Seq2[*Batch, error]

// Trace is a validated trace. It must not be changed while it is being replayed.
type Trace struct {
	Header
	Summary Summary
	source  Source
	// lent says that source uses the memory of a batch again for the next.
	lent bool
}

// Summary is what one walk over a trace tells.
type Summary struct {
	// Events counts all events, the recorded driver calls included.
	Events int64
	// Allocations counts the allocations and claims that succeeded inside the history.
	Allocations int64
	// Failures counts the requests that ran out of memory in the recording.
	Failures int64
	// Computes counts the Compute events.
	Computes int64
	// SeveralStreams says that the requests and the starting blocks name more than one stream.
	SeveralStreams bool
	// Slots is the length of a table that every Slot can index.
	Slots int
	// PeakRequested is the most bytes that were live at once, the starting blocks included.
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
	return NewWith(header, source, Options{})
}

// Options say how a trace treats its source.
type Options struct {
	// Budget bounds the memory spent on keeping the batches. A larger trace is taken from the source
	// again for each walk. Zero means 128 MiB, which is about two million events.
	Budget units.Bytes
	// Lent says that the source's batches last only as those of [Trace.Borrow] do. It is then walked
	// a second time to copy a trace that is within the budget.
	Lent bool
}

// NewWith is New with options.
func NewWith(header *Header, source Source, opts Options) (*Trace, error) {
	budget := cmp.Or(opts.Budget, 128*units.MiB)
	check, err := newValidator(header)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", header.label(), err)
	}
	var kept []*Batch
	for batch, err := range source {
		if err != nil {
			return nil, err
		}
		if err := check.add(batch); err != nil {
			return nil, fmt.Errorf("%s: %w", header.label(), err)
		}
		if budget -= batch.footprint(); budget >= 0 && !opts.Lent {
			kept = append(kept, batch)
		} else {
			kept = nil
		}
	}
	if err := check.finish(header); err != nil {
		return nil, fmt.Errorf("%s: %w", header.label(), err)
	}
	t := &Trace{Header: *header, Summary: check.summary, source: source, lent: opts.Lent}
	if budget < 0 {
		return t, nil
	}
	if t.lent {
		for batch, err := range t.Batches() {
			if err != nil {
				return nil, err
			}
			kept = append(kept, batch)
		}
	}
	t.source, t.lent = sourceOf(kept), false
	return t, nil
}

// Batches returns the trace's events.
func (t *Trace) Batches() Source {
	if !t.lent {
		return t.source
	}
	return func(yield func(*Batch, error) bool) {
		t.source(func(batch *Batch, err error) bool {
			if batch != nil {
				batch = &Batch{Events: slices.Clone(batch.Events), IDs: slices.Clone(batch.IDs), Work: batch.Work}
			}
			return yield(batch, err)
		})
	}
}

// Borrow is Batches, and much quicker on a long trace, but a batch and its Events and IDs are good
// only until the caller takes the next or ends the walk. The elements of Work stay good.
func (t *Trace) Borrow() Source { return t.source }

// label is how an error names the trace.
func (h *Header) label() string { return cmp.Or(h.Path, h.Name) }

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
