package tables

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/internal/allocator"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

const (
	rmmTime = iota
	rmmAction
	rmmPointer
	rmmSize
	rmmStream
	rmmThread
)

// rmmColumns are those of RMM's logging_resource_adaptor. Release 0.13 has no Thread.
var rmmColumns = []table.Column{
	rmmTime:    {Name: "Time", Required: true},
	rmmAction:  {Name: "Action", Required: true},
	rmmPointer: {Name: "Pointer", Required: true},
	rmmSize:    {Name: "Size", Required: true},
	rmmStream:  {Name: "Stream", Required: true},
	rmmThread:  {Name: "Thread"},
}

// RMM's Python package puts the device in the log's name.
var rmmDevice = regexp.MustCompile(`\.dev(\d{1,3})(\.|$)`)

// ReadRMMLog reads the log twice: a first pass checks it and finds the blocks that were allocated
// before it began, which show only when they are freed; each walk then streams it.
func ReadRMMLog(in *infile.File, _ *int) (*model.Header, model.Source, error) {
	file := csvFile(in, rmmColumns)
	header := &model.Header{Clock: model.HostClock, Recorded: model.Recorded{
		Presumed:     allocator.RMMPool,
		Addresses:    true,
		Unverifiable: "an RMM log says neither which memory resource served the requests nor what that took from the driver",
	}}
	if match := rmmDevice.FindStringSubmatch(filepath.Base(in.Path)); match != nil {
		device, _ := strconv.Atoi(match[1])
		header.Device = &device
	}
	if err := checkRMMLog(file, header); err != nil {
		return nil, nil, err
	}
	starting := header.Start.Blocks
	return header, input.Lent(func(out *input.Batcher) error {
		var live pairing[units.Address]
		for _, block := range starting {
			live.begin(block.Address)
		}
		return eachRMMCall(file, &input.Tally{}, func(e model.Event, _ int64) (bool, error) {
			switch {
			case e.Failed:
				e.Slot = live.vacant()
			case e.Op == model.Alloc:
				e.Slot, _ = live.begin(e.Address)
			default:
				e.Slot, _ = live.end(e.Address)
			}
			out.Add(e)
			return !out.Stopped, nil
		})
	}), nil
}

func checkRMMLog(file tableFile, header *model.Header) error {
	type use struct {
		row  int64
		live bool
	}
	var notes input.Tally
	last := map[units.Address]use{}
	err := eachRMMCall(file, &notes, func(e model.Event, row int64) (bool, error) {
		previous, seen := last[e.Address]
		switch {
		case e.Failed:
			header.Recorded.OOM = &model.OOM{Size: e.Size}
			return true, nil
		case e.Op == model.Alloc && previous.live:
			return false, fmt.Errorf("pointer %v is still live: it was allocated in row %d and has not been freed", e.Address, previous.row)
		case e.Op == model.Free && seen && !previous.live:
			return false, fmt.Errorf("double free of pointer %v, which was already freed in row %d", e.Address, previous.row)
		case e.Op == model.Free && !seen:
			notes.Note("Blocks that are freed but never allocated are older than the log, and count as live from its start; "+
				"older blocks that it never frees are unknown", "row", row)
			header.Start.Blocks = append(header.Start.Blocks, model.Block{Address: e.Address, Size: e.Size, Stream: e.Stream})
		}
		last[e.Address] = use{row: row, live: e.Op == model.Alloc}
		return true, nil
	})
	slices.SortFunc(header.Start.Blocks, func(a, b model.Block) int { return cmp.Compare(a.Address, b.Address) })
	header.Warnings = notes.Warnings()
	return err
}

// eachRMMCall visits the log's calls in file order, as events without slots, while visit wants more.
func eachRMMCall(file tableFile, notes *input.Tally, visit func(e model.Event, row int64) (bool, error)) error {
	return file(func(rows *table.Reader) error {
		rows.Note = func(what string, row int64) { notes.Note(what, "row", row) }
		var clock dayClock
		for more := true; more && rows.Next(); {
			e, err := parseRMMCall(rows)
			// The stream comes last, and is the only cell that a row of full width can have lost.
			stream := rows.Bytes(rmmStream)
			switch {
			case rows.Cut() || rows.Unended() && (len(stream) == 0 || string(stream) == "0x"):
				rows.Note(noteCutRow, rows.Row())
				continue
			case err != nil:
			case e.Size == 0:
				rows.Note(noteZeroSize, rows.Row())
			case e.Address == 0 && e.Op == model.Free:
				rows.Note("Frees of a null pointer were left out", rows.Row())
			default:
				e.Failed = e.Failed || e.Address == 0
				e.Time = clock.advance(e.Time, rows)
				more, err = visit(e, rows.Row())
			}
			if err != nil {
				return atRow(rows, err)
			}
		}
		return rows.Err()
	})
}

