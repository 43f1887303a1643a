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
type eventWords [unsafe.Sizeof(model.Event{}) / wordBytes]uint64

const (
	wordBytes = 8
	// tileLength is how many events are packed together: few enough to stay in the first-level cache.
	tileLength = 256
)

// This fails to compile unless an event is a whole number of words.
var _ [0]struct{} = [unsafe.Sizeof(model.Event{}) % wordBytes]struct{}{}

func wordsOf(events []model.Event) []eventWords {
	return unsafe.Slice((*eventWords)(unsafe.Pointer(unsafe.SliceData(events))), len(events))
}

// pack appends a batch to out: its events, its ids and its work.
func pack(out []byte, batch *model.Batch) []byte {
	w := writer(out)
	w.number(len(batch.Events))
	for tile := range slices.Chunk(wordsOf(batch.Events), tileLength) {
		for word := range len(eventWords{}) {
			w.column(tile, word)
		}
	}
	w.number(len(batch.IDs))
	for _, id := range batch.IDs {
		w.text(id)
	}
	w.number(len(batch.Work))
	for i := range batch.Work {
		w.work(&batch.Work[i])
	}
	// A column's last value is read as a whole word, however narrow it is.
	return append(w, make([]byte, wordBytes)...)
}

// unpack is the inverse of pack. The batch shares no memory with packed.
func unpack(packed []byte) *model.Batch {
	r := reader(packed)
	batch := &model.Batch{Events: make([]model.Event, r.number())}
	for tile := range slices.Chunk(wordsOf(batch.Events), tileLength) {
		for word := range len(eventWords{}) {
			r.column(tile, word)
		}
	}
	batch.IDs = sliceOf[string](r.number())
	for i := range batch.IDs {
		batch.IDs[i] = r.text()
	}
	batch.Work = sliceOf[model.Work](r.number())
	for i := range batch.Work {
		r.work(&batch.Work[i])
	}
	return batch
}

// sliceOf is make, but gives nil for no elements, as readers do.
func sliceOf[T any](length int) []T { return slices.Grow([]T(nil), length)[:length] }

type writer []byte

func (w *writer) bits(n uint64) { *w = binary.AppendUvarint(*w, n) }
func (w *writer) number(n int)  { w.bits(uint64(n)) }

func (w *writer) text(text string) {
	w.number(len(text))
	*w = append(*w, text...)
}

// column writes one word of the first event, and of each event the bytes in which any differs from it.
func (w *writer) column(events []eventWords, word int) {
	first := events[0][word]
	varying := varyingBits(events, word, first)
	shift := bits.TrailingZeros64(varying) & 63
	width := (bits.Len64(varying>>shift) + 7) / 8
	w.bits(first)
	w.number(shift)
	if w.number(width); width == 0 {
		return
	}
	start, end := len(*w), len(*w)+width*len(events)
	out := slices.Grow(*w, end-start+wordBytes)[:end+wordBytes]
	narrow(out[start:], events, word, width, shift, first)
	*w = out[:end]
}

// The three loops over events are functions of their own, so that their variables stay in registers.

//go:noinline
func varyingBits(events []eventWords, word int, first uint64) (varying uint64) {
	_ = events[0][word]
	for i := range events {
		varying |= events[i][word] ^ first
	}
	return varying
}

//go:noinline
func narrow(out []byte, events []eventWords, word, width, shift int, first uint64) {
	_ = events[0][word]
	for i, at := 0, 0; i < len(events); i, at = i+1, at+width {
		binary.LittleEndian.PutUint64(out[at:at+wordBytes:at+wordBytes], (events[i][word]^first)>>(shift&63))
	}
}

//go:noinline
func widen(in []byte, events []eventWords, word, width, shift int, first uint64) {
	_ = events[0][word]
	mask := uint64(1)<<(8*width) - 1
	for i, at := 0, 0; i < len(events); i, at = i+1, at+width {
		events[i][word] = first ^ (binary.LittleEndian.Uint64(in[at:at+wordBytes:at+wordBytes])&mask)<<(shift&63)
	}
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

// column fills one word of events that are all zero.
func (r *reader) column(events []eventWords, word int) {
	first, shift, width := r.bits(), r.number(), r.number()
	if first == 0 && width == 0 {
		return
	}
	widen(*r, events, word, width, shift, first)
	*r = (*r)[width*len(events):]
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
