package plots

import (
	"errors"
	"image/color"
	"io/fs"
	"slices"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// accountParts are the parts of a pool as they are stacked, from the bottom.
var accountParts = []struct {
	name   string
	colour color.NRGBA
	of     func(*result.Account) int64
}{
	{"live", liveInk, func(a *result.Account) int64 { return a.LiveBytes }},
	{"rounding", rgb(0x56b4e9), func(a *result.Account) int64 { return a.RoundingBytes }},
	{"waiting for a stream", rgb(0xcc79a7), func(a *result.Account) int64 { return a.PendingBytes }},
	{"free but pinned", unusedInk, func(a *result.Account) int64 { return a.PinnedBytes }},
	{"idle in a private pool", rgb(0xd55e00), func(a *result.Account) int64 { return a.IdlePoolBytes }},
	{"idle on another stream", rgb(0x009e73), func(a *result.Account) int64 { return a.IdleStreamBytes }},
	{"idle cache", paleInk, func(a *result.Account) int64 { return a.IdleCacheBytes }},
}

// accounting draws where the reserved memory was over time, for each run that has that table.
func accounting(folder *result.Folder, s *study.Study) (figures []Figure, _ error) {
	all, err := folder.Accounting()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	accounts := byRun(all, func(a *result.Account) string { return a.RunID })
	for _, run := range s.Runs {
		if rows := accounts[run.RunID]; len(rows) > 0 && len(figures) < maxCases {
			figures = append(figures, accountingOf(run, rows))
		}
	}
	return figures, err
}

func accountingOf(run *study.Row, rows []result.Account) Figure {
	p := page{subtitle: run.Case.Title + " · " + run.Label}
	// Each state lasts until the next, and the last for long enough to be seen.
	lastEvent := float64(rows[len(rows)-1].Event)
	end, heights := lastEvent+max(lastEvent/100, 1), make([]float64, len(rows))
	var layers []layer
	for _, part := range accountParts {
		var outline []xy
		var most int64
		for i := range rows {
			until := end
			if i+1 < len(rows) {
				until = float64(rows[i+1].Event)
			}
			heights[i], most = heights[i]+float64(part.of(&rows[i])), max(most, part.of(&rows[i]))
			outline = append(outline, xy{float64(rows[i].Event), heights[i]}, xy{until, heights[i]})
		}
		if most > 0 {
			layers, p.legend = append(layers, func(pen pen) { pen.area(part.colour, outline) }), append(p.legend, boxKey(part.name, look{colour: part.colour}))
		}
	}
	slices.Reverse(layers) // each reaches down to the axis, so the highest goes first
	top := slices.Max(heights)
	if name, ceiling := (&subject{shown: []*study.Row{run}}).ceiling(); ceiling < 1.5*top {
		top, p.legend = max(top, ceiling), append(p.legend, lineKey(name, reference))
		layers = append(layers, func(pen pen) { pen.line(reference, 0.7, xy{0, ceiling}, xy{end, ceiling}) })
	}
	if run.Failed() {
		p.legend = append(p.legend, markerKey("run failed", failure))
		layers = append(layers, func(pen pen) { pen.marker(failure, lastEvent, heights[len(rows)-1]) })
	}
	p.setPanels(1, 190, &panel{x: linear(eventsName, study.Plain, 0, end), y: fromZero("Reserved memory", study.Bytes, []float64{top}), layers: layers})
	return Figure{
		Name: fileName("accounting", run.Case.Label), Title: "Where the reserved memory is", Case: run.Case.Title, page: p,
		Caption: "The parts add up to what the allocator holds. Pinned memory is free, in a segment that also has a live block. " +
			"Idle memory is in wholly free segments, or is kept for another stream or pool than that of the request which failed or made the peak.",
	}
}