// parseRMMCall reads a row; the event's Time is the time of day.
func parseRMMCall(rows *table.Reader) (model.Event, error) {
	var e model.Event
	switch action := rows.Bytes(rmmAction); {
	case bytes.EqualFold(action, []byte("allocate")):
		e.Op = model.Alloc
	case bytes.EqualFold(action, []byte("free")):
		e.Op = model.Free
	case keyword(string(action)) == "allocate_failure":
		e.Op, e.Failed = model.Alloc, true
	default:
		rows.Reject(rmmAction, "is unknown: an RMM log has allocate, free and allocate failure")
	}
	var ok bool
	if e.Time, ok = parseTimeOfDay(rows.Bytes(rmmTime)); !ok {
		rows.Reject(rmmTime, "is not a time of day such as 09:15:02.000123; a spreadsheet may have reformatted it")
	}
	rows.RequireNumber(rmmSize)
	e.Size = rows.Size(rmmSize)
	e.Address, e.Stream = units.Address(rmmHandle(rows, rmmPointer)), model.Stream(rmmHandle(rows, rmmStream))
	// CUDA's handles for the legacy default stream, and for the default stream of each thread.
	const legacy, perThread = 1, 2
	if e.Stream == legacy {
		e.Stream = 0
	} else if e.Stream == perThread && rows.Has(rmmThread) {
		e.Stream = model.Stream(rows.Uint(rmmThread) | 1<<63)
	}
	return e, rows.Fault()
}

func rmmHandle(rows *table.Reader, column int) uint64 {
	if string(rows.Bytes(column)) == "(nil)" {
		return 0
	}
	rows.RequireNumber(column)
	return rows.Uint(column)
}

const (
	oneHour = 3600 * units.Second
	oneDay  = 24 * oneHour
	// longestStepBack is how far a clock may be behind the row before, as between threads or at the
	// end of summer time, before the row is taken to be of the next day.
	longestStepBack = 2 * oneHour
)

// dayClock turns the times of day in a log into times that never fall.
type dayClock struct {
	started bool
	// day is the midnight before the last row, whose time was last; now is the latest time so far.
	day, last, now units.Nanos
}

func (c *dayClock) advance(timeOfDay units.Nanos, rows *table.Reader) units.Nanos {
	const lateRow = 60 * units.Second
	switch step := timeOfDay - c.last; {
	case !c.started:
	case step < -longestStepBack:
		c.day += oneDay
		rows.Note("The time of day starts again, which was taken for midnight", rows.Row())
	case step > oneDay-lateRow:
		c.day -= oneDay
	}
	c.started, c.last = true, timeOfDay
	if c.day+timeOfDay < c.now {
		rows.Note("Time runs backwards, as it can between threads; such rows keep their place and take the time of the row before", rows.Row())
	}
	c.now = max(c.now, c.day+timeOfDay)
	return c.now
}

// parseTimeOfDay reads HH:MM:SS and a fraction after a point, a comma or, as RMM wrote before
// release 21.06, a colon.
func parseTimeOfDay(text []byte) (units.Nanos, bool) {
	var fields [4]units.Nanos
	var digits [4]int
	field := 0
	for _, b := range text {
		switch {
		case b >= '0' && b <= '9' && digits[field] < 9:
			fields[field] = 10*fields[field] + units.Nanos(b-'0')
			digits[field]++
		case digits[field] > 0 && (b == ':' && field < 3 || field == 2 && (b == '.' || b == ',')):
			field++
		default:
			return 0, false
		}
	}
	for ; digits[3] < 9; digits[3]++ {
		fields[3] *= 10
	}
	valid := digits[2] > 0 && fields[0] < 24 && fields[1] < 60 && fields[2] <= 60
	return ((fields[0]*60+fields[1])*60+fields[2])*units.Second + fields[3], valid
}
