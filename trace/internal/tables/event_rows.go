package tables

import (
	"hash/fnv"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// eventRow is a row of the event table, not yet paired with other rows.
type eventRow struct {
	model.Event
	id blockID
	// work.Name also holds a block's name in Parquet that we wrote, and work.Bytes a Block's Held.
	work               model.Work
	buffers            string
	hasStream, hasTime bool
}

// eventRows reads the event table.
type eventRows struct {
	*table.Reader
	// native says that the file has our header, in which ids are only slots.
	native bool
	row    eventRow
}

// parse fills row from the current row's cells.
func (r *eventRows) parse() error {
	row := &r.row
	row.Event = model.Event{Op: r.op()}
	if hasBlock(row.Op) {
		row.id = r.id()
	}
	if row.Size = r.Size(colSize); row.Size == 0 && (begins(row.Op) || isEvidence(row.Op)) {
		r.RequireNumber(colSize)
	}
	if row.hasStream = !r.Absent(colStream); row.hasStream {
		row.Stream = r.stream()
	}
	if row.hasTime = !r.Absent(colTime); row.hasTime {
		row.Time = units.Nanos(r.Rounded(colTime))
	}
	r.parseAttributes(&row.Event)
	switch {
	case hasWork(row.Op) || isStarting(row.Op):
		r.parseWork(row)
	case r.native && !r.Empty(colName):
		row.work.Name = r.Text(colName)
	default:
		row.work.Name = ""
	}
	return r.Fault()
}

func (r *eventRows) parseAttributes(e *model.Event) {
	if !r.Empty(colAlignment) {
		e.Alignment = parseAlignment(r.Reader, colAlignment)
	}
	if !r.Empty(colPool) {
		e.Pool = model.Pool(r.Count(colPool, math.MaxUint16))
	}
	if !r.Empty(colAddress) {
		e.Address = units.Address(r.Uint(colAddress))
	}
	if r.native && !r.Empty(colStack) {
		e.Stack = int32(r.Count(colStack, math.MaxInt32))
	}
	e.Pinned = !r.Empty(colPinned) && r.Bool(colPinned)
	e.Failed = !r.Empty(colFailed) && r.Bool(colFailed)
	if e.Failed && e.Op != model.Alloc {
		r.Reject(colFailed, "is only for an alloc")
	}
	if !r.Empty(colPlace) {
		// Version 1 of the format lets a file have a column of its own with this name, so it must still open.
		if place := slices.Index(placeNames, keyword(r.Text(colPlace))); place == 0 || place > 0 && e.Op == model.Alloc && e.Address != 0 {
			e.Place = model.Place(place)
		} else {
			r.Note("Values of place other than saved and restored on an alloc with an address were left out", r.Row())
		}
	}
}

func parseAlignment(rows *table.Reader, column int) uint32 {
	alignment := rows.Size(column)
	if alignment > math.MaxUint32 {
		rows.Reject(column, "is too large: it must be under 4 GiB")
	}
	return uint32(alignment)
}

func (r *eventRows) parseWork(row *eventRow) {
	row.buffers = r.Text(colBuffers)
	row.work = model.Work{
		Name:       r.Text(colName),
		Operations: r.Count(colOperations, math.MaxInt64),
		Bytes:      r.Size(colBytes),
		Duration:   units.Nanos(r.Rounded(colDuration)),
		Occupancy:  r.Float(colOccupancy),
	}
	if row.work.Duration < 0 || row.work.Duration > model.MaxTime {
		r.Reject(colDuration, "is negative or too large")
	}
	// Version 1 of the format lets a file have a column of its own with this name, so it must still open.
	if weights, valid := r.SizeIfValid(colWeights); valid && weights <= row.work.Bytes {
		row.work.Weights = weights
	} else {
		r.Note("Values of weight_bytes that are no size within the row's bytes were left out", r.Row())
	}
	if row.work.Occupancy < 0 || row.work.Occupancy > 100 {
		r.Reject(colOccupancy, "is not a percentage from 0 to 100")
	}
	if row.Op == model.Compute && !r.Empty(colKind) {
		name := keyword(r.Text(colKind))
		kind := slices.Index(kindNames, name)
		if kind < 0 {
			r.Reject(colKind, "is unknown: "+suggest.Hint(name, kindNames))
		}
		row.work.Kind = model.WorkKind(kind)
	}
}

func (r *eventRows) op() model.Op {
	text := r.Bytes(colOp)
	switch string(text) {
	case "alloc":
		return model.Alloc
	case "free":
		return model.Free
	}
	if op, ok := opsByName[string(text)]; ok {
		return op
	}
	name := keyword(r.Text(colOp))
	op, ok := opsByName[name]
	if !ok {
		r.Reject(colOp, "is unknown: "+suggest.Hint(name, slices.Sorted(maps.Keys(opsByName))))
	}
	return op
}

// keyword spells a word as the format does: "Empty Cache" gives "empty_cache".
func keyword(text string) string {
	const longest = 40
	words := strings.FieldsFunc(strings.ToLower(text[:min(len(text), longest)]), func(r rune) bool {
		return unicode.IsSpace(r) || r == '-'
	})
	return strings.Join(words, "_")
}

func (r *eventRows) id() blockID {
	if number, ok := r.Index(colID); ok {
		return blockID{number: number}
	}
	if r.Empty(colID) {
		r.Reject(colID, "")
	}
	return blockID{text: r.Text(colID)}
}

// spreadsheetError matches what a spreadsheet saves for a value that it has lost, such as #REF! or ###.
var spreadsheetError = regexp.MustCompile(`^#[#A-Z]`)

// stream reads a handle, or makes one of a name such as "copy" or "7 (copy)".
func (r *eventRows) stream() model.Stream {
	if number, ok := r.Index(colStream); ok {
		return model.Stream(number)
	}
	name := r.Bytes(colStream)
	if !unicode.IsLetter(rune(name[0])) && (r.IsNumber(colStream) || spreadsheetError.Match(name)) {
		return model.Stream(r.Uint(colStream))
	}
	if strings.EqualFold(string(name), "default") {
		return 0
	}
	hash := fnv.New64a()
	_, _ = hash.Write(name) // A hash never fails.
	return model.Stream(hash.Sum64() | 1<<63)
}
