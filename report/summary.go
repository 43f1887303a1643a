package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/study"
)

// excerpt is what fits a terminal or a pull request: a grid of runs, a summary, or both.
type excerpt struct {
	grid
	SummaryTitle string
	Summary      grid
	summaryMarks study.Marks
	// Notes say what was left out.
	Notes []string
}

const (
	maxListedRuns  = 120
	maxSummaryRows = 30
)

// newExcerpt lists every run if there are few, or else the leading runs of a few cases. It has the
// summary if there are several traces, or if it lists no runs.
func newExcerpt(s *study.Study, columns []column[*study.Row]) (e excerpt) {
	const seeAlso = "Every run is in report.html and runs.parquet, or in the output of --json."
	switch {
	case len(s.Runs) <= maxListedRuns:
		e.grid = runGrid(s.Cases, maxListedRuns, columns)
	case len(s.Cases) <= 3:
		e.grid = runGrid(s.Cases, maxSummaryRows/len(s.Cases), columns)
		e.Notes = []string{fmt.Sprintf("These are the leading %d of %s. %s", len(e.Rows), study.Count(len(s.Runs), "run"), seeAlso)}
	default:
		e.Notes = []string{fmt.Sprintf("This sums up %s in %s. %s", study.Count(len(s.Runs), "run"), study.Count(len(s.Cases), "case"), seeAlso)}
	}
	if s.Traces() > 1 || len(e.Rows) == 0 {
		e.addSummary(s, maxSummaryRows)
	}
	return e
}

// legend explains the marks of the runs if they are listed, which include the summary's.
func (e *excerpt) legend(s *study.Study) []string {
	if len(e.Rows) == 0 {
		return legend(e.summaryMarks, s.Runs)
	}
	return legend(study.MarksOfRuns(s.Runs), s.Runs)
}

// hasSummary reports whether a report leads with the summary.
func hasSummary(s *study.Study) bool { return s.Traces() > 1 || len(s.Cases) > 3 }

// addSummary sums up the best policies, at most limit of them.
func (e *excerpt) addSummary(s *study.Study, limit int) {
	sum := s.Summary()
	standings := sum.Standings
	if len(standings) == 0 {
		return
	}
	if len(standings) > limit {
		e.Notes = append(e.Notes, fmt.Sprintf("The summary has the best %d of %s.", limit, study.Count(len(standings), "policy")))
		standings = standings[:limit]
	}
	e.SummaryTitle = fmt.Sprintf("Summary of %s · %s", study.Count(s.Traces(), "trace"), study.Memory(slices.Concat(sum.Compared...)).Name)
	if first := standings[0]; first.BaselineCases > 0 {
		name := "as recorded"
		if first.BaselineSpec != nil {
			name = s.Runs[slices.IndexFunc(s.Runs, func(r *study.Row) bool { return r.Spec == *first.BaselineSpec })].Name()
		}
		e.SummaryTitle += " · baseline " + name
		if int(first.BaselineCases) < len(sum.Measured) {
			e.SummaryTitle += fmt.Sprintf(", in the %s that it completed", study.Count(int(first.BaselineCases), "case"))
		}
	}
	e.summaryMarks = study.MarksOf(study.Map(standings, func(p study.Standing) study.Series { return p.Series }))
	e.Summary = standingsGrid(standings, e.summaryMarks)
	e.Notes = append(e.Notes, "Means of ratios are geometric. A case is won by the best policy that neither moves data nor needs the future.")
	if slices.ContainsFunc(standings, func(p study.Standing) bool { return slices.Contains(p.OverBound, math.Inf(1)) }) {
		e.Notes = append(e.Notes, "A failure counts as infinitely bad, so a policy that fails a case has no mean.")
	}
	for _, cases := range sum.LeftOut {
		e.Notes = append(e.Notes, "The means leave out "+cases+".")
	}
	if slices.ContainsFunc(s.Runs, func(r *study.Row) bool { return r.Resumed }) {
		e.Notes = append(e.Notes, "To compare the recorded allocator on traces that start mid-run, run with --repack.")
	}
}

// standingsGrid sums up each policy over all cases.
func standingsGrid(standings []study.Standing, marks study.Marks) grid {
	type standing = study.Standing
	over := func(top, bottom string, ratio func(standing) *float64) column[standing] {
		return numbers(top, bottom, study.Signed, func(s standing) float64 { return study.Value(ratio(s)) - 1 })
	}
	return newGrid(standings, []column[standing]{
		words("policy", func(s standing) string { return marks.Series(s.Series) }),
		{heading{Bottom: "ok"}, func(s standing) cell { return cell{fmt.Sprintf("%d/%d", s.Completed, s.Cases), float64(s.Completed)} }},
		{heading{Bottom: "wins"}, func(s standing) cell {
			if s.Wins == nil {
				return cell{"", math.NaN()}
			}
			return cell{fmt.Sprint(*s.Wins), float64(*s.Wins)}
		}},
		over("over bound", "mean", func(s standing) *float64 { return s.GeomeanOverBound }),
		over("over bound", "median", func(s standing) *float64 { return s.MedianOverBound }),
		over("over bound", "worst", func(s standing) *float64 { return s.WorstOverBound }),
		over("against baseline", "mean", func(s standing) *float64 { return s.GeomeanOverBaseline }),
		over("against baseline", "median", func(s standing) *float64 { return s.MedianOverBaseline }),
		over("against baseline", "worst", func(s standing) *float64 { return s.WorstOverBaseline }),
		numbers("mean", "stall", study.Nanoseconds.Format, func(s standing) float64 { return study.Value(s.MeanStallNs) }),
	})
}

func completedCell(s study.Series) cell {
	completed := len(study.Filter(s.Runs, (*study.Row).Completed))
	return cell{fmt.Sprintf("%d of %d", completed, len(s.Runs)), float64(completed)}
}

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
		words("policy", study.MarksOf(groups).Series),
		{heading{Top: "seeds", Bottom: "completed"}, completedCell},
		spread("needed", "capacity", study.Needed),
		spread("peak", "footprint", study.Footprint),
		spread("over", "bound", study.Overhead),
		spread("modelled", "time", study.Elapsed),
		spread("modelled", "stall", study.Stall),
		spread("", "moved", study.Moved),
		spread("", "spilled", study.SpilledOut),
	})
}
