package tables

import (
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/trace/model"
)

// outRow is a row of the event table on its way out.
type outRow struct {
	*model.Event
	// name is the block's or the work's, as UTF-8. work is never nil.
	name string
	work *model.Work
}

// eachRow visits the trace as rows of the event table: the starting blocks, then the events.
func eachRow(t *model.Trace, visit func(row *outRow) error) error {
	var row outRow
	for i, block := range t.Start.Blocks {
		e := model.Event{
			Op: opLive, Slot: model.Slot(i), Size: block.Size, Address: block.Address,
			Stream: block.Stream, Pool: block.Pool, Stack: block.Stack,
		}
		if block.Pending {
			e.Op = opLivePending
		}
		row = outRow{Event: &e, name: plaintext.Valid(block.ID), work: &model.Work{Bytes: block.Held}}
		if err := visit(&row); err != nil {
			return err
		}
	}
	noWork := &model.Work{}
	for batch, err := range t.Borrow() {
		if err != nil {
			return err
		}
		for i := range batch.Events {
			row = outRow{Event: &batch.Events[i], work: noWork}
			if work := batch.WorkOf(row.Event); work != nil && hasWork(row.Op) {
				row.work, row.name = work, plaintext.Valid(work.Name)
			} else if batch.IDs != nil && begins(row.Op) {
				row.name = plaintext.Valid(batch.IDs[i])
			}
			if err := visit(&row); err != nil {
				return err
			}
		}
	}
	return nil
}

// columnSet has a bit for each column of the event table.
type columnSet uint32

func (s columnSet) has(column int) bool { return s&(1<<column) != 0 }

// list returns the columns in order.
func (s columnSet) list() []int {
	var columns []int
	for column := range eventColumnCount {
		if s.has(column) {
			columns = append(columns, column)
		}
	}
	return columns
}

// filled returns the cells of the row that are not empty. A stream of 0 is written wherever the
// column is, since an empty one would stand for the block's.
func (row *outRow) filled() columnSet {
	bit := func(column int, set bool) columnSet {
		if set {
			return 1 << column
		}
		return 0
	}
	cells := bit(colOp, true) | bit(colID, hasBlock(row.Op)) | bit(colSize, row.Size != 0) | bit(colStream, true) |
		bit(colTime, !isStarting(row.Op)) | bit(colAlignment, row.Alignment != 0) | bit(colPool, row.Pool != 0) |
		bit(colPinned, row.Pinned) | bit(colFailed, row.Failed && row.Op == model.Alloc) | bit(colAddress, row.Address != 0) |
		bit(colName, row.name != "") | bit(colStack, row.Stack != 0) | bit(colPlace, row.Place != model.Anywhere && row.Op == model.Alloc)
	if hasWork(row.Op) || isStarting(row.Op) {
		work := row.work
		cells |= bit(colKind, work.Kind != model.Kernel) | bit(colOperations, work.Operations != 0) | bit(colBytes, work.Bytes != 0) |
			bit(colDuration, work.Duration != 0) | bit(colOccupancy, work.Occupancy != 0) | bit(colBuffers, len(work.Buffers) > 0) |
			bit(colWeights, work.Weights != 0)
	}
	return cells
}

// number returns a cell of the columns that hold whole numbers.
func (row *outRow) number(column int) int64 {
	switch column {
	case colID:
		return int64(row.Slot)
	case colSize:
		return int64(row.Size)
	case colStream:
		return int64(row.Stream)
	case colTime:
		return int64(row.Time)
	case colAlignment:
		return int64(row.Alignment)
	case colPool:
		return int64(row.Pool)
	case colAddress:
		return int64(row.Address)
	case colOperations:
		return row.work.Operations
	case colBytes:
		return int64(row.work.Bytes)
	case colWeights:
		return int64(row.work.Weights)
	case colDuration:
		return int64(row.work.Duration)
	default:
		return int64(row.Stack)
	}
}

// usedColumns walks the trace to find the columns that it needs. cells gives a row's filled cells.
func usedColumns(t *model.Trace, cells func(*outRow) columnSet) (columnSet, error) {
	var used columnSet = 1<<colOp | 1<<colID | 1<<colSize
	if t.Clock != model.NoClock || t.Summary.FirstTime != 0 || t.Summary.LastTime != 0 {
		used |= 1 << colTime
	}
	err := eachRow(t, func(row *outRow) error {
		if used |= cells(row) &^ (1<<colTime | 1<<colStream); row.Stream != 0 {
			used |= 1 << colStream
		}
		return nil
	})
	return used, err
}
