package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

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

func measured(top, bottom string, m study.Measure) column[*study.Row] {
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
	statusColumn  = words("status", status)
	memoryColumns = []column[*study.Row]{
		measured("needed", "capacity", study.Needed),
		numbers("peak", "footprint", study.Bytes.Format, func(r *study.Row) float64 {
			if r.AtSmallest() {
				return math.NaN() // the next column is of the capacity, and two sizes would leave that in doubt
			}
			return study.Footprint.Of(r)
		}),
		numbers("over", "bound", study.Signed, study.Overhead.Of),
	}
	baselineColumn = numbers("against", "baseline", study.Signed, study.VsBaseline.Of)
	internalColumn = numbers("int.", "frag.", fraction, func(r *study.Row) float64 { return study.Value(r.InternalFragmentation) })
	costColumns    = []column[*study.Row]{
		numbers("ext.", "frag.", fraction, func(r *study.Row) float64 { return study.Value(r.ExternalFragmentation) }),
		internalColumn,
		measured("", "moved", study.Moved),
		measured("", "spilled", study.SpilledOut),
		measured("modelled", "time", study.Elapsed),
		measured("modelled", "stall", study.Stall),
		numbers("measured", "stall", study.Nanoseconds.Format, func(r *study.Row) float64 { return study.Value(r.MeasuredStallNs) }),
		numbers("policy's", "call", study.Nanoseconds.Format, func(r *study.Row) float64 { return study.Value(r.MeasuredPolicyMeanNs) }),
		measured("modelled", "GOPS", study.Throughput),
		measured("modelled", "energy", study.Energy),
	}
)

// policyColumn names each of the runs, with the marks that tell it from the others.
func policyColumn(runs []*study.Row) column[*study.Row] {
	return words("policy", study.MarksOfRuns(runs).Run)
}

func fraction(v float64) string {
	if math.IsNaN(v) {
		return ""
	}
	return fmt.Sprintf("%.1f%%", 100*v)
}

func status(r *study.Row) string {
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
func runGrid(cases []*study.Case, perCase int, columns []column[*study.Row]) grid {
	var runs []*study.Row
	best := map[*study.Row]bool{}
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
			cause, _, _ := strings.Cut(*r.Error, "\n")
			g.Rows[i].Note = plaintext.Line(cause)
		}
	}
	return g
}

// legend explains the marks and statuses that occur among the runs.
func legend(marks study.Marks, runs []*study.Row) []string {
	lines := marks.Legend()
	if slices.ContainsFunc(runs, (*study.Row).Failed) {
		lines = append(lines, "A run that is not ok is not ranked, as its figures are incomplete; in brackets is the request that failed.")
	}
	return lines
}
