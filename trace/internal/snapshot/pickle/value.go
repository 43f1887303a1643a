// Package pickle decodes Python pickles of plain data, protocols 2 to 5. It executes nothing: an
// opcode that names a class or makes a call is refused. It reads the same data from JSON too.
//
// It is built for files of gigabytes. The bytes are streamed, a value is one word without
// pointers, equal strings are stored once, and a Folder can turn each dict or list into a record
// of the caller's own as soon as it is complete, so that the general form of it is never kept.
package pickle

import (
	"math"

	"github.com/allocsim/allocsim/trace/internal/snapshot/paged"
)

// Kind is the type of a value.
type Kind uint8

// The kinds. Tuples and sets are lists, and bytes are strings.
const (
	// Absent is the kind of the zero Value, which stands for a missing key.
	Absent Kind = iota
	None
	Bool
	Int
	Float
	String
	List
	Dict
	// Folded is a value that a Folder made.
	Folded

	wideInt     // beyond the payload: an index into Document.words
	unsignedInt // the same, above the range of int64
	unfinished  // a container that may still grow: an index into decoder.open
)

var kindNames = [...]string{"missing", "None", "a boolean", "an integer", "a float", "a string", "a list", "a dict", "a dict or a list"}

// String names the kind as a message would: "a list".
func (k Kind) String() string { return kindNames[k] }

// Value is a decoded value: a kind in its low bits, under a number or an index into its Document.
// Equal strings are equal Values.
type Value uint64

const kindBits = 4

func makeValue(kind Kind, payload int) Value { return Value(payload)<<kindBits | Value(kind) }

func (v Value) tag() Kind { return Kind(v & (1<<kindBits - 1)) }

func (v Value) payload() int { return int(v >> kindBits) }

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if tag := v.tag(); tag != wideInt && tag != unsignedInt {
		return tag
	}
	return Int
}

// True reports whether the value is Python's True.
func (v Value) True() bool { return v == makeValue(Bool, 1) }

// Fold returns the value that stands for the caller's record of this class and index.
func Fold(class uint8, index int) Value { return makeValue(Folded, index<<8|int(class)) }

// Unfold returns the index that Fold was given, if the value is a record of this class.
func (v Value) Unfold(class uint8) (index int, ok bool) {
	return v.payload() >> 8, v.tag() == Folded && uint8(v.payload()) == class
}

// Word returns the position of a string in Options.Words, or a number outside that list.
func (v Value) Word() int {
	if v.tag() != String {
		return -1
	}
	return v.payload()
}

// Document holds what the values of one pickle refer to.
type Document struct {
	// Root is the value that was pickled.
	Root       Value
	strings    []string
	containers paged.List[container]
	words      paged.List[uint64] // floats and wide integers
}

type container struct {
	items []Value // for a dict, keys and values in turn
	shape
}

// shape measures a container as if every reference in it were a copy.
type shape struct {
	depth    int
	expanded int64
}

// Int returns an integer that fits an int64. For any other value it returns 0 and false.
func (d *Document) Int(v Value) (int64, bool) {
	switch v.tag() {
	case Int:
		return int64(v) >> kindBits, true
	case wideInt:
		return int64(*d.words.At(v.payload())), true
	}
	return 0, false
}

// Bits is like Int, and gives 64 bits whether they were written signed or unsigned, as addresses are.
func (d *Document) Bits(v Value) (uint64, bool) {
	if v.tag() == unsignedInt {
		return *d.words.At(v.payload()), true
	}
	n, ok := d.Int(v)
	return uint64(n), ok
}

// Float returns a float, or an integer as one.
func (d *Document) Float(v Value) (float64, bool) {
	if v.tag() == Float {
		return math.Float64frombits(*d.words.At(v.payload())), true
	}
	n, ok := d.Int(v)
	return float64(n), ok
}

// Text returns a string, or "" for any other value. It need not be valid UTF-8.
func (d *Document) Text(v Value) string {
	if v.tag() != String {
		return ""
	}
	return d.strings[v.payload()]
}

// Items returns the elements of a list, or nil for any other value.
func (d *Document) Items(v Value) []Value {
	if v.tag() != List {
		return nil
	}
	return d.containers.At(v.payload()).items
}

// Get returns what a dict has under a key, or the zero Value.
func (d *Document) Get(dict Value, key string) Value {
	if dict.tag() != Dict {
		return 0
	}
	pairs := d.containers.At(dict.payload()).items
	for i := len(pairs) - 2; i >= 0; i -= 2 {
		if pairs[i].tag() == String && d.Text(pairs[i]) == key {
			return pairs[i+1]
		}
	}
	return 0
}

func (d *Document) box(kind Kind, bits uint64) Value {
	*d.words.Add() = bits
	return makeValue(kind, d.words.Len()-1)
}

func (d *Document) integer(n int64) Value {
	if n<<kindBits>>kindBits != n {
		return d.box(wideInt, uint64(n))
	}
	return Value(n)<<kindBits | Value(Int)
}
