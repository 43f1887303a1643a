package dump

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/snapshot/paged"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickle"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// The keys of entries and frames, as positions in words.
const (
	wordAction = int(annotate) + 1 + iota
	wordAddr
	wordDeviceFree
	wordSize
	wordStream
	wordTime
	wordFrames
	wordPoolID
	wordFilename
	wordLine
	wordName
	wordCount
)

// words are the strings that the pickle decoder knows by number: the actions, then the keys.
var words = [wordCount]string{
	"alloc", "free_requested", "free_completed", "segment_alloc", "segment_free", "segment_map", "segment_unmap",
	"oom", "workspace_snapshot", "snapshot", "annotate",
	"action", "addr", "device_free", "size", "stream", "time_us", "frames", "pool_id", "filename", "line", "name",
}

// The kinds of record that the pickle's dicts and lists are folded into; see pickle.Folder.
const (
	foldedEntry = iota
	foldedFrame
	foldedStack
	foldedPair // a pool's id: its two numbers are packed into the index
)

// file is a decoded pickle. Entries, frames and stacks, which are nearly all of a file,
// become records as they are read; all else stays in the Document.
type file struct {
	*pickle.Document
	size    int64
	entries paged.List[Entry]
	frames  []model.Frame
	stacks  [][]model.Frame
	streams []model.Stream
	pools   PoolCount
	// namesPools says that some entry has a pool_id.
	namesPools bool

	frameIndex  map[frameKey]int
	poolIndex   map[pickle.Value]model.Pool
	stackIndex  map[string]int
	streamIndex map[model.Stream]uint16
	lastStream  uint16
	key         []byte // scratch space for a key of stackIndex
	oddities    input.Tally
}

type frameKey struct{ file, line, function pickle.Value }

// PoolCount is how many private pools have been given a number.
type PoolCount model.Pool

// Next returns an unused number. Beyond the last, which no real program reaches, pools share it.
func (c *PoolCount) Next() model.Pool {
	*c = min(*c, math.MaxUint16-1) + 1
	return model.Pool(*c)
}

// pool returns the number for a pool's id, which is 0 for the default pool and for a missing id.
func (f *file) pool(id pickle.Value) model.Pool {
	if pair, ok := id.Unfold(foldedPair); !ok || pair == 0 {
		return 0
	}
	if f.poolIndex[id] == 0 {
		f.poolIndex[id] = f.pools.Next()
	}
	return f.poolIndex[id]
}

func decode(in *infile.File) (*file, error) {
	head, err := in.Head()
	if err != nil {
		return nil, err
	}
	content, err := in.Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	f := &file{
		size: in.Size, frameIndex: map[frameKey]int{}, stackIndex: map[string]int{},
		streams: []model.Stream{0}, streamIndex: map[model.Stream]uint16{0: 0}, poolIndex: map[pickle.Value]model.Pool{},
	}
	opts := pickle.Options{Size: in.Size, Limits: in.Limits, Words: words[:], Folder: f}
	if !pickle.Detect(head) {
		f.Document, err = pickle.DecodeJSON(plaintext.Decode(content), opts)
		return f, err
	}
	var end int64
	if f.Document, end, err = pickle.Decode(content, opts); err != nil {
		return nil, err
	}
	if end < in.Size {
		f.oddities.Note("Only the file's first pickle was read, and what follows it was ignored", "byte", end)
	}
	return f, nil
}

