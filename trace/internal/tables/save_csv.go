package tables

import (
	"io"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/model"
)

// csvWriter writes the event CSV. A block goes by its name, or else by the number of its request.
type csvWriter struct {
	out     io.Writer
	columns []int
	line    []byte
	// ids are the live blocks', by slot; taken holds them too, since no two may be alike.
	ids      []blockID
	taken    idIndex
	requests int64
	renamed  bool
}

// WriteCSV writes the event CSV, and warns of what it cannot hold.
func WriteCSV(t *model.Trace, w io.Writer) (warnings []string, err error) {
	used, err := usedColumns(t, csvCells)
	if err != nil {
		return nil, err
	}
	if t.Clock == model.TickClock {
		used &^= 1 << colTime // Steps would read back as nanoseconds.
	}
	out := &csvWriter{out: w, columns: used.list(), taken: newIDIndex()}
	titles := make([]string, len(out.columns))
	for i, column := range out.columns {
		titles[i] = eventColumns[column].Name
	}
	if _, err := io.WriteString(w, strings.Join(titles, ",")+"\n"); err != nil {
		return nil, err
	}
	if err := eachRow(t, out.add); err != nil {
		return nil, err
	}
	if lost := lostInCSV(t); lost != nil {
		warnings = append(warnings, "A CSV does not keep "+strings.Join(lost, "; ")+". Convert to .parquet to lose nothing.")
	}
	if out.renamed {
		warnings = append(warnings, "Some ids were trimmed, or given a #number to tell them from another live block's.")
	}
	return warnings, nil
}

// csvCells leaves out of a row what has no meaning in a CSV, or repeats another row.
func csvCells(row *outRow) columnSet {
	cells := row.filled() &^ (1 << colStack)
	if hasBlock(row.Op) {
		cells &^= 1 << colName
		if !begins(row.Op) {
			cells &^= 1 << colSize
		}
	}
	return cells
}

func lostInCSV(t *model.Trace) []string {
	var lost []string
	recorded := &t.Recorded
	for _, part := range []struct {
		held bool
		what string
	}{
		{len(t.Start.Segments) > 0 || t.Start.PoolBytes > 0, "the allocator's layout at the start, so every replay will be an estimate"},
		{len(recorded.Policies) > 0 || recorded.Presumed != "", "the recorded allocator and its settings"},
		{recorded.Capacity > 0 || recorded.Limit > 0 || recorded.LimitBelow > 0, "the recorded capacity and limit"},
		{recorded.PeakPoolBytes > 0, "the recorded peak"},
		{recorded.OOM != nil && (t.Summary.Failures == 0 || *recorded.OOM != model.OOM{Size: recorded.OOM.Size}), "the state at the recorded OOM"},
		{recorded.Hardware != "" || recorded.Profile != "" || t.Device != nil, "which device was recorded"},
		{t.Clock == model.TickClock, "the steps, only their order"},
		{len(t.Stacks) > 0, "call stacks"},
		{t.Seed != nil, "the generator's seed"},
		{t.Predicted, "the mark that makes its runs estimates"},
		{len(t.Warnings) > 0, "the reader's warnings"},
	} {
		if part.held {
			lost = append(lost, part.what)
		}
	}
	return lost
}

func (w *csvWriter) add(row *outRow) error {
	if begins(row.Op) {
		w.name(row)
	}
	cells := csvCells(row)
	w.line = w.line[:0]
	for _, column := range w.columns {
		if cells.has(column) {
			w.appendCell(row, column)
		}
		w.line = append(w.line, ',')
	}
	w.line[len(w.line)-1] = '\n'
	if row.Op == model.Free || row.Op == model.FreeComplete || row.Op == model.Release || row.Op == model.Alloc && row.Failed {
		w.taken.remove(w.ids[row.Slot])
	}
	_, err := w.out.Write(w.line)
	return err
}

// name gives a new block an id that reads back unchanged and that no live block has.
func (w *csvWriter) name(row *outRow) {
	id := blockID{number: w.requests}
	if name := strings.TrimSpace(strings.ReplaceAll(row.name, "\x00", "")); name != "" {
		id, w.renamed = parseBlockID(name), w.renamed || name != row.name
	} else if isStarting(row.Op) {
		id = blockID{text: "old" + strconv.Itoa(int(row.Slot))}
	}
	for _, live := w.taken.find(id); live; _, live = w.taken.find(id) {
		id, w.renamed = blockID{text: id.String() + "#" + strconv.Itoa(int(row.Slot))}, true
	}
	w.taken.put(id, 0)
	*slots.At(&w.ids, row.Slot) = id
	w.requests++
}

func (w *csvWriter) appendCell(row *outRow, column int) {
	switch column {
	case colOp:
		w.line = append(w.line, rowOpNames[row.Op]...)
	case colID:
		if id := w.ids[row.Slot]; id.text != "" {
			w.appendText(id.text)
		} else {
			w.line = strconv.AppendInt(w.line, id.number, 10)
		}
	case colStream, colAddress:
		// Spreadsheets round long decimal numbers, and leave hexadecimal ones alone.
		if handle := uint64(row.number(column)); handle < 1<<32 && column == colStream {
			w.line = strconv.AppendUint(w.line, handle, 10)
		} else {
			w.line = strconv.AppendUint(append(w.line, "0x"...), handle, 16)
		}
	case colPinned, colFailed:
		w.line = append(w.line, "true"...)
	case colName:
		w.appendText(row.name)
	case colPlace:
		w.line = append(w.line, placeNames[row.Place]...)
	case colKind:
		w.line = append(w.line, kindNames[row.work.Kind]...)
	case colOccupancy:
		w.line = strconv.AppendFloat(w.line, row.work.Occupancy, 'g', -1, 64)
	case colBuffers:
		w.appendText(w.bufferList(row.work.Buffers))
	default:
		w.line = strconv.AppendInt(w.line, row.number(column), 10)
	}
}

func (w *csvWriter) bufferList(buffers []model.Slot) string {
	ids := make([]string, len(buffers))
	for i, slot := range buffers {
		ids[i] = w.ids[slot].String()
	}
	// A reader first tries the whole cell as one id.
	_, clash := w.taken.find(blockID{text: strings.Join(ids, " ")})
	return joinBuffers(ids, clash && len(ids) > 1)
}

func (w *csvWriter) appendText(text string) {
	text = table.Escape(text)
	if strings.ContainsAny(text, "\",;\t\r\n") {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	w.line = append(w.line, text...)
}
