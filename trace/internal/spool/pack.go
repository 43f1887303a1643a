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

// pack appends a batch to out: its work, and then its events and ids, a tile at a time.
func pack(out []byte, batch *model.Batch) []byte {
	w := writer(out)
	w.number(len(batch.Work))
	for i := range batch.Work {
		w.work(&batch.Work[i])
	}
	for start := 0; start < len(batch.Events); start += tileLength {
		end := min(start+tileLength, len(batch.Events))
		w.events(wordsOf(batch.Events[start:end]))
		w.ids(batch.IDs[min(start, len(batch.IDs)):min(end, len(batch.IDs))])
	}
	return w
}

// unpacker has the memory in which packed batches are lent.
type unpacker struct {
	batch  model.Batch
	events [tileLength]model.Event
	ids    [tileLength]string
}

// unpack yields each tile of a packed batch as a batch, and reports whether to go on. They share
// their work with each other, and no memory with packed.
func (u *unpacker) unpack(packed []byte, yield func(*model.Batch, error) bool) bool {
	r := reader(packed)
	u.batch.Work = sliceOf[model.Work](r.number())
	for i := range u.batch.Work {
		r.work(&u.batch.Work[i])
	}
	for len(r) > 0 {
		u.batch.Events = u.events[:r.number()]
		r.events(wordsOf(u.batch.Events))
		if u.batch.IDs = r.ids(u.ids[:len(u.batch.Events)]); !yield(&u.batch, nil) {
			return false
		}
	}
	return true
}

// sliceOf is make, but gives nil for no elements, as readers do.
func sliceOf[T any](length int) []T { return slices.Grow([]T(nil), length)[:length] }

// A column is the same 1, 2, 4 or 8 bytes of each event, from an offset on.
type column struct{ offset, width int }

// columnOf returns the narrowest column that covers the bytes of a word in which varying has a bit set.
func columnOf(word int, varying uint64) column {
	var inMemory [wordBytes]byte
	binary.NativeEndian.PutUint64(inMemory[:], varying)
	varying = binary.LittleEndian.Uint64(inMemory[:])
	low, high := bits.TrailingZeros64(varying)/8, (bits.Len64(varying)-1)/8
	width := 1 << bits.Len(uint(high-low))
	return column{offset: word*wordBytes + min(low, wordBytes-width), width: width}
}

// move copies a column of the events to packed, or else from it.
func (c column) move(events []eventWords, packed []byte, packing bool) {
	first := unsafe.Add(unsafe.Pointer(&events[0]), c.offset)
	switch packed = packed[:c.width*len(events)]; c.width {
	case 1:
		moveCells[[1]byte](first, packed, packing)
	case 2:
		moveCells[[2]byte](first, packed, packing)
	case 4:
		moveCells[[4]byte](first, packed, packing)
	default:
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

// varyingBits returns the bits in which any event differs from the first.
func varyingBits(events []eventWords) eventWords {
	first := events[0]
	var v0, v1, v2, v3, v4, v5, v6 uint64 // An array would not stay in registers.
	for i := range events {
		e := &events[i]
		v0, v1, v2, v3 = v0|(e[0]^first[0]), v1|(e[1]^first[1]), v2|(e[2]^first[2]), v3|(e[3]^first[3])
		v4, v5, v6 = v4|(e[4]^first[4]), v5|(e[5]^first[5]), v6|(e[6]^first[6])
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

// events writes the first event, and of each event the columns in which any differs from it.
func (w *writer) events(events []eventWords) {
	w.number(len(events))
	for _, word := range events[0] {
		w.bits(word)
	}
	for word, varying := range varyingBits(events) {
		if varying != 0 {
			c, start := columnOf(word, varying), len(*w)+2
			end := start + c.width*len(events)
			*w = slices.Grow(append(*w, byte(c.width), byte(c.offset)), end-start)[:end]
			c.move(events, (*w)[start:], true)
		}
	}
	*w = append(*w, 0)
}

// ids writes all their text, and then their lengths if there is any.
func (w *writer) ids(ids []string) {
	total := 0
	for _, id := range ids {
		total += len(id)
	}
	if w.number(total); total == 0 {
		return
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

func (r *reader) text() string {
	length := r.number()
	text := string((*r)[:length])
	*r = (*r)[length:]
	return text
}

func (r *reader) events(events []eventWords) {
	for word := range events[0] {
		events[0][word] = r.bits()
	}
	for filled := 1; filled < len(events); filled *= 2 {
		copy(events[filled:], events[:filled])
	}
	for width := r.number(); width > 0; width = r.number() {
		c := column{offset: r.number(), width: width}
		c.move(events, *r, false)
		*r = (*r)[width*len(events):]
	}
}

// ids fills and returns ids, or returns nil if all are empty.
func (r *reader) ids(ids []string) []string {
	text := r.text()
	if text == "" {
		return nil
	}
	rest := *r
	for i := range ids {
		length, used := binary.Uvarint(rest)
		ids[i], text, rest = text[:length], text[length:], rest[used:]
	}
	*r = rest
	return ids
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
