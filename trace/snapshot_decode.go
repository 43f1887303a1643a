package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/allocsim/allocsim/internal/paged"
	"github.com/allocsim/allocsim/internal/pickle"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// The classes of folded values.
const (
	foldedEntry = iota
	foldedFrame
	foldedStack
	foldedPair // two small numbers, as a pool's id is; they lie in the index itself
)

const pairBits = 24

// snapshotFile is a decoded snapshot. Entries, frames and stacks, which are nearly all of a file,
// become records as they are read; the rest stays in the document.
type snapshotFile struct {
	*pickle.Document
	size    int64
	entries paged.List[snapshotEntry]
	frames  []Frame
	stacks  [][]Frame
	streams []Stream
	pools   poolNumbers

	frameIndex  map[frameKey]int
	stackIndex  map[string]int
	streamIndex map[Stream]uint16
	lastStream  uint16
	key         []byte
	oddities    input.Tally
}

type frameKey struct{ file, line, function pickle.Value }

// poolNumbers gives private pools small numbers. The zero value is ready.
type poolNumbers struct {
	byID  map[pickle.Value]Pool
	count Pool
}

// next returns an unused number. Beyond the last, which no real program reaches, pools share it.
func (p *poolNumbers) next() Pool {
	if p.count < math.MaxUint16 {
		p.count++
	}
	return p.count
}

// of returns the number for a pool's id, which is 0 for the default pool and for a missing id.
func (p *poolNumbers) of(id pickle.Value) Pool {
	if pair, ok := id.Unfold(foldedPair); !ok || pair == 0 {
		return 0
	}
	if p.byID == nil {
		p.byID = map[pickle.Value]Pool{}
	}
	if p.byID[id] == 0 {
		p.byID[id] = p.next()
	}
	return p.byID[id]
}

func decodeSnapshot(in *input.File, limits input.Limits) (*snapshotFile, error) {
	content, err := in.Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	f := &snapshotFile{
		size: in.Size, frameIndex: map[frameKey]int{}, stackIndex: map[string]int{},
		streams: []Stream{0}, streamIndex: map[Stream]uint16{0: 0},
	}
	var end int64
	f.Document, end, err = pickle.Decode(content, pickle.Options{
		Size: in.Size, Nesting: limits.Nesting, Memo: limits.PickleMemo,
		Expansion: int64(min(float64(limits.Expansion)*float64(in.Size), 1<<60)),
		Words:     snapshotWords[:], Folder: f,
	})
	if fault, ok := errors.AsType[*pickle.Error](err); ok {
		switch {
		case errors.Is(err, pickle.ErrNesting):
			fault.Err = limits.TooDeep("it nests deeper than")
		case errors.Is(err, pickle.ErrMemo):
			fault.Err = limits.TooMuchMemo("the values that its memo and containers keep number more than")
		case errors.Is(err, pickle.ErrExpansion):
			fault.Err = limits.TooExpansive("its references expand to more items for each byte than")
		}
		return nil, fault
	}
	if end < in.Size {
		f.oddities.Note("Only the file's first pickle was read, and what follows it was ignored", "byte", end)
	}
	return f, err
}

// FoldDict makes a record of an entry or a frame.
func (f *snapshotFile) FoldDict(d *pickle.Document, pairs []pickle.Value) (pickle.Value, error) {
	var fields [wordCount]pickle.Value
	for i := 0; i < len(pairs); i += 2 {
		if word := pairs[i].Word(); uint(word) < uint(wordCount) {
			fields[word] = pairs[i+1]
		}
	}
	switch {
	case fields[wordAction].Kind() == pickle.String:
		if err := f.addEntry(d, &fields); err != nil {
			return 0, fmt.Errorf("entry %d (%.40q), which ends before here: %w", f.entries.Len()-1, d.Text(fields[wordAction]), err)
		}
		return pickle.Fold(foldedEntry, f.entries.Len()-1), nil
	case fields[wordFilename] != 0:
		return f.frame(d, frameKey{file: fields[wordFilename], line: fields[wordLine], function: fields[wordName]}), nil
	}
	return 0, nil
}

