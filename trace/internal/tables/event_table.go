// Package tables reads the traces that are tables (the event CSV and Parquet, the lifetime CSV and
// RMM's log) and writes the first two.
package tables

import (
	"errors"
	"fmt"
	"sync"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// tableFile opens a file's table at its first row, for the length of one call.
type tableFile func(use func(*table.Reader) error) error

func csvFile(in *infile.File, columns []table.Column) tableFile {
	return func(use func(*table.Reader) error) error {
		content, err := in.Open()
		if err != nil {
			return err
		}
		defer content.Close()
		rows, err := table.NewCSV(content, columns)
		if err != nil {
			return err
		}
		return use(rows)
	}
}

// These tell the kinds of CSV apart by a file's first bytes.
var (
	IsEventCSV     = isTableOf(eventColumns)
	IsLifetimeCSV  = isTableOf(lifetimeColumns)
	IsRMMLog       = isTableOf(rmmColumns)
	IsAscendCSV    = isTableOf(ascendColumns)
	IsAscendTotals = isTableOf(ascendTotalsColumns)
)

// isTableOf returns a test for whether a file's header suits columns better than those of any other
// format. One missing column is allowed, so that the reader gets to name it.
func isTableOf(columns []table.Column) func(head []byte) bool {
	return func(head []byte) bool {
		best, bestFit := eventColumns, table.Sniff(head, eventColumns)
		for _, other := range [][]table.Column{lifetimeColumns, rmmColumns, ascendColumns, ascendTotalsColumns} {
			if fit := table.Sniff(head, other); fit.Better(bestFit) {
				best, bestFit = other, fit
			}
		}
		return &best[0] == &columns[0] && bestFit.Missing <= 1
	}
}

func atRow(rows *table.Reader, err error) error { return fmt.Errorf("row %d: %w", rows.Row(), err) }

// ReadEventCSV reads a CSV with a row for each event.
func ReadEventCSV(in *infile.File, _ *int) (*model.Header, model.Source, error) {
	return readEventTable(csvFile(in, eventColumns), nil)
}

// eventTable is an event CSV or a Parquet file.
type eventTable struct {
	file   tableFile
	header *model.Header
	// native says that allocsim wrote the file, with its header. Any other file's header is made
	// from what its rows show.
	native bool
	// firstTime is the time of the rows before the first that has one.
	firstTime units.Nanos
	complete  sync.Once
}

// readEventTable streams the event table. stored is the header that the file holds, if any.
func readEventTable(file tableFile, stored *model.Header) (*model.Header, model.Source, error) {
	t := &eventTable{file: file, header: stored, native: stored != nil}
	if !t.native {
		t.header = &model.Header{}
	}
	if err := file(t.readStart); err != nil {
		return nil, nil, err
	}
	return t.header, input.Lent(t.walk), nil
}

// readStart reads what must be known before the first event: the live rows and the first time.
// It leaves faults to the walk, which meets them in the file's order.
func (t *eventTable) readStart(reader *table.Reader) error {
	rows := &eventRows{Reader: reader, native: t.native}
	if !t.native {
		t.header.Warnings = rows.NearMisses()
	}
	t.header.Start.Blocks = nil
	for row := &rows.row; rows.Next() && rows.parse() == nil && !rows.Cut(); {
		switch {
		case isStarting(row.Op) && row.Size > 0:
			t.header.Start.Blocks = append(t.header.Start.Blocks, t.startBlock(row))
		case isStarting(row.Op):
		case row.hasTime:
			if t.firstTime = row.Time; !t.native {
				t.header.Clock = model.HostClock
			}
			return nil
		case !rows.Has(colTime):
			return nil
		}
	}
	return nil
}

func (t *eventTable) startBlock(row *eventRow) model.Block {
	block := model.Block{
		ID: row.work.Name, Address: row.Address, Size: row.Size, Held: row.work.Bytes,
		Stream: row.Stream, Pool: row.Pool, Stack: row.Stack, Pending: row.Op == opLivePending,
	}
	if !t.native {
		block.ID = row.id.String()
	}
	return block
}

func (t *eventTable) walk(out *input.Batcher) error {
	decoder := &eventDecoder{out: out, native: t.native, index: newIDIndex(), empties: map[blockID]*liveID{}, now: t.firstTime}
	var last int64
	err := t.file(func(reader *table.Reader) error {
		defer func() { last = reader.Row() }()
		reader.Note = func(what string, row int64) { decoder.notes.Note(what, "row", row) }
		return decodeRows(&eventRows{Reader: reader, native: t.native}, decoder)
	})
	if fault, ok := errors.AsType[*notLiveError](err); ok {
		return t.explain(fault, last)
	}
	if err == nil && !t.native {
		// The first walk is the one that Open makes, before anyone else sees the header.
		t.complete.Do(func() { t.completeHeader(decoder) })
	}
	return err
}

func decodeRows(rows *eventRows, decoder *eventDecoder) error {
	next := rows.Next
	if rows.ByColumn() {
		plain := &plainRows{eventRows: rows}
		next = func() bool {
			plain.decode(decoder)
			return rows.Next()
		}
	}
	for row := &rows.row; next() && !decoder.out.Stopped; {
		err := rows.parse()
		// If the file ends inside this row, its size or name may have lost characters, so the row is
		// left out. A shortened id needs no test of its own: it fails as one that is not live.
		cut := rows.Unended() && (begins(row.Op) && rows.Empty(colSize) ||
			rows.Cut() && (begins(row.Op) || isEvidence(row.Op) || hasWork(row.Op) && !rows.Empty(colName)))
		if err == nil && !cut {
			err = decoder.add(row, rows.Row())
		}
		if cut || err != nil && rows.Cut() {
			decoder.notes.Note(noteCutRow, "row", rows.Row())
		} else if err != nil {
			return atRow(rows.Reader, err)
		}
	}
	return rows.Err()
}

// explain tells a double free from an unknown id, by finding the last earlier row with that id.
// Remembering every freed id instead would take memory that grows with the file.
func (t *eventTable) explain(fault *notLiveError, at int64) error {
	var previous eventRow
	var previousAt int64
	_ = t.file(func(reader *table.Reader) error { // Without this look, the message is only less exact.
		rows := &eventRows{Reader: reader, native: t.native}
		for rows.Next() && rows.Row() < at && rows.parse() == nil {
			if hasBlock(rows.row.Op) && rows.row.id == fault.id {
				previous, previousAt = rows.row, rows.Row()
			}
		}
		return nil
	})
	switch {
	case previous.Failed:
		return fmt.Errorf("row %d: %v of id %.60q, whose alloc in row %d failed", at, fault.op, fault.id, previousAt)
	case previousAt > 0 && fault.op == model.Claim:
		return fmt.Errorf("row %d: claim of id %.60q, which was given up in row %d", at, fault.id, previousAt)
	case previousAt > 0:
		return fmt.Errorf("row %d: double free of id %.60q, which was already freed in row %d", at, fault.id, previousAt)
	}
	return fmt.Errorf("row %d: %w; a block that is older than the trace needs a live row at the top", at, fault)
}

func (t *eventTable) completeHeader(decoder *eventDecoder) {
	recorded := &t.header.Recorded
	recorded.Addresses = decoder.requests > int64(len(t.header.Start.Blocks)) && !decoder.unaddressed
	recorded.Segments, recorded.OOM = decoder.segments, decoder.oom
	if recorded.Addresses && t.header.Start.MidRun() {
		recorded.Unverifiable = "the trace starts mid-run, and a table of events does not hold the allocator's layout at that moment"
	}
	t.header.Warnings = append(t.header.Warnings, decoder.notes.Warnings()...)
}
