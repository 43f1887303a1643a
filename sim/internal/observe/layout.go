package observe

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// The address-against-time map has a column for every few intervals, of at most layoutRows cells.
const (
	intervalsPerColumn = 3
	layoutRows         = 96
)

// layout draws the map, a column at a time, at the points where the timeline measures fragmentation.
type layout struct {
	// columnLength is the number of events in a column, or 0 if no map is wanted.
	columnLength int64
	last         point
	cells        []result.Cell
}

func (l *layout) draw(runID string, memory *engine.MemoryMap, now point, landmark bool) {
	due := now.event-l.last.event >= l.columnLength
	if l.columnLength == 0 || now.event == l.last.event || !due && !landmark {
		return
	}
	height := max((now.pool+layoutRows-1)/layoutRows, 1)
	first := len(l.cells)
	for row, requested := range fill(memory.Segments, height) {
		offset := units.Bytes(row) * height
		if offset >= now.pool {
			break
		}
		cell := result.Cell{
			RunID: runID, StartEvent: l.last.event, EndEvent: now.event, StartNs: int64(l.last.time), EndNs: int64(now.time),
			OffsetBytes: int64(offset), SizeBytes: int64(min(height, now.pool-offset)), RequestedBytes: int64(requested),
		}
		if below := len(l.cells) - 1; below >= first && shade(&l.cells[below]) == shade(&cell) {
			l.cells[below].SizeBytes += cell.SizeBytes
			l.cells[below].RequestedBytes += cell.RequestedBytes
		} else {
			l.cells = append(l.cells, cell)
		}
	}
	l.last = now
}

// shade is a cell's fill in sixteenths; neighbours of one shade are stored as one cell.
func shade(cell *result.Cell) int {
	return int(16*float64(cell.RequestedBytes)/float64(cell.SizeBytes) + 0.5)
}

// fill returns the requested bytes in each row of a given height, with the segments laid end to
// end. Laying the oldest first keeps a region in place from one column to the next.
func fill(segments []engine.Segment, height units.Bytes) (rows [layoutRows]units.Bytes) {
	segments = slices.Clone(segments)
	slices.SortStableFunc(segments, func(a, b engine.Segment) int { return cmp.Compare(a.Serial, b.Serial) })
	var base units.Bytes
	for _, segment := range segments {
		for _, p := range segment.Pieces {
			from := base + p.Address.Sub(segment.Address)
			for to := min(from+p.Requested, base+segment.Size); from < to; {
				row := from / height
				end := min((row+1)*height, to)
				rows[row] += end - from
				from = end
			}
		}
		base += segment.Size
	}
	return rows
}
