package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/report"
	"github.com/allocsim/allocsim/sim/result"
)

// selectionFlags choose what report shows.
type selectionFlags struct {
	policies, cases, figures, labels flags.Values[string]
	untitled                         bool
}

func (f *selectionFlags) add(cmd *cobra.Command) {
	asIs := func(text string) (string, error) { return text, nil }
	f.policies.Define(cmd, "policy", flags.Repeated, storedSpec, "show only the policy of this `SPEC`")
	f.cases.Define(cmd, "case", flags.Repeated, asIs, `show only the cases with this title, or with this `+"`PART`"+` in it: a trace, or "capacity 1.05x"`)
	f.figures.Define(cmd, "figure", flags.Repeated, asIs, "draw only the figures of this `NAME` or kind, such as pareto")
	f.labels.Define(cmd, "label", flags.Repeated, checkLabel, "`NAME=LABEL`: what figures and reports call a SPEC, a trace or a device")
	cmd.Flags().BoolVar(&f.untitled, "untitled", false, "leave the titles off the figures")
}

func checkLabel(text string) (string, error) {
	if i := strings.LastIndex(text, "="); i < 1 || strings.TrimSpace(text[i+1:]) == "" {
		return "", errors.New("write NAME=LABEL, as in tlsf=TLSF")
	}
	return text, nil
}

func (f *selectionFlags) of(runs []result.Run) report.Selection {
	s := report.Selection{Policies: f.policies.All, Cases: f.cases.All, Figures: f.figures.All, Labels: map[string]string{}, Untitled: f.untitled}
	for _, text := range f.labels.All {
		name, label := splitLabel(text, study.Names(study.New(runs).Runs))
		s.Labels[name] = label
	}
	return s
}

// splitLabel takes the longest name that is known, since both a SPEC and a label may hold "=".
func splitLabel(text string, known []string) (name, label string) {
	last := strings.LastIndex(text, "=")
	for i := last; i > 0; i = strings.LastIndex(text[:i], "=") {
		spec, _ := storedSpec(text[:i])
		for _, name := range []string{text[:i], spec} {
			if slices.Contains(known, name) {
				return name, text[i+1:]
			}
		}
	}
	return text[:last], text[last+1:]
}
