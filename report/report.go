// Package report presents results: as a table for the terminal, and as the plots, report.html,
// report.md and report.tex of a result folder. It works from stored rows alone, and replays nothing.
package report

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// Options say how results are presented.
type Options struct {
	// Baseline is the SPEC, as the rows spell it, of the policy that the others are set against. If it
	// is empty: the one that a folder was run with, else the recorded allocator.
	Baseline string
	// Formats are those of the figures; if none, PNG and SVG.
	Formats Formats
	// Selection chooses what Write shows.
	Selection Selection
	// Out is where Write puts the plots and the reports, if not in the folder that [Options.Folder] gives.
	Out string
}

// Folder returns where Write puts what it makes of a result folder. A selection goes beside the
// reports of the whole result, and does not replace them.
func (o Options) Folder(dir string) string {
	if !o.Selection.isZero() {
		dir = filepath.Join(dir, "selection")
	}
	return cmp.Or(o.Out, dir)
}

// Write makes the summary, the plots and the reports of a result folder from its tables alone.
// It removes the plots of an earlier result that it does not draw again, and nothing else.
func (o Options) Write(dir string) error {
	folder, err := result.Read(dir)
	if err != nil {
		return err
	}
	if folder.Runs, err = o.Selection.Runs(folder.Runs); err != nil {
		return err
	}
	kvRows := result.KVRows(folder.Runs)
	if len(kvRows) > 0 && o.Baseline != "" {
		return errKVSummary
	}
	if err := study.CheckBaseline(o.Baseline, study.Map(folder.Runs, func(r result.Run) string { return r.Spec })); err != nil {
		return err
	}
	folder.About.Baseline = cmp.Or(o.Baseline, folder.About.Baseline)
	figures, omitted, err := o.Selection.figures(folder)
	if err != nil {
		return err
	}
	out := o.Folder(dir)
	pictures, err := writePlots(filepath.Join(out, "plots"), figures, o.Formats)
	if err != nil {
		return err
	}
	if len(kvRows) > 0 {
		cases := study.KVCases(kvRows)
		return writeReports(out, kvMarkdown(folder.About, cases), kvLatexTables(cases), kvDocument(folder.About, cases, pictures, omitted))
	}
	s := study.Labelled(folder.About.Baseline, folder.Runs, o.Selection.Labels)
	if out == dir && o.Selection.isZero() {
		if err := folder.WriteSummary(s.Summary().Rows()); err != nil {
			return err
		}
	}
	return writeReports(out, markdown(folder.About, s), latexTables(s), newDocument(folder.About, s, pictures, omitted))
}

func writeReports(dir string, markdown []byte, tables []latexTable, page *document) error {
	return cmp.Or(
		safefile.WriteBytes(filepath.Join(dir, "report.md"), markdown),
		safefile.WriteBytes(filepath.Join(dir, "report.tex"), latex(tables)),
		safefile.Write(filepath.Join(dir, "report.html"), page.write),
	)
}

func title(about result.About, s *study.Study) string {
	switch {
	case about.Title != "":
		return oneLine(about.Title)
	case study.Distinct(s.Runs, func(r *study.Row) study.Level { return r.Settings[study.Trace] }) == 1:
		return "Allocator policies on " + s.Runs[0].Settings[study.Trace].Text
	}
	return "Allocator policies compared"
}

func oneLine(text string) string { return plaintext.Line(strings.Join(strings.Fields(text), " ")) }
