package trace

// batcher packs a reader's events into batches. The zero value keeps them all, for source;
// streamed makes one that hands each over as it fills.
type batcher struct {
	current *Batch
	kept    []*Batch
	yield   func(*Batch, error) bool
	// stopped says that the walker wants no more, so the reader should return.
	stopped bool
}

// streamed returns a source that calls produce for each walk.
func streamed(produce func(out *batcher) error) Source {
	return func(yield func(*Batch, error) bool) {
		out := &batcher{yield: yield}
		if err := produce(out); err == nil {
			out.flush()
		} else if !out.stopped {
			yield(nil, err)
		}
	}
}

// add appends an event.
func (b *batcher) add(e Event) {
	batch := b.room()
	batch.Events = append(batch.Events, e)
}

// addNamed appends an Alloc or a Reserve with its block's name in the file.
func (b *batcher) addNamed(e Event, id string) {
	batch := b.room()
	if batch.IDs == nil {
		batch.IDs = make([]string, batchLength)
	}
	batch.IDs[len(batch.Events)] = id
	batch.Events = append(batch.Events, e)
}

// addWork appends a Compute, a Sync or a Phase with its work.
func (b *batcher) addWork(e Event, work Work) {
	batch := b.room()
	batch.Work = append(batch.Work, work)
	e.Work = int32(len(batch.Work))
	batch.Events = append(batch.Events, e)
}

// source ends a batcher that keeps its batches, and returns them.
func (b *batcher) source() Source {
	b.flush()
	return sourceOf(b.kept)
}

func (b *batcher) room() *Batch {
	if b.current == nil || len(b.current.Events) == batchLength {
		b.flush()
		b.current = &Batch{Events: make([]Event, 0, batchLength)}
	}
	return b.current
}

func (b *batcher) flush() {
	batch := b.current
	if batch == nil {
		return
	}
	b.current = nil
	if batch.IDs != nil {
		batch.IDs = batch.IDs[:len(batch.Events)]
	}
	if b.yield == nil {
		b.kept = append(b.kept, batch)
	} else if !b.stopped {
		b.stopped = !b.yield(batch, nil)
	}
}
