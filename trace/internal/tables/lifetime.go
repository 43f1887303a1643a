package tables

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

const (
	lifetimeID = iota
	lifetimeLower
	lifetimeUpper
	lifetimeSize
	lifetimeAlignment
	lifetimeOffset
	lifetimeHint
	lifetimeGaps
)

// lifetimeColumns are those of MiniMalloc's CSV, with its aliases.
var lifetimeColumns = []table.Column{
	lifetimeID:        {Name: "id", Aliases: []string{"buffer", "buffer_id"}, Required: true},
	lifetimeLower:     {Name: "lower", Aliases: []string{"start", "begin"}, Required: true},
	lifetimeUpper:     {Name: "upper", Aliases: []string{"end"}, Required: true},
	lifetimeSize:      {Name: "size", Aliases: []string{"size_bytes"}, Required: true},
	lifetimeAlignment: {Name: "alignment"},
	lifetimeOffset:    {Name: "offset"},
	lifetimeHint:      {Name: "hint"},
	lifetimeGaps:      {Name: "gaps"},
}

// lifetime is a buffer that is live during [lower, upper).
type lifetime struct {
	id           string
	row          int64
	lower, upper int64
	size         units.Bytes
	alignment    uint32
}

// ReadLifetimeCSV reads a CSV with a row for each buffer and the steps during which it is live.
func ReadLifetimeCSV(in *infile.File, _ *int) (*model.Header, model.Source, error) {
	header := &model.Header{Clock: model.TickClock}
	var buffers []lifetime
	var total units.Bytes
	var notes input.Tally
	err := csvFile(in, lifetimeColumns)(func(rows *table.Reader) error {
		rows.Note = func(what string, row int64) { notes.Note(what, "row", row) }
		header.Warnings = rows.NearMisses()
		closed := rows.Titled(lifetimeUpper, "end")
		if closed {
			header.Warnings = append(header.Warnings,
				"Column end was read as a buffer's last live step, as MiniMalloc reads it; name it upper if it is the step after.")
		}
		for rows.Next() {
			switch buffer, err := parseLifetime(rows, closed); {
			case rows.Cut() || rows.Unended() && rows.Empty(lifetimeSize):
				rows.Note(noteCutRow, rows.Row())
			case len(buffers) > 1 && buffer.size == total && isTotal(buffer.id):
				rows.Note("A row of totals was left out", rows.Row())
			case err != nil:
				return atRow(rows, err)
			case buffer.size == 0:
				rows.Note(noteZeroSize, rows.Row())
			case buffer.lower == buffer.upper:
				rows.Note("Buffers whose "+rows.Title(lifetimeLower)+" equals their "+rows.Title(lifetimeUpper)+" are never live, and were left out", rows.Row())
			default:
				noteUnmodelled(rows)
				buffers, total = append(buffers, buffer), total+buffer.size
			}
		}
		return rows.Err()
	})
	if err != nil {
		return nil, nil, err
	}
	header.Warnings = append(header.Warnings, notes.Warnings()...)
	source, err := lifetimeEvents(buffers)
	return header, source, err
}

func parseLifetime(rows *table.Reader, closed bool) (lifetime, error) {
	buffer := lifetime{
		id: rows.Text(lifetimeID), row: rows.Row(),
		lower: rows.Int(lifetimeLower), upper: rows.Int(lifetimeUpper), size: rows.Size(lifetimeSize),
	}
	if buffer.id == "" {
		rows.Reject(lifetimeID, "")
	}
	for _, column := range []int{lifetimeLower, lifetimeUpper, lifetimeSize} {
		rows.RequireNumber(column)
	}
	buffer.alignment = parseAlignment(rows, lifetimeAlignment)
	switch farthest := int64(model.MaxTime / 2); {
	case buffer.upper < buffer.lower:
		rows.Reject(lifetimeUpper, fmt.Sprintf("is below %s, %d: time runs backwards", rows.Title(lifetimeLower), buffer.lower))
	case buffer.lower <= -farthest:
		rows.Reject(lifetimeLower, "is too far from 0")
	case buffer.upper >= farthest:
		rows.Reject(lifetimeUpper, "is too far from 0")
	case closed:
		buffer.upper++
	}
	return buffer, rows.Fault()
}

// isTotal recognises the label of the row that a spreadsheet user adds below the buffers.
func isTotal(id string) bool {
	return slices.Contains([]string{"total", "totals", "sum", "grand_total"}, strings.TrimSuffix(keyword(id), ":"))
}

// noteUnmodelled warns of the constraints that MiniMalloc's CSV can state and a trace cannot.
func noteUnmodelled(rows *table.Reader) {
	given := func(column int) bool { return !rows.Absent(column) && rows.Bytes(column)[0] != '-' }
	if given(lifetimeOffset) {
		rows.Note("Column offset fixes no address: every buffer is placed anew", rows.Row())
	}
	if given(lifetimeHint) {
		rows.Note("Column hint is not followed", rows.Row())
	}
	if !rows.Absent(lifetimeGaps) {
		rows.Note("Buffers with gaps count as wholly live from lower to upper, which may overstate the memory needed", rows.Row())
	}
}

// lifetimeEvents orders the allocs and frees by step. Within a step, frees come first, since
// lifetimes are half-open, and ties keep the file's order.
func lifetimeEvents(buffers []lifetime) (model.Source, error) {
	ending := slices.Clone(buffers)
	slices.SortFunc(buffers, func(a, b lifetime) int { return cmp.Or(cmp.Compare(a.lower, b.lower), cmp.Compare(a.row, b.row)) })
	slices.SortFunc(ending, func(a, b lifetime) int { return cmp.Or(cmp.Compare(a.upper, b.upper), cmp.Compare(a.row, b.row)) })
	var out input.Batcher
	var live pairing[string]
	for _, last := range ending {
		for ; len(buffers) > 0 && buffers[0].lower < last.upper; buffers = buffers[1:] {
			next := &buffers[0]
			slot, fresh := live.begin(next.id)
			if !fresh {
				return nil, fmt.Errorf("row %d: id %.60q is still live at step %d, from another row", next.row, next.id, next.lower)
			}
			out.AddNamed(model.Event{Op: model.Alloc, Time: units.Nanos(next.lower), Size: next.size, Alignment: next.alignment, Slot: slot}, next.id)
		}
		slot, _ := live.end(last.id)
		out.Add(model.Event{Op: model.Free, Time: units.Nanos(last.upper), Slot: slot})
	}
	return out.Source(), nil
}
