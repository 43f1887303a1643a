// Package input holds what the readers of all formats share: the choice of a device, the tally of
// warnings, and the packing of events into batches.
package input

import (
	"slices"

	"github.com/allocsim/allocsim/trace/model"
)

// BatchLength is how many events a reader puts in a batch.
const BatchLength = 4096

// Batcher packs a reader's events into batches. The zero value keeps them all, for Source;
// Streamed and Lent make one that hands each over as it fills.
type Batcher struct {
	current *model.Batch
	kept    []*model.Batch
	yield   func(*model.Batch, error) bool
	// lends says that each batch is written over the last, in events and ids.
	lends  bool
	events []model.Event
	ids    []string
	// works is how much work the last batch had, and so what the next is likely to have.
	works int
	// Stopped says that the walker wants no more, so the reader should return.
	Stopped bool
}

// Streamed returns a source that calls produce for each walk.
func Streamed(produce func(out *Batcher) error) model.Source { return stream(produce, false) }

// Lent is Streamed with batches that last only until the next, for [model.Options.Lent].
func Lent(produce func(out *Batcher) error) model.Source { return stream(produce, true) }

func stream(produce func(out *Batcher) error, lends bool) model.Source {
	return func(yield func(*model.Batch, error) bool) {
		out := &Batcher{yield: yield, lends: lends}
		if err := produce(out); err == nil {
			out.Flush()
		} else if !out.Stopped {
			yield(nil, err)
		}
	}
}

// Add appends an event.
func (b *Batcher) Add(e model.Event) {
	batch := b.room()
	batch.Events = append(batch.Events, e)
}

// AddNamed appends an Alloc or a Reserve with its block's name in the file.
func (b *Batcher) AddNamed(e model.Event, id string) {
	batch := b.room()
	b.Name(0, id)
	batch.Events = append(batch.Events, e)
}

// Spare returns the room that is left in the current batch, if any, for a reader that writes its
// events in place and then calls Extend.
func (b *Batcher) Spare() []model.Event {
	if b.current == nil {
		return nil
	}
	return b.current.Events[len(b.current.Events):BatchLength]
}

// Name gives the event at an index of Spare its block's name in the file.
func (b *Batcher) Name(index int, id string) {
	batch := b.current
	if batch.IDs == nil {
		b.ids = b.blank(b.ids)
		batch.IDs = b.ids
	}
	batch.IDs[len(batch.Events)+index] = id
}

func (b *Batcher) blank(last []string) []string {
	if !b.lends || last == nil {
		return make([]string, BatchLength)
	}
	clear(last)
	return last
}

// Extend appends the first count events of Spare.
func (b *Batcher) Extend(count int) {
	if count > 0 {
		b.current.Events = b.current.Events[:len(b.current.Events)+count]
	}
}

// AddWork appends a Compute, a Sync or a Phase with its work.
func (b *Batcher) AddWork(e model.Event, work model.Work) {
	batch := b.room()
	batch.Work = append(slices.Grow(batch.Work, max(0, b.works-len(batch.Work))), work)
	e.Work = int32(len(batch.Work))
	batch.Events = append(batch.Events, e)
}

// Source ends a batcher that keeps its batches, and returns them.
func (b *Batcher) Source() model.Source {
	b.Flush()
	return func(yield func(*model.Batch, error) bool) {
		for _, batch := range b.kept {
			if !yield(batch, nil) {
				return
			}
		}
	}
}

func (b *Batcher) room() *model.Batch {
	if b.current == nil || len(b.current.Events) == BatchLength {
		b.Flush()
		if !b.lends || b.events == nil {
			b.events = make([]model.Event, 0, BatchLength)
		}
		b.current = &model.Batch{Events: b.events}
	}
	return b.current
}

// Flush ends the current batch.
func (b *Batcher) Flush() {
	batch := b.current
	if batch == nil {
		return
	}
	b.current, b.works = nil, len(batch.Work)
	if batch.IDs != nil {
		batch.IDs = batch.IDs[:len(batch.Events)]
	}
	if b.yield == nil {
		b.kept = append(b.kept, batch)
	} else if !b.Stopped {
		b.Stopped = !b.yield(batch, nil)
	}
}
