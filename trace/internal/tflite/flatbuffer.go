package tflite

import (
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/internal/infile"
)

// flatBuffer reads a FlatBuffer and checks every bound. After the first fault all reads give zero
// and all vectors are empty, so a caller need look at err only once.
type flatBuffer struct {
	data []byte
	err  error
	// Tables can share their parts, so a small file can stand for a huge model. visits is how many
	// more items may be read.
	visits int64
	limits infile.Limits
}

func newFlatBuffer(data []byte, limits infile.Limits) *flatBuffer {
	return &flatBuffer{data: data, limits: limits, visits: int64(len(data)) * int64(min(limits.Expansion, 1<<20))}
}

// visit charges for reading some items, and reports whether reading may go on.
func (f *flatBuffer) visit(items int64) bool {
	if f.visits -= items; f.visits < 0 && f.err == nil {
		f.err = f.limits.TooExpansive("for each of its bytes, the model refers to more items than")
	}
	return f.err == nil
}

func (f *flatBuffer) bytes(at, length int64) []byte {
	if f.err == nil && (at < 0 || at+length > int64(len(f.data))) {
		f.err = &infile.Fault{Offset: at, Err: fmt.Errorf("%w, which has %d bytes: it is cut off or damaged", errOutside, len(f.data))}
	}
	if f.err != nil {
		return nil
	}
	return f.data[at : at+length]
}

var errOutside = errors.New("the model refers to data outside the file")

// unsigned reads a little-endian number of width bytes.
func (f *flatBuffer) unsigned(at, width int64) (n int64) {
	for i, b := range f.bytes(at, width) {
		n |= int64(b) << (8 * i)
	}
	return n
}

// follow returns the position that the offset at a position points to.
func (f *flatBuffer) follow(at int64) int64 { return at + f.unsigned(at, 4) }

func (f *flatBuffer) root() table { return table{f, f.follow(0)} }

// table is a record whose fields go by slot. One at position 0 is absent, and has no fields.
type table struct {
	*flatBuffer
	at int64
}

// field returns the position of a field, or 0 if the table leaves it out.
func (t table) field(slot int64) int64 {
	if t.at == 0 {
		return 0
	}
	directory, entry := t.at-int64(int32(t.unsigned(t.at, 4))), 4+2*slot
	if entry+2 > t.unsigned(directory, 2) {
		return 0
	}
	if offset := t.unsigned(directory+entry, 2); offset != 0 {
		return t.at + offset
	}
	return 0
}

// number returns an unsigned field of width bytes, which is 0 by default.
func (t table) number(slot, width int64) int64 {
	if at := t.field(slot); at != 0 {
		return t.unsigned(at, width)
	}
	return 0
}

func (t table) child(slot int64) table {
	if at := t.field(slot); at != 0 {
		return table{t.flatBuffer, t.follow(at)}
	}
	return table{flatBuffer: t.flatBuffer}
}

// vector returns the position and the content of a vector whose items have width bytes.
func (t table) vector(slot, width int64) (at int64, content []byte) {
	if at = t.child(slot).at; at == 0 {
		return 0, nil
	}
	return at + 4, t.bytes(at+4, width*t.unsigned(at, 4))
}

func (t table) text(slot int64) string {
	if _, content := t.vector(slot, 1); t.visit(int64(len(content))) {
		return string(content)
	}
	return ""
}

// integers returns a vector of signed 32-bit numbers.
func (t table) integers(slot int64) []int {
	at, content := t.vector(slot, 4)
	return t.integersAt(at, len(content)/4)
}

func (f *flatBuffer) integersAt(at int64, count int) []int {
	if !f.visit(8 * int64(count)) {
		return nil
	}
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = int(int32(f.unsigned(at+4*int64(i), 4)))
	}
	return numbers
}

func (t table) tables(slot int64) []table {
	// A table takes about this much memory once it is decoded, and is charged as many items.
	const decodedBytes = 128
	at, content := t.vector(slot, 4)
	if !t.visit(decodedBytes * int64(len(content)/4)) {
		return nil
	}
	tables := make([]table, len(content)/4)
	for i := range tables {
		tables[i] = table{t.flatBuffer, t.follow(at + 4*int64(i))}
	}
	return tables
}
