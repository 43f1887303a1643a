package report

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/plots"
	"github.com/allocsim/allocsim/sim/result"
)

// Selection chooses what the figures and the reports show. An empty list chooses all. In a pattern,
// "*" stands for any text, and a pattern that matches nothing is an error.
type Selection struct {
	// Policies are patterns of SPECs, as the rows spell them.
	Policies []string
	// Cases are patterns of a case's title or of one part of it, such as its trace or "capacity 1.05x".
	Cases []string
	// Figures are patterns of a figure's name or kind, such as "pareto".
	Figures []string
	// Labels gives other names to SPECs, traces and devices.
	Labels map[string]string
	// Untitled leaves titles off the figures, for a paper that gives them captions.
	Untitled bool
}

// isZero reports whether the selection changes nothing.
func (s Selection) isZero() bool {
	return len(s.Policies)+len(s.Cases)+len(s.Figures)+len(s.Labels) == 0 && !s.Untitled
}

// Runs returns the chosen runs, in their given order.
func (s Selection) Runs(runs []result.Run) ([]result.Run, error) {
	if len(s.Policies)+len(s.Cases)+len(s.Labels) == 0 {
		return runs, nil
	}
	if len(result.KVRows(runs)) > 0 {
		return nil, errors.New("among the results of KV caches, only figures can be chosen")
	}
	all := study.New(runs).Runs
	rows, err := matching(all, s.Cases, "case", func(r *study.Row) []string {
		return append(strings.Split(r.Case.Title, " · "), r.Case.Label, r.Case.Title)
	})
	if err != nil {
		return nil, err
	}
	if rows, err = matching(rows, s.Policies, "policy", func(r *study.Row) []string { return []string{r.Name()} }); err != nil {
		return nil, err
	}
	return study.Map(rows, func(r *study.Row) result.Run { return *r.Run }), s.checkLabels(all, rows)
}

// checkLabels refuses a label of nothing, and one that would make two things look like one.
func (s Selection) checkLabels(all, chosen []*study.Row) error {
	known := study.Names(all)
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no policy, trace or device %q to label: %s", name, suggest.Hint(name, known))
		}
	}
	shown := func(name string) string {
		if label := s.Labels[name]; label != "" {
			return label
		}
		return name
	}
	for _, alike := range study.GroupBy(study.Names(chosen), shown) {
		if len(alike) > 1 {
			return fmt.Errorf("%q and %q would both be labelled %q", alike[0], alike[1], shown(alike[0]))
		}
	}
	return nil
}

func (s Selection) figures(folder *result.Folder) (figures []plots.Figure, omitted []string, err error) {
	options := plots.Options{Labels: s.Labels, Untitled: s.Untitled, Every: len(s.Cases)+len(s.Figures) > 0}
	if figures, omitted, err = options.Figures(folder); err != nil {
		return nil, nil, err
	}
	figures, err = matching(figures, s.Figures, "figure", func(f plots.Figure) []string {
		kind, _, _ := strings.Cut(f.Name, "-")
		return []string{kind, f.Name}
	})
	return figures, omitted, err
}

// matching returns the items that have a name which some pattern matches.
func matching[T any](items []T, patterns []string, noun string, names func(T) []string) ([]T, error) {
	if len(patterns) == 0 {
		return items, nil
	}
	known := slices.Compact(slices.Sorted(slices.Values(slices.Concat(study.Map(items, names)...))))
	chosen := map[string]bool{}
	for _, pattern := range patterns {
		expression, err := regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if err != nil {
			return nil, err
		}
		found := study.Filter(known, expression.MatchString)
		if len(found) == 0 {
			return nil, fmt.Errorf("no %s matches %q: %s", noun, pattern, suggest.Hint(pattern, known))
		}
		for _, name := range found {
			chosen[name] = true
		}
	}
	return study.Filter(items, func(item T) bool {
		return slices.ContainsFunc(names(item), func(name string) bool { return chosen[name] })
	}), nil
}
