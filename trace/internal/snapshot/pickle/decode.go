package pickle

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/trace/internal/snapshot/paged"
)

// Options says how to decode. The Folder and every limit must be set.
type Options struct {
	// Size is the length of the input, against which every length in it is checked.
	Size int64
	// Limits.PickleMemo bounds the values that are remembered or kept. Limits.Expansion bounds those
	// in a container if every reference in it is taken for a copy; a folded value counts as one.
	Limits infile.Limits
	// Words are distinct strings that Value.Word will know by their positions.
	Words  []string
	Folder Folder
}

// Folder is offered every dict and list once it is complete, inner ones first. It returns a value
// to stand for it, or the zero Value to have it kept as it is. It must not keep the slice.
type Folder interface {
	// FoldDict gets keys and values in turn.
	FoldDict(d *Document, pairs []Value) (Value, error)
	FoldList(d *Document, items []Value) Value
}

// Detect reports whether data begins as a pickle of protocol 2 or later does.
func Detect(head []byte) bool {
	const plausibleProtocol = 9
	return len(head) >= 2 && head[0] == opProto && head[1] >= 2 && head[1] <= plausibleProtocol
}

const keepsTooMuch = "the values that its memo and containers keep number more than"

type decoder struct {
	*Document
	opts     Options
	in       stream
	stack    []Value
	marks    []int // lengths of the stack
	memo     paged.List[Value]
	interned map[string]Value
	open     []openContainer
	idle     []int // unused indexes of open
	// room is how many more words of memory the pickle may take.
	room int
	// maxExpanded is Limits.Expansion for the whole input.
	maxExpanded int64
	// opOffset is the offset of the opcode that is running.
	opOffset int64
}

func newDecoder(source io.Reader, opts Options) *decoder {
	d := &decoder{
		Document: &Document{}, opts: opts, in: stream{source: source, size: opts.Size},
		interned: map[string]Value{}, maxExpanded: int64(min(float64(opts.Limits.Expansion)*float64(opts.Size), 1<<60)),
	}
	for _, word := range opts.Words {
		d.intern([]byte(word))
	}
	d.room = opts.Limits.PickleMemo
	return d
}

// Decode reads one pickle. It returns the offset of its end, too. The error is an *infile.Fault at the opcode.
func Decode(source io.Reader, opts Options) (doc *Document, end int64, err error) {
	d := newDecoder(source, opts)
	if err := d.run(); err != nil {
		return nil, 0, &infile.Fault{Offset: d.opOffset, Err: err}
	}
	return d.Document, d.in.offset(), nil
}

func (d *decoder) run() error {
	// A stack is copied as it grows, so each place on it counts several times.
	const stackCost = 8
	for {
		d.pushSimple()
		d.opOffset = d.in.offset()
		if d.room < stackCost*(len(d.stack)+len(d.marks)) {
			return d.opts.Limits.TooMuchMemo(keepsTooMuch)
		}
		op, err := d.in.take(1)
		if err != nil {
			return err
		}
		if op[0] == opStop {
			return d.stop()
		}
		if err := d.step(op[0]); err != nil {
			return err
		}
	}
}

// pushSimple is the fast path: it runs the opcodes that only push a number or a remembered value,
// which are four in five. It leaves whatever is unusual or wrong to step.
func (d *decoder) pushSimple() {
	const longest = 10 // an opcode, a length and eight bytes
	data, stack := d.in.buffer[d.in.next:], d.stack
	for len(data) >= longest {
		var v Value
		length, index := 0, -1
		switch data[0] {
		case opBinGet:
			length, index = 2, int(data[1])
		case opLongBinGet:
			length, index = 5, int(binary.LittleEndian.Uint32(data[1:]))
		case opBinInt1:
			length, v = 2, makeValue(Int, int(data[1]))
		case opBinInt:
			length, v = 5, Value(int32(binary.LittleEndian.Uint32(data[1:])))<<kindBits|Value(Int)
		case opLong1:
			if n := int(data[1]); n >= 1 && n <= 7 {
				unused := (64 - 8*n) & 63
				number := int64(binary.LittleEndian.Uint64(data[2:])) << unused >> unused
				length, v = 2+n, Value(number)<<kindBits|Value(Int)
			}
		}
		if uint(index) < uint(d.memo.Len()) {
			v = *d.memo.At(index)
		}
		if v == 0 || v.tag() == unfinished {
			break
		}
		data, stack = data[length:], append(stack, v)
	}
	d.in.next, d.stack = len(d.in.buffer)-len(data), stack
}