func (f *snapshotFile) addEntry(d *pickle.Document, fields *[wordCount]pickle.Value) (err error) {
	e := f.entries.Add()
	e.time, _ = d.Int(fields[wordTime])
	switch word := fields[wordAction].Word(); {
	case word > int(actionAnnotate):
		f.noteUnknown(d.Text(fields[wordAction]))
		fallthrough
	case word >= int(actionSnapshot):
		e.action = actionNone
		return nil
	default:
		e.action = snapshotAction(word)
	}
	if e.size, err = snapshotSize(d, fields[wordSize], "size"); err != nil {
		return err
	}
	address, ok := d.Bits(fields[wordAddr])
	if e.action == actionOOM {
		if address, ok = d.Bits(fields[wordDeviceFree]); !ok || address > uint64(units.MaxBytes) {
			address = unknownDeviceFree
		}
	} else if !ok || address+uint64(e.size) < address {
		return fmt.Errorf("\"addr\" is %v, not an address", fields[wordAddr].Kind())
	}
	e.address, e.stack = units.Address(address), stackOf(fields[wordFrames])
	if _, e.hasPool = fields[wordPoolID].Unfold(foldedPair); e.hasPool {
		e.region = int32(f.pools.of(fields[wordPoolID]))
	}
	e.stream, err = f.stream(d, fields[wordStream])
	return err
}

// unknownDeviceFree is the address of an oom entry that does not say what the driver had left.
const unknownDeviceFree = math.MaxUint64

func (f *snapshotFile) noteUnknown(action string) {
	const mostKinds = 8
	what := "Entries with further unknown actions were skipped"
	if f.oddities.Kinds() < mostKinds {
		what = fmt.Sprintf("Entries with the unknown action %.40q were skipped", action)
	}
	f.oddities.Note(what, "entry", int64(f.entries.Len()-1))
}

func snapshotSize(d *pickle.Document, v pickle.Value, key string) (units.Bytes, error) {
	size, ok := d.Int(v)
	switch {
	case v.Kind() != pickle.Int:
		return 0, fmt.Errorf("%q is %v, not a number of bytes", key, v.Kind())
	case ok && size < 0:
		return 0, fmt.Errorf("%q is negative: %d", key, size)
	case !ok || units.Bytes(size) > units.MaxBytes:
		return 0, fmt.Errorf("%q is above %v", key, units.MaxBytes)
	}
	return units.Bytes(size), nil
}

func snapshotStream(d *pickle.Document, v pickle.Value) (Stream, error) {
	handle, ok := d.Bits(v)
	if !ok && v != 0 {
		return 0, fmt.Errorf("\"stream\" is %v, not a handle", v.Kind())
	}
	return Stream(handle), nil
}

func (f *snapshotFile) stream(d *pickle.Document, v pickle.Value) (uint16, error) {
	stream, err := snapshotStream(d, v)
	if err != nil || stream == f.streams[f.lastStream] {
		return f.lastStream, err
	}
	index, ok := f.streamIndex[stream]
	if !ok {
		if len(f.streams) > math.MaxUint16 {
			return 0, fmt.Errorf("the snapshot has more than %d streams", len(f.streams))
		}
		index = uint16(len(f.streams))
		f.streams, f.streamIndex[stream] = append(f.streams, stream), index
	}
	f.lastStream = index
	return index, nil
}

func (f *snapshotFile) frame(d *pickle.Document, key frameKey) pickle.Value {
	index, ok := f.frameIndex[key]
	if !ok {
		line, _ := d.Int(key.line)
		index = len(f.frames)
		f.frameIndex[key] = index
		f.frames = append(f.frames, Frame{
			File: strings.ToValidUTF8(d.Text(key.file), "\ufffd"), Line: int(line), Function: strings.ToValidUTF8(d.Text(key.function), "\ufffd"),
		})
	}
	return pickle.Fold(foldedFrame, index)
}

// FoldList makes a record of a stack, one for all that are equal, or of a pool's id.
func (f *snapshotFile) FoldList(d *pickle.Document, items []pickle.Value) pickle.Value {
	if len(items) == 2 && items[0].Kind() == pickle.Int {
		first, _ := d.Bits(items[0])
		if second, ok := d.Bits(items[1]); ok && (first|second)>>pairBits == 0 {
			return pickle.Fold(foldedPair, int(first<<pairBits|second))
		}
	}
	f.key = f.key[:0]
	for _, item := range items {
		frame, ok := item.Unfold(foldedFrame)
		if !ok {
			return 0
		}
		f.key = binary.AppendUvarint(f.key, uint64(frame))
	}
	if len(items) == 0 {
		return 0
	}
	index, ok := f.stackIndex[string(f.key)]
	if !ok {
		stack := make([]Frame, len(items))
		for i, item := range items {
			frame, _ := item.Unfold(foldedFrame)
			stack[i] = f.frames[frame]
		}
		index = len(f.stacks)
		f.stacks, f.stackIndex[string(f.key)] = append(f.stacks, stack), index
	}
	return pickle.Fold(foldedStack, index)
}

// stackOf returns a list of frames as Event.Stack numbers it.
func stackOf(frames pickle.Value) int32 {
	if index, ok := frames.Unfold(foldedStack); ok {
		return int32(index + 1)
	}
	return 0
}
