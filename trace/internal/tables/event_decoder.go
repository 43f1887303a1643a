package tables

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// What the readers of tables accept with a warning.
const (
	noteZeroSize = "Requests for zero bytes were left out"
	noteCutRow   = "The last row is cut off and was left out"
)

// noSlot is the slot of a request for zero bytes, whose id is live although no event is made of it.
const noSlot model.Slot = -1

// firstState is the state in which a row begins its block.
var firstState = [...]slots.State{
	model.Alloc: slots.Allocated, model.Reserve: slots.Reserved, opLive: slots.Allocated, opLivePending: slots.Pending,
}

// liveID is what the decoder remembers of a block.
type liveID struct {
	row    int64
	size   units.Bytes
	stream model.Stream
	state  slots.State
}

// notLiveError is a row that uses an id which is not live. Telling why takes another look at the file.
type notLiveError struct {
	op model.Op
	id blockID
}

func (e *notLiveError) Error() string {
	return fmt.Sprintf("%v of unknown id %.60q, which no earlier row allocates", e.op, e.id)
}

// eventDecoder pairs the rows of the event table into events. Its memory follows the live blocks.
type eventDecoder struct {
	out    *input.Batcher
	native bool
	notes  input.Tally
	index  idIndex
	slots  slots.Pool[model.Slot]
	// blocks has the live ids by slot, and empties those that have noSlot.
	blocks  []liveID
	empties map[blockID]*liveID
	// names holds the text of the latest ids that were spelled out.
	names strings.Builder

	now     units.Nanos
	started bool
	// requests counts the live rows too, as Batch.IDs does.
	requests int64
	// What the file shows of the recorded run.
	unaddressed, segments bool
	oom                   *model.OOM
}

// add takes the row with the given number.
func (d *eventDecoder) add(row *eventRow, at int64) error {
	if isStarting(row.Op) {
		if d.started {
			return errors.New("live rows must come before every other row")
		}
		return d.begin(row, at)
	}
	d.started = true
	if row.hasTime {
		if row.Time < d.now {
			return fmt.Errorf("time runs backwards, from %d to %d: rows must be in order of time", int64(d.now), int64(row.Time))
		}
		d.now = row.Time
	}
	row.Time = d.now
	switch row.Op {
	case model.Alloc, model.Reserve:
		return d.begin(row, at)
	case model.Free:
		return d.change(row, at, slots.Allocated, slots.Vacant)
	case model.FreeRequest:
		return d.change(row, at, slots.Allocated, slots.Pending)
	case model.FreeComplete:
		return d.change(row, at, slots.Pending, slots.Vacant)
	case model.Claim:
		return d.change(row, at, slots.Reserved, slots.Allocated)
	case model.Release:
		return d.change(row, at, slots.Reserved, slots.Vacant)
	case model.Compute, model.Sync, model.Phase:
		return d.work(row)
	case model.Configure:
		if row.work.Name == "" {
			return errors.New("configure needs the settings in the column name")
		}
		return d.work(row)
	case model.EmptyCache:
	default:
		if d.segments = d.segments || row.Op != model.Hole; row.Size == 0 {
			return fmt.Errorf("%v needs a size above 0", row.Op)
		}
	}
	d.out.Add(row.Event)
	return nil
}

// block returns the record of an id that the index has under slot.
func (d *eventDecoder) block(id blockID, slot model.Slot) *liveID {
	if slot == noSlot {
		return d.empties[id]
	}
	return &d.blocks[slot]
}

// spell is id.String, but allocates once for many ids.
func (d *eventDecoder) spell(id blockID) string {
	if id.text != "" {
		return id.text
	}
	var digits [20]byte
	if d.names.Cap()-d.names.Len() < len(digits) {
		d.names.Reset()
		d.names.Grow(4 << 10)
	}
	start := d.names.Len()
	d.names.Write(strconv.AppendInt(digits[:0], id.number, 10))
	return d.names.String()[start:]
}

func (d *eventDecoder) begin(row *eventRow, at int64) error {
	if slot, live := d.index.find(row.id); live {
		return fmt.Errorf("id %.60q is still live: it was taken in row %d and has not been freed", row.id, d.block(row.id, slot).row)
	}
	if row.Slot = noSlot; row.Size > 0 {
		row.Slot = d.slots.Take()
	} else {
		d.notes.Note(noteZeroSize, "row", at)
	}
	if !row.Failed {
		block := liveID{row: at, size: row.Size, stream: row.Stream, state: firstState[row.Op]}
		if d.index.put(row.id, row.Slot); row.Slot == noSlot {
			d.empties[row.id] = new(block)
		} else {
			*slots.At(&d.blocks, row.Slot) = block
		}
	}
	if row.Size == 0 {
		return nil
	}
	number := d.requests
	if d.requests++; isStarting(row.Op) {
		return nil
	}
	if row.Failed {
		d.slots.Give(row.Slot)
		d.oom = &model.OOM{Size: row.Size}
	} else if row.Address == 0 {
		d.unaddressed = true
	}
	switch {
	case d.native && row.work.Name != "":
		d.out.AddNamed(row.Event, row.work.Name)
	case d.native, row.id == blockID{number: number}:
		d.out.Add(row.Event)
	default:
		d.out.AddNamed(row.Event, d.spell(row.id))
	}
	return nil
}

func (d *eventDecoder) change(row *eventRow, at int64, from, to slots.State) error {
	slot, live := d.index.find(row.id)
	if !live {
		return &notLiveError{op: row.Op, id: row.id}
	}
	block := d.block(row.id, slot)
	if block.state != from {
		return wrongState(row, block.state)
	}
	if block.state = to; to == slots.Vacant {
		d.index.remove(row.id)
		if slot == noSlot {
			delete(d.empties, row.id)
		} else {
			d.slots.Give(slot)
		}
	}
	if slot == noSlot {
		return nil
	}
	if !d.native && row.Size != 0 && row.Size != block.size {
		d.notes.Note("Sizes that differ from the one that the block was allocated with were ignored", "row", at)
		row.Size = 0
	}
	if row.Slot = slot; !row.hasStream {
		row.Stream = block.stream
	}
	d.out.Add(row.Event)
	return nil
}

func wrongState(row *eventRow, state slots.State) error {
	cause := "a claim or a release must come first"
	switch {
	case row.Op == model.Claim || row.Op == model.Release:
		cause = "only a reservation can be claimed or released"
	case state == slots.Pending:
		cause = "a double free; free_complete ends a free_request"
	case state == slots.Allocated:
		cause = "a free_request must come first"
	}
	return fmt.Errorf("%v of id %.60q, which is %v: %s", row.Op, row.id, state, cause)
}

func (d *eventDecoder) work(row *eventRow) error {
	ids := []string{row.buffers}
	if _, whole := d.index.find(parseBlockID(row.buffers)); !whole || row.buffers == "" {
		var err error
		if ids, err = splitBuffers(row.buffers); err != nil {
			return err
		}
	}
	work := row.work
	for _, id := range ids {
		slot, live := d.index.find(parseBlockID(id))
		if !live || id == "" {
			return fmt.Errorf("buffers names id %.60q, which is not live", id)
		}
		if slot != noSlot {
			work.Buffers = append(work.Buffers, slot)
		}
	}
	if row.Op == model.Compute || work.Name != "" || work.Duration != 0 {
		d.out.AddWork(row.Event, work)
	} else {
		d.out.Add(row.Event)
	}
	return nil
}
