package tables

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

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
func ReadRMMLog(in *input.File, _ *int) (*model.Header, model.Source, error) {
	file := csvFile(in, rmmColumns)
	header := &model.Header{Clock: model.HostClock, Recorded: model.Recorded{
		Presumed:     allocator.RMMPool{}.String(),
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
	return header, input.Streamed(func(out *input.Batcher) error {
		var live input.Pairing[units.Address]
		for _, block := range starting {
			live.Begin(block.Address)
		}
		return eachRMMCall(file, &input.Tally{}, func(e model.Event, _ int64) (bool, error) {
			switch {
			case e.Failed:
				e.Slot = live.Vacant()
			case e.Op == model.Alloc:
				e.Slot, _ = live.Begin(e.Address)
			default:
				e.Slot, _ = live.End(e.Address)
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
	if e.Size = rows.Size(rmmSize); rows.Absent(rmmSize) {
		rows.Reject(rmmSize, "is not a number")
	}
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
	if rows.Absent(column) {
		rows.Reject(column, "is not a number")
	}
	return rows.Uint(column)
}
