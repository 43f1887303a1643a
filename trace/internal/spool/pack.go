package spool

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// eventWords is an event's memory, which holds no pointers. Packing it a word at a time covers
// every field, and needs no branch for each event. The result never leaves the process.
type eventWords [eventBytes / wordBytes]uint64

const (
	eventBytes = unsafe.Sizeof(model.Event{})
	wordBytes  = 8
	// tileLength is how many events are packed together: few enough to stay in the first-level cache.
	tileLength = 256
)

// This fails to compile unless an event is the seven words that varyingBits names.
var _ [7 * wordBytes]struct{} = [eventBytes]struct{}{}

func wordsOf(events []model.Event) []eventWords {
	return unsafe.Slice((*eventWords)(unsafe.Pointer(unsafe.SliceData(events))), len(events))
}

// pack appends a batch to out: its events, a tile at a time, its ids and its work.
func pack(out []byte, batch *model.Batch) []byte {
	w := writer(out)
	w.number(len(batch.Events))
	for tile := range slices.Chunk(wordsOf(batch.Events), tileLength) {
		w.events(tile)
	}
	w.ids(batch.IDs)
	w.number(len(batch.Work))
	for i := range batch.Work {
		w.work(&batch.Work[i])
	}
	return w
}

// unpacker has the memory in which packed batches are lent.
type unpacker struct {
	events []model.Event
	ids    []string
	// layouts has that of each tile of events.
	layouts []layout
}

// unpack is the inverse of pack. The batch shares no memory with packed, and is good until the next.
func (u *unpacker) unpack(packed []byte) *model.Batch {
	r := reader(packed)
	count := r.number()
	if count > len(u.events) {
		u.events, u.layouts = make([]model.Event, count), make([]layout, count/tileLength+1)
	}
	batch := &model.Batch{Events: u.events[:count]}
	for start := 0; start < count; start += tileLength {
		r.events(wordsOf(batch.Events[start:min(start+tileLength, count)]), &u.layouts[start/tileLength])
	}
	if count := r.number(); count > 0 {
		batch.IDs = resize(&u.ids, count)
		r.ids(batch.IDs)
	}
	batch.Work = sliceOf[model.Work](r.number())
	for i := range batch.Work {
		r.work(&batch.Work[i])
	}
	return batch
}

func resize[T any](buffer *[]T, length int) []T {
	*buffer = slices.Grow((*buffer)[:0], length)[:length]
	return *buffer
}

// sliceOf is make, but gives nil for no elements, as readers do.
func sliceOf[T any](length int) []T { return slices.Grow([]T(nil), length)[:length] }

