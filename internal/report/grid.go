package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// grid is a table that the terminal, Markdown and HTML all show. Its first column names the row.
type grid struct {
	Columns []heading
	Rows    []row
}

// heading is a column's name, in two lines.
type heading struct {
	Top, Bottom string
	// Words marks a column that holds no numbers.
	Words bool
}

type row struct {
	Cells []cell
	// Case is set in a table of runs.
	Case                            *study.Case
	Best, Failed, Baseline, Special bool
	// Note is a cause of failure that the cells have no room for.
	Note string
}

type cell struct {
	Text string
	// Value is what the cell is sorted by, or NaN.
	Value float64
}

type column[T any] struct {
	heading
	cell func(T) cell
}

func words[T any](name string, text func(T) string) column[T] {
	return column[T]{heading{Bottom: name, Words: true}, func(item T) cell { return cell{text(item), math.NaN()} }}
}

func numbers[T any](top, bottom string, format func(float64) string, value func(T) float64) column[T] {
	return column[T]{heading{Top: top, Bottom: bottom}, func(item T) cell {
		v := value(item)
		return cell{format(v), v}
	}}
}

func measured(top, bottom string, m study.Measure) column[*study.Run] {
	return numbers(top, bottom, m.Unit.Format, m.Of)
}

// newGrid leaves out the columns that are empty throughout.
func newGrid[T any](items []T, columns []column[T]) grid {
	g := grid{Rows: make([]row, len(items))}
	for i, c := range columns {
		if i > 0 && !slices.ContainsFunc(items, func(item T) bool { return c.cell(item).Text != "" }) {
			continue
		}
		g.Columns = append(g.Columns, c.heading)
		for j, item := range items {
			g.Rows[j].Cells = append(g.Rows[j].Cells, c.cell(item))
		}
	}
	return g
}

var (
	policyColumn  = words("policy", (*study.Run).Marked)
	statusColumn  = words("status", status)
	memoryColumns = []column[*study.Run]{
		measured("peak", "footprint", study.Footprint),
		numbers("over", "bound", study.Signed, study.Overhead.Of),
	}
	baselineColumn = numbers("against", "baseline", study.Signed, study.VsBaseline.Of)
	internalColumn = numbers("int.", "frag.", fraction, func(r *study.Run) float64 { return study.Value(r.InternalFragmentation) })
	costColumns    = []column[*study.Run]{
		numbers("ext.", "frag.", fraction, func(r *study.Run) float64 { return study.Value(r.ExternalFragmentation) }),
		internalColumn,
		measured("", "moved", study.Moved),
		measured("", "spilled", study.SpilledOut),
		measured("modelled", "time", study.Elapsed),
		measured("modelled", "stall", study.Stall),
		measured("modelled", "GOPS", study.Throughput),
		measured("modelled", "energy", study.Energy),
	}
)

func fraction(v float64) string {
	if math.IsNaN(v) {
		return ""
	}
	return fmt.Sprintf("%.1f%%", 100*v)
}

func status(r *study.Run) string {
	text := plaintext.Line(string(r.Status))
	if r.Status == result.StatusOOM {
		text = "OOM"
	}
	if !r.Completed() && r.FailedRequestBytes != nil {
		text += " (" + study.Size(float64(*r.FailedRequestBytes)) + ")"
	}
	return text
}

// runGrid lists at most perCase runs of each case.
func runGrid(cases []*study.Case, perCase int, columns []column[*study.Run]) grid {
	var runs []*study.Run
	best := map[*study.Run]bool{}
	for _, c := range cases {
		if len(c.Runs) > perCase {
			runs = append(runs, c.Featured(perCase)...)
		} else {
			runs = append(runs, c.Runs...)
		}
		// A first place that every run shares is no distinction.
		if winners := c.Best(study.Objective(c.Runs)); len(winners) < len(c.Runs) {
			for _, r := range winners {
				best[r] = true
			}
		}
	}
	g := newGrid(runs, columns)
	for i, r := range runs {
		g.Rows[i] = row{Cells: g.Rows[i].Cells, Case: r.Case, Best: best[r], Failed: !r.Completed(), Baseline: r.Baseline, Special: !r.Ordinary()}
		if r.Error != nil && r.Status != result.StatusOOM {
			g.Rows[i].Note = plaintext.Line(*r.Error)
		}
	}
	return g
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
	completed := len(study.Filter(s.Runs, (*study.Run).Completed))
	return cell{fmt.Sprintf("%d of %d", completed, len(s.Runs)), float64(completed)}
}

const standingsNote = "Means are over completed runs only. A case is won by the best policy that neither moves data nor needs the future."

// legend explains the marks and statuses that occur among the runs.
func legend(runs []*study.Run) []string {
	var lines []string
	for _, caveat := range study.CaveatsOf(runs) {
		lines = append(lines, caveat.Mark+" "+caveat.Name+": "+caveat.Meaning)
	}
	if slices.ContainsFunc(runs, func(r *study.Run) bool { return !r.Completed() }) {
		lines = append(lines, "A run that is not ok is not ranked, as its figures are incomplete; in brackets is the request that failed.")
	}
	return lines
}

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
func newExcerpt(s *study.Study, columns []column[*study.Run]) excerpt {
	const rest = " Every run is in report.html and runs.parquet, or in the output of --json."
	if len(s.Runs) <= maxListedRuns {
		return excerpt{grid: runGrid(s.Cases, maxListedRuns, columns)}
	}
	if len(s.Cases) <= 3 {
		g := runGrid(s.Cases, maxSummaryRows/len(s.Cases), columns)
		return excerpt{g, []string{fmt.Sprintf("These are the leading %d of %s.", len(g.Rows), study.Count(len(s.Runs), "run")) + rest}}
	}
	standings := s.Standings()
	note := fmt.Sprintf("This sums up %s in %s", study.Count(len(s.Runs), "run"), study.Count(len(s.Cases), "case"))
	if len(standings) > maxSummaryRows {
		note += fmt.Sprintf(", for the best %d of %s", maxSummaryRows, study.Count(len(standings), "policy"))
		standings = standings[:maxSummaryRows]
	}
	return excerpt{standingsGrid(standings), []string{note + "." + rest, standingsNote}}
}