func (d *decoder) step(op byte) error {
	switch op {
	case opMark:
		d.marks = append(d.marks, len(d.stack))
		return nil
	case opMemoize:
		return d.remember(uint64(d.memo.Len()))
	case opBinPut, opLongBinPut, opBinGet, opLongBinGet:
		return d.useMemo(op)
	case opEmptyDict:
		return d.begin(Dict)
	case opEmptyList, opEmptySet:
		return d.begin(List)
	case opSetItem:
		return d.extend(Dict, len(d.stack)-2)
	case opAppend:
		return d.extend(List, len(d.stack)-1)
	case opSetItems:
		return d.extend(Dict, d.popMark())
	case opAppends, opAddItems:
		return d.extend(List, d.popMark())
	case opEmptyTuple:
		return d.tuple(len(d.stack))
	case opTuple1, opTuple2, opTuple3:
		return d.tuple(len(d.stack) - 1 - int(op-opTuple1))
	case opTuple, opFrozenSet:
		return d.tuple(d.popMark())
	case opFrame:
		_, err := d.in.length(8)
		return err
	case opProto:
		protocol, err := d.in.number(1)
		if err == nil && (protocol < 2 || protocol > 5) {
			return fmt.Errorf("it is a pickle of protocol %d, and only 2 to 5 are read", protocol)
		}
		return err
	}
	v, err := d.scalar(op)
	d.stack = append(d.stack, v)
	return err
}

func (d *decoder) scalar(op byte) (Value, error) {
	switch op {
	case opNone:
		return makeValue(None, 0), nil
	case opNewFalse:
		return makeValue(Bool, 0), nil
	case opNewTrue:
		return makeValue(Bool, 1), nil
	case opBinInt1, opBinInt2, opBinInt:
		n, err := d.in.number(width(op))
		return d.integer(int64(int32(n))), err
	case opLong1, opLong4:
		return d.long(width(op))
	case opBinFloat:
		data, err := d.in.take(8)
		if err != nil {
			return 0, err
		}
		d.room--
		return d.box(Float, binary.BigEndian.Uint64(data)), nil
	case opShortBinUnicode, opShortBinBytes, opShortBinString, opBinUnicode, opBinBytes, opBinString,
		opBinUnicode8, opBinBytes8, opByteArray8:
		return d.text(width(op))
	}
	return 0, d.refuse(op)
}

// width returns the length of the number that follows an opcode.
func width(op byte) int {
	switch op {
	case opBinInt2:
		return 2
	case opBinInt, opLong4, opLongBinGet, opLongBinPut, opBinUnicode, opBinBytes, opBinString:
		return 4
	case opBinUnicode8, opBinBytes8, opByteArray8:
		return 8
	}
	return 1
}

// long reads an integer in two's complement. An unsigned one of 64 bits takes nine bytes.
func (d *decoder) long(width int) (Value, error) {
	length, err := d.in.length(width)
	if err != nil {
		return 0, err
	}
	data, err := d.in.take(min(length, 9))
	if err != nil {
		return 0, err
	}
	d.room--
	n := int64(littleEndian(data[:min(length, 8)]))
	switch {
	case length <= 8:
		unused := 64 - 8*length
		return d.integer(n << unused >> unused), nil
	case length == 9 && data[8] == byte(n>>63):
		return d.integer(n), nil
	case length == 9 && data[8] == 0:
		return d.box(unsignedInt, uint64(n)), nil
	}
	return 0, fmt.Errorf("an integer of %d bytes does not fit 64 bits", length)
}

func (d *decoder) text(width int) (Value, error) {
	length, err := d.in.length(width)
	if err != nil {
		return 0, err
	}
	if length/4 > d.room { // It is held twice for a moment.
		return 0, d.opts.Limits.TooMuchMemo(keepsTooMuch)
	}
	data, err := d.in.take(length)
	return d.intern(data), err
}

func (d *decoder) intern(data []byte) Value {
	v, ok := d.interned[string(data)]
	if !ok {
		const overhead = 8
		text := string(data)
		v = makeValue(String, len(d.strings))
		d.strings, d.interned[text] = append(d.strings, text), v
		d.room -= overhead + len(text)/8
	}
	return v
}

func (d *decoder) stop() (err error) {
	if len(d.stack) != 1 || len(d.marks) != 0 {
		return fmt.Errorf("the pickle ends with %d values, not one: the file is damaged", len(d.stack)+len(d.marks))
	}
	d.Root, err = d.finish(d.stack[0])
	return err
}