// layout tells which bytes of a tile's events are stored for each, and what the others hold.
type layout struct {
	// common is what the events share. It is zero in the columns.
	common  eventWords
	columns [len(eventWords{})]column
	length  uint16
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// A column is the same 1, 2, 4 or 8 bytes of each event, from an offset on. The zero value is none.
type column struct{ offset, width uint8 }

// columnOf returns the narrowest column that covers the bytes of a word in which varying has a bit set.
func columnOf(word int, varying uint64) column {
	var inMemory [wordBytes]byte
	binary.NativeEndian.PutUint64(inMemory[:], varying)
	varying = binary.LittleEndian.Uint64(inMemory[:])
	low, high := bits.TrailingZeros64(varying)/8, (bits.Len64(varying)-1)/8
	width := 1 << bits.Len(uint(high-low))
	return column{offset: uint8(word*wordBytes + min(low, wordBytes-width)), width: uint8(width)}
}

// move copies a column of the events to packed, which is just as long, or else from it.
func (c column) move(events []eventWords, packed []byte, packing bool) {
	first := unsafe.Add(unsafe.Pointer(&events[0]), c.offset)
	switch c.width {
	case 1:
		moveCells[[1]byte](first, packed, packing)
	case 2:
		moveCells[[2]byte](first, packed, packing)
	case 4:
		moveCells[[4]byte](first, packed, packing)
	case wordBytes:
		moveCells[[8]byte](first, packed, packing)
	}
}

// moveCells is kept apart so that its variables stay in registers.
//
//go:noinline
func moveCells[Cell any](first unsafe.Pointer, packed []byte, packing bool) {
	cells := unsafe.Slice((*Cell)(unsafe.Pointer(&packed[0])), uintptr(len(packed))/unsafe.Sizeof(*new(Cell)))
	if packing {
		for i, at := 0, uintptr(0); i < len(cells); i, at = i+1, at+eventBytes {
			cells[i] = *(*Cell)(unsafe.Add(first, at))
		}
		return
	}
	for i, at := 0, uintptr(0); i < len(cells); i, at = i+1, at+eventBytes {
		*(*Cell)(unsafe.Add(first, at)) = cells[i]
	}
}

// varyingBits covers the bits in which any event differs from the first. Only the time and the stream
// are compared with it; in the other words it saves time to take every bit that is ever set.
func varyingBits(events []eventWords) eventWords {
	time, stream := events[0][0], events[0][3]
	var v0, v1, v2, v3, v4, v5, v6 uint64 // An array would not stay in registers.
	for i := range events {
		e := &events[i]
		v0, v1, v2, v3, v4, v5, v6 = v0|(e[0]^time), v1|e[1], v2|e[2], v3|(e[3]^stream), v4|e[4], v5|e[5], v6|e[6]
	}
	return eventWords{v0, v1, v2, v3, v4, v5, v6}
}

type writer []byte

func (w *writer) bits(n uint64) { *w = binary.AppendUvarint(*w, n) }
func (w *writer) number(n int)  { w.bits(uint64(n)) }

func (w *writer) text(text string) {
	w.number(len(text))
	*w = append(*w, text...)
}

// events writes a tile's layout, and then its columns.
func (w *writer) events(events []eventWords) {
	l, width := layout{common: events[0], length: uint16(len(events))}, 0
	for word, varying := range varyingBits(events) {
		if varying != 0 {
			c := columnOf(word, varying)
			l.columns[word], width = c, width+int(c.width)
			clear(bytesOf(&l.common)[c.offset:][:c.width])
		}
	}
	out := slices.Grow(append(*w, bytesOf(&l)...), width*len(events))
	for _, c := range l.columns {
		start := len(out)
		out = out[:start+int(c.width)*len(events)]
		c.move(events, out[start:], true)
	}
	*w = out
}

// ids writes all their text in one piece, and then their lengths.
func (w *writer) ids(ids []string) {
	total := 0
	for _, id := range ids {
		total += len(id)
	}
	if w.number(len(ids)); len(ids) > 0 {
		w.number(total)
	}
	out := *w
	for _, id := range ids {
		out = append(out, id...)
	}
	for _, id := range ids {
		out = binary.AppendUvarint(out, uint64(len(id)))
	}
	*w = out
}

func (w *writer) work(work *model.Work) {
	w.text(work.Name)
	w.bits(uint64(work.Kind))
	w.bits(uint64(work.Operations))
	w.bits(uint64(work.Bytes))
	w.bits(uint64(work.Duration))
	w.bits(math.Float64bits(work.Occupancy))
	w.bits(uint64(work.Weights))
	w.number(len(work.Buffers))
	for _, slot := range work.Buffers {
		w.bits(uint64(slot))
	}
}

type reader []byte

func (r *reader) bits() uint64 {
	n, length := binary.Uvarint(*r)
	*r = (*r)[length:]
	return n
}

func (r *reader) number() int { return int(r.bits()) }

func (r *reader) take(length int) []byte {
	taken := (*r)[:length]
	*r = (*r)[length:]
	return taken
}

func (r *reader) text() string { return string(r.take(r.number())) }

// events overwrites a tile that had the layout last. If that stays, so do the common bytes.
func (r *reader) events(events []eventWords, last *layout) {
	var l layout
	if copy(bytesOf(&l), r.take(len(bytesOf(&l)))); l != *last {
		events[0], *last = l.common, l
		for filled := 1; filled < len(events); filled *= 2 {
			copy(events[filled:], events[:filled])
		}
	}
	for _, c := range l.columns {
		c.move(events, r.take(int(c.width)*len(events)), false)
	}
}

func (r *reader) ids(ids []string) {
	text := r.text()
	rest := *r
	for i := range ids {
		length, used := binary.Uvarint(rest)
		ids[i], text, rest = text[:length], text[length:], rest[used:]
	}
	*r = rest
}

func (r *reader) work(work *model.Work) {
	work.Name = r.text()
	work.Kind = model.WorkKind(r.bits())
	work.Operations = int64(r.bits())
	work.Bytes = units.Bytes(r.bits())
	work.Duration = units.Nanos(r.bits())
	work.Occupancy = math.Float64frombits(r.bits())
	work.Weights = units.Bytes(r.bits())
	work.Buffers = sliceOf[model.Slot](r.number())
	for i := range work.Buffers {
		work.Buffers[i] = model.Slot(r.bits())
	}
}
