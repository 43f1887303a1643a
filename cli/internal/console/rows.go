package console

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/report"
	"github.com/allocsim/allocsim/sim/result"
)

// ShowRuns prints run rows as a table or as JSON, after their warnings.
func (c *Console) ShowRuns(runs []result.Run, asJSON bool) error {
	return c.ShowAgainst("", runs, asJSON)
}

// ShowSummary prints how each policy did across the cases, as a table or as JSON.
func (c *Console) ShowSummary(baseline string, runs []result.Run, asJSON bool) error {
	if asJSON && len(result.KVRows(runs)) == 0 {
		return c.JSON(study.Against(baseline, runs).Summary().Rows())
	}
	return report.Options{Baseline: baseline}.Summary(&c.out, runs, c.colour)
}

// ShowAgainst is ShowRuns with the policy of this SPEC as the baseline, unless that is empty.
func (c *Console) ShowAgainst(baseline string, runs []result.Run, asJSON bool) error {
	c.WarnOfRuns(runs)
	if rows := result.KVRows(runs); asJSON && len(rows) > 0 {
		return c.JSON(rows)
	}
	if asJSON {
		return c.JSON(append([]result.Run{}, runs...))
	}
	if len(runs) == 0 {
		return nil
	}
	return report.Options{Baseline: baseline}.Table(&c.out, runs, c.colour)
}

// WarnOfRuns writes each of the rows' warnings once, with the traces that it concerns if the rows
// have several.
func (c *Console) WarnOfRuns(runs []result.Run) {
	const named = 3
	type about struct{ warning, trace string }
	var order []string
	seen, tracesOf := map[about]bool{}, map[string][]string{}
	for _, run := range runs {
		for _, warning := range run.Warnings {
			if tracesOf[warning] == nil {
				order = append(order, warning)
			}
			if !seen[about{warning, run.Trace}] {
				seen[about{warning, run.Trace}] = true
				tracesOf[warning] = append(tracesOf[warning], run.Trace)
			}
		}
	}
	several := slices.ContainsFunc(runs, func(run result.Run) bool { return run.Trace != runs[0].Trace })
	for _, warning := range order {
		switch traces := tracesOf[warning]; {
		case !several || c.warned[warning]:
			c.Warn(warning)
		case len(traces) > named:
			c.Warn(fmt.Sprintf("%s and %d more: %s", strings.Join(traces[:named-1], ", "), len(traces)-named+1, warning))
		default:
			c.Warn(strings.Join(traces, ", ") + ": " + warning)
		}
	}
}

// FaultOf returns the failure that rows of status "error" amount to, or nil. Out of memory and a
// rejected request are answers.
func FaultOf(runs []result.Run) error {
	const shown = 5
	var lines []string
	for _, run := range runs {
		if run.Status == result.StatusError && run.Error != nil {
			cause, _, _ := strings.Cut(*run.Error, "\n")
			lines = append(lines, fmt.Sprintf("  %s on %s: %s", plaintext.Line(run.Spec), plaintext.Line(run.Trace), cause))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	heading := fmt.Sprintf("%d of %d runs ended in an error:", len(lines), len(runs))
	if len(lines) > shown {
		lines = append(lines[:shown], "  ... (the error column has them all)")
	}
	return errors.New(heading + "\n" + strings.Join(lines, "\n"))
}

// NoteFolder says where the results were written.
func (c *Console) NoteFolder(dir string) {
	c.Notef("results are in %s; open %s", dir, filepath.Join(dir, "report.html"))
}
