// Package report presents results: as a table for the terminal, and as the plots, report.html and
// report.md of a result folder.
package report

import (
	"path/filepath"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// Write makes the reports of a result folder from its tables alone.
func Write(dir string) error {
	folder, err := result.Read(dir)
	if err != nil {
		return err
	}
	return safefile.WriteBytes(filepath.Join(dir, "report.md"), markdown(folder.About, study.New(folder.Runs)))
}

func title(about result.About, s *study.Study) string {
	switch {
	case about.Title != "":
		return oneLine(about.Title)
	case study.Distinct(s.Runs, func(r *study.Run) study.Level { return r.Settings[study.Trace] }) == 1:
		return "Allocator policies on " + s.Runs[0].Settings[study.Trace].Text
	}
	return "Allocator policies compared"
}

func oneLine(text string) string { return plaintext.Line(strings.Join(strings.Fields(text), " ")) }
