// Package origin follows a trace and tells where each of its blocks came from.
package origin

import (
	"cmp"
	"iter"
	"strconv"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Owner is a stream within a pool. A caching allocator keeps the memory of each apart.
type Owner struct {
	Stream trace.Stream
	Pool   trace.Pool
}

// Block is a request, and what has become of it.
type Block struct {
	Owner
	Size  units.Bytes
	Stack int32
	// Event is the index of the request, or -1 for a block that is older than the history.
	Event int64
	// Held says that the program has the block, and Pending that its free waits for another stream.
	Held, Pending bool
	// Filler stands for memory that a profile's totals show, and whose real blocks it does not.
	Filler bool

	id      string
	ordinal int64
}

// Name is the block's id in the file, or else the number of its request.
func (b *Block) Name() string { return cmp.Or(plaintext.Valid(b.id), strconv.FormatInt(b.ordinal, 10)) }

// Cursor is a place in a trace. It must be closed.
type Cursor struct {
	// Blocks has, for each slot, the last block that took it.
	Blocks []Block
	// Index is that of the last event passed, or -1. Event is that event, and Batch holds it.
	Index int64
	Event *trace.Event
	Batch *trace.Batch

	trace     *trace.Trace
	next      func() (*trace.Batch, error, bool)
	stop      func()
	err       error
	inBatch   int
	ordinal   int64
	addressed bool
}

// Start returns a cursor before the first event.
func Start(t *trace.Trace) *Cursor {
	c := &Cursor{Blocks: make([]Block, t.Summary.Slots), Index: -1, Batch: &trace.Batch{}, trace: t, ordinal: int64(len(t.Start.Blocks))}
	c.next, c.stop = iter.Pull2(t.Batches())
	for i, b := range t.Start.Blocks {
		c.Blocks[i] = Block{
			Owner: Owner{Stream: b.Stream, Pool: b.Pool}, Size: b.Size, Stack: b.Stack, Event: -1, Held: !b.Pending, Pending: b.Pending,
			Filler: b.Address == 0 && b.Held > 0 && b.Stack == 0 && b.ID == "", id: b.ID, ordinal: int64(i),
		}
	}
	return c
}

// Close returns the error that ended the trace early, if one did.
func (c *Cursor) Close() error {
	c.stop()
	return c.err
}

// Reach passes the events up to and including last.
func (c *Cursor) Reach(last int64) {
	for more := true; more; {
		more = c.Next(last)
	}
}

// Next passes one event, and reports false if there is none up to and including last.
func (c *Cursor) Next(last int64) bool {
	if c.Index >= last {
		return false
	}
	for c.inBatch == len(c.Batch.Events) {
		batch, err, more := c.next()
		if c.err = cmp.Or(c.err, err); !more || err != nil {
			return false
		}
		c.Batch, c.inBatch = batch, 0
	}
	c.Index, c.Event = c.Index+1, &c.Batch.Events[c.inBatch]
	switch e := c.Event; e.Op {
	case trace.Alloc, trace.Reserve:
		c.request(e)
	case trace.Free, trace.FreeRequest, trace.FreeComplete, trace.Release:
		c.Blocks[e.Slot].Held, c.Blocks[e.Slot].Pending = false, e.Op == trace.FreeRequest
	}
	c.inBatch++
	return true
}

func (c *Cursor) request(e *trace.Event) {
	b := &c.Blocks[e.Slot]
	*b = Block{Owner: Owner{Stream: e.Stream, Pool: e.Pool}, Size: e.Size, Stack: e.Stack, Event: c.Index, Held: !e.Failed, ordinal: c.ordinal}
	if c.Batch.IDs != nil {
		b.id = c.Batch.IDs[c.inBatch]
	}
	// Among requests with addresses, one that has nothing to its name makes up for lost events.
	b.Filler = c.addressed && !c.trace.Recorded.Addresses && e.Address == 0 && e.Stack == 0 && b.id == "" && !e.Failed
	c.ordinal, c.addressed = c.ordinal+1, c.addressed || e.Address != 0
}

// Request returns the block that the last event asked for, or nil if it was no request.
func (c *Cursor) Request() *Block {
	if c.Event == nil || c.Event.Op != trace.Alloc && c.Event.Op != trace.Reserve {
		return nil
	}
	return &c.Blocks[c.Event.Slot]
}

// Freed returns the block that the last event let go of, or nil if it did not.
func (c *Cursor) Freed() *Block {
	if op := c.Event.Op; op != trace.Free && op != trace.FreeRequest && op != trace.Release {
		return nil
	}
	return &c.Blocks[c.Event.Slot]
}