// FoldDict makes a record of an entry or a frame.
func (f *file) FoldDict(d *pickle.Document, pairs []pickle.Value) (pickle.Value, error) {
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

func (f *file) addEntry(d *pickle.Document, fields *[wordCount]pickle.Value) (err error) {
	e := f.entries.Add()
	e.Time, _ = d.Int(fields[wordTime])
	switch word := fields[wordAction].Word(); {
	case word > int(annotate):
		f.noteUnknown(d.Text(fields[wordAction]))
		fallthrough
	case word >= int(snapshotTaken):
		e.Action = Skip
		return nil
	default:
		e.Action = Action(word)
	}
	if e.Size, err = readSize(d, fields[wordSize], "size"); err != nil {
		return err
	}
	address, ok := d.Bits(fields[wordAddr])
	if e.Action == OOM {
		if address, ok = d.Bits(fields[wordDeviceFree]); !ok || address > uint64(units.MaxBytes) {
			address = unknownDeviceFree
		}
	} else if !ok || address+uint64(e.Size) < address {
		return fmt.Errorf("\"addr\" is %v, not an address", fields[wordAddr].Kind())
	}
	e.Address, e.Stack = units.Address(address), stackOf(fields[wordFrames])
	if _, e.HasPool = fields[wordPoolID].Unfold(foldedPair); e.HasPool {
		e.Region, f.namesPools = int32(f.pool(fields[wordPoolID])), true
	}
	e.Stream, err = f.stream(d, fields[wordStream])
	return err
}

func (f *file) noteUnknown(action string) {
	const mostKinds = 8
	what := "Entries with further unknown actions were skipped"
	if f.oddities.Kinds() < mostKinds {
		what = fmt.Sprintf("Entries with the unknown action %.40q were skipped", action)
	}
	f.oddities.Note(what, "entry", int64(f.entries.Len()-1))
}

func readSize(d *pickle.Document, v pickle.Value, key string) (units.Bytes, error) {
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

func readStream(d *pickle.Document, v pickle.Value) (model.Stream, error) {
	handle, ok := d.Bits(v)
	if !ok && v != 0 {
		return 0, fmt.Errorf("\"stream\" is %v, not a handle", v.Kind())
	}
	return model.Stream(handle), nil
}

func (f *file) stream(d *pickle.Document, v pickle.Value) (uint16, error) {
	stream, err := readStream(d, v)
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

func (f *file) frame(d *pickle.Document, key frameKey) pickle.Value {
	index, ok := f.frameIndex[key]
	if !ok {
		line, _ := d.Int(key.line)
		index = len(f.frames)
		f.frameIndex[key] = index
		f.frames = append(f.frames, model.Frame{
			File: strings.ToValidUTF8(d.Text(key.file), "\ufffd"), Line: int(line), Function: strings.ToValidUTF8(d.Text(key.function), "\ufffd"),
		})
	}
	return pickle.Fold(foldedFrame, index)
}

// FoldList makes a record of a pool's id or of a stack. Equal stacks share one record.
func (f *file) FoldList(d *pickle.Document, items []pickle.Value) pickle.Value {
	const pairBits = 24
	if len(items) == 2 && items[0].Kind() == pickle.Int {
		first, _ := d.Bits(items[0])
		if second, ok := d.Bits(items[1]); ok && (first|second)>>pairBits == 0 {
			return pickle.Fold(foldedPair, int(first<<pairBits|second))
		}
	}
	if len(items) == 0 {
		return 0
	}
	f.key = f.key[:0]
	for _, item := range items {
		frame, ok := item.Unfold(foldedFrame)
		if !ok {
			return 0
		}
		f.key = binary.AppendUvarint(f.key, uint64(frame))
	}
	index, ok := f.stackIndex[string(f.key)]
	if !ok {
		stack := make([]model.Frame, len(items))
		for i, item := range items {
			frame, _ := item.Unfold(foldedFrame)
			stack[i] = f.frames[frame]
		}
		index = len(f.stacks)
		f.stacks, f.stackIndex[string(f.key)] = append(f.stacks, stack), index
	}
	return pickle.Fold(foldedStack, index)
}

// stackOf returns a list of frames as model.Event numbers its Stack.
func stackOf(frames pickle.Value) int32 {
	if index, ok := frames.Unfold(foldedStack); ok {
		return int32(index + 1)
	}
	return 0
}
