package sim

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/internal/driver"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// The address-against-time map has a column for every few stretches, of at most layoutRows cells.
const (
	stretchesPerColumn = 3
	layoutRows         = 96
)

// layout draws the map, a column at a time, from the last survey.
type layout struct {
	last  point
	cells []result.Cell
}

func (l *layout) draw(r *replay, now point, landmark bool) {
	due := now.event-l.last.event >= stretchesPerColumn*r.timeline.stretchLength
	if !r.Detail.Layout || now.event == l.last.event || !due && !landmark {
		return
	}
	height := max((now.pool+layoutRows-1)/layoutRows, 1)
	first := len(l.cells)
	for row, requested := range r.surveyor.fill(height) {
		offset := units.Bytes(row) * height
		if offset >= now.pool {
			break
		}
		cell := result.Cell{
			RunID: r.runID, StartEvent: l.last.event, EndEvent: now.event, StartNs: int64(l.last.time), EndNs: int64(now.time),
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

// fill returns the requested bytes in each row of a given height, with the runs of the last survey
// laid end to end. Laying the oldest first keeps a region in place from one column to the next.
func (s *surveyor) fill(height units.Bytes) (rows [layoutRows]units.Bytes) {
	type occupiedRun struct {
		driver.Run
		pieces []piece
	}
	runs := make([]occupiedRun, 0, len(s.runs))
	s.eachRun(func(run driver.Run, pieces []piece) { runs = append(runs, occupiedRun{Run: run, pieces: pieces}) })
	slices.SortStableFunc(runs, func(a, b occupiedRun) int { return cmp.Compare(a.Serial, b.Serial) })

	var base units.Bytes
	for _, run := range runs {
		for _, p := range run.pieces {
			from := base + p.Address.Sub(run.Address)
			for to := min(from+p.requested, base+run.Size); from < to; {
				row := from / height
				end := min((row+1)*height, to)
				rows[row] += end - from
				from = end
			}
		}
		base += run.Size
	}
	return rows
}
