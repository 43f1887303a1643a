// Package report presents results: as a table for the terminal, and as the plots, report.html and
// report.md of a result folder. It works from stored rows alone, and replays nothing.
package report

import (
	"path/filepath"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/plots"
	"github.com/allocsim/allocsim/sim/result"
)

// Write makes the plots and the reports of a result folder from its tables alone. It removes the
// plots of an earlier result that it does not draw again, and nothing else.
func Write(dir string) error {
	folder, err := result.Read(dir)
	if err != nil {
		return err
	}
	figures, omitted, err := plots.Figures(folder)
	if err != nil {
		return err
	}
	pictures, err := writePlots(filepath.Join(dir, "plots"), figures)
	if err != nil {
		return err
	}
	s := study.New(folder.Runs)
	if err := safefile.WriteBytes(filepath.Join(dir, "report.md"), markdown(folder.About, s)); err != nil {
		return err
	}
	return safefile.Write(filepath.Join(dir, "report.html"), newDocument(folder.About, s, pictures, omitted).write)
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
