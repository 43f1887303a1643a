package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/study"
)

// excerpt is what fits a terminal or a pull request.
type excerpt struct {
	grid
	// Notes say what was left out.
	Notes []string
}

const (
	maxListedRuns  = 120
	maxSummaryRows = 30
)

// newExcerpt lists every run if there are few; else the leading runs of a few cases, or else the
// standing of each policy over all cases.
func newExcerpt(s *study.Study, columns []column[*study.Row]) excerpt {
	const seeAlso = " Every run is in report.html and runs.parquet, or in the output of --json."
	if len(s.Runs) <= maxListedRuns {
		return excerpt{grid: runGrid(s.Cases, maxListedRuns, columns)}
	}
	if len(s.Cases) <= 3 {
		g := runGrid(s.Cases, maxSummaryRows/len(s.Cases), columns)
		return excerpt{g, []string{fmt.Sprintf("These are the leading %d of %s.", len(g.Rows), study.Count(len(s.Runs), "run")) + seeAlso}}
	}
	standings := s.Standings()
	note := fmt.Sprintf("This sums up %s in %s", study.Count(len(s.Runs), "run"), study.Count(len(s.Cases), "case"))
	if len(standings) > maxSummaryRows {
		note += fmt.Sprintf(", for the best %d of %s", maxSummaryRows, study.Count(len(standings), "policy"))
		standings = standings[:maxSummaryRows]
	}
	return excerpt{standingsGrid(standings), []string{note + "." + seeAlso, standingsNote}}
}

// standingsGrid sums up each policy over all cases.
func standingsGrid(standings []study.Standing) grid {
	type standing = study.Standing
	mean := func(top, bottom string, m study.Measure) column[standing] {
		return numbers(top, bottom, m.Unit.Format, func(s standing) float64 {
			mean, _ := study.Spread(m.Values(s.Runs))
			return mean
		})
	}
	return newGrid(standings, []column[standing]{
		words("policy", standing.Marked),
		{heading{Top: "runs", Bottom: "completed"}, func(s standing) cell { return completedCell(s.Series) }},
		{heading{Top: "cases", Bottom: "won"}, func(s standing) cell {
			if !s.Runs[0].Ordinary() {
				return cell{"", math.NaN()}
			}
			return cell{fmt.Sprint(s.Wins), float64(s.Wins)}
		}},
		numbers("mean over", "bound", study.Signed, func(s standing) float64 { return s.Overhead }),
		numbers("worst over", "bound", study.Signed, func(s standing) float64 {
			if values := study.Overhead.Values(s.Runs); len(values) > 0 {
				return slices.Max(values)
			}
			return math.NaN()
		}),
		mean("mean modelled", "stall", study.Stall),
		mean("mean", "moved", study.Moved),
		mean("mean", "spilled", study.SpilledOut),
	})
}

func completedCell(s study.Series) cell {
	completed := len(study.Filter(s.Runs, (*study.Row).Completed))
	return cell{fmt.Sprintf("%d of %d", completed, len(s.Runs)), float64(completed)}
}

const standingsNote = "Means are over completed runs only. A case is won by the best policy that neither moves data nor needs the future."

// seedGrid gives the mean and the spread of each group of runs that differ only in their seed.
func seedGrid(groups []study.Series) grid {
	spread := func(top, bottom string, m study.Measure) column[study.Series] {
		return column[study.Series]{heading{Top: top, Bottom: bottom}, func(s study.Series) cell {
			mean, deviation := study.Spread(m.Values(s.Runs))
			if math.IsNaN(deviation) {
				return cell{m.Unit.Format(mean), mean}
			}
			return cell{m.Unit.Format(mean) + " ± " + m.Unit.Format(deviation), mean}
		}}
	}
	return newGrid(groups, []column[study.Series]{
		words("policy", study.Series.Marked),
		{heading{Top: "seeds", Bottom: "completed"}, completedCell},
		spread("peak", "footprint", study.Footprint),
		spread("over", "bound", study.Overhead),
		spread("modelled", "time", study.Elapsed),
		spread("modelled", "stall", study.Stall),
		spread("", "moved", study.Moved),
		spread("", "spilled", study.SpilledOut),
	})
}
