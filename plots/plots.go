// Package plots draws the figures of a result folder, as PNG, SVG and PDF, in one theme that
// colour-blind readers can follow. The same results give the same bytes.
package plots

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// However large the sweep, the figures stay few and legible.
const (
	maxCases  = 6
	maxSweeps = 8
	// A case is shown whole up to maxWholeCase runs, and beyond that by featuredRuns of them.
	maxWholeCase = 24
	featuredRuns = 16
)

// Figure is one picture. Different figures may be written concurrently.
type Figure struct {
	// Name is unique among a folder's figures, and is made of lower-case letters, digits, "-" and "_".
	Name string
	// Title is drawn on the figure. Caption, which is not, says how to read it.
	Title, Caption string
	// Case names the trace and the settings that the figure is about; it is empty if there are several.
	Case string

	page page
}

// Options say how figures are drawn.
type Options struct {
	// Labels gives other names to SPECs, traces and devices. Figures of KV caches keep their own.
	Labels map[string]string
	// Untitled leaves the title and the subtitle off each figure.
	Untitled bool
	// Every draws every case and every sweep. Without it, a large folder gets figures of only a few.
	Every bool
}

// Figures is [Options.Figures] with the defaults.
func Figures(folder *result.Folder) (figures []Figure, omitted []string, err error) {
	return Options{}.Figures(folder)
}

// Figures returns the figures that suit a folder's runs. If there are too many runs to give them
// all figures of their own, omitted says what was left out.
func (o Options) Figures(folder *result.Folder) (figures []Figure, omitted []string, err error) {
	if rows := result.KVRows(folder.Runs); len(rows) > 0 {
		figures, omitted = kvFigures(rows, o.Every)
	} else {
		figures, omitted, err = o.traceFigures(folder)
	}
	for i := range figures {
		figures[i].page.untitled = o.Untitled
	}
	return figures, omitted, err
}

func (o Options) traceFigures(folder *result.Folder) (figures []Figure, omitted []string, err error) {
	s := study.Labelled(folder.About.Baseline, folder.Runs, o.Labels)
	subjects, omitted := chooseSubjects(s, o.Every)
	if err := loadDetails(folder, subjects); err != nil {
		return nil, nil, err
	}
	if figures, err = accounting(folder, s); err != nil {
		return nil, nil, err
	}
	colours := newPalette(subjects, s)
	for _, subject := range subjects {
		subject.palette = colours
		figures = append(figures, subject.figures()...)
	}
	sweeps := study.Filter(s.Sweeps(), func(s study.Sweep) bool { return slices.ContainsFunc(s.Runs(), (*study.Row).Completed) })
	figures = slices.Concat(figures, summaryFigures(s, colours), overview(s), optionGrids(sweeps), seedSpread(s, colours))
	if len(sweeps) > maxSweeps && !o.Every {
		omitted = append(omitted, fmt.Sprintf("Lines are drawn for %d of %d sweeps, those with most values.", maxSweeps, len(sweeps)))
		sweeps = sweeps[:maxSweeps]
	}
	for _, sweep := range sweeps {
		figures = append(figures, sweepLines(sweep, colours))
	}
	makeNamesUnique(figures)
	return figures, omitted, nil
}

// subject is a case that gets figures of its own, with the runs that they show.
type subject struct {
	*study.Case
	palette
	shown    []*study.Row
	timeline map[string][]result.Sample
	layout   map[string][]result.Cell
}

func (s *subject) figures() []Figure {
	figures := slices.Concat(s.footprint(), s.memory(), s.addressMap(), s.fragmentation(),
		s.pareto(), s.moved(), s.latency(), s.power())
	for i := range figures {
		f := &figures[i]
		if len(s.Runs) > maxWholeCase {
			f.page.say("The runs that are named were chosen from %s.", study.Grouped(int64(len(s.Runs))))
		}
		f.Name, f.Case, f.page.subtitle = fileName(f.Name, s.Label), s.Title, s.Title
	}
	return figures
}

// chooseSubjects spreads its choice over the traces, and then over the range of each one's settings.
func chooseSubjects(s *study.Study, every bool) (subjects []*subject, omitted []string) {
	ofTrace := study.GroupBy(s.Cases, func(c *study.Case) study.Level { return c.Runs[0].Settings[study.Trace] })
	for i, cases := range ofTrace {
		// Further seeds look alike, and have a figure of their own.
		cases = study.GroupBy(cases, func(c *study.Case) study.Level { return c.Runs[0].Settings[study.Seed] })[0]
		ofTrace[i] = evenly(cases, max(min(maxCases/len(ofTrace), 4), 1))
	}
	chosen := evenly(slices.Concat(ofTrace...), maxCases)
	if len(s.Cases) <= maxCases || every {
		chosen = s.Cases
	} else {
		omitted = append(omitted, fmt.Sprintf("%d of the %s have figures of their own.", len(chosen), study.Count(len(s.Cases), "case")))
	}
	for _, c := range chosen {
		shown := c.Featured(maxWholeCase)
		if len(c.Runs) > maxWholeCase {
			shown = c.Featured(featuredRuns)
			omitted = append(omitted, fmt.Sprintf("The figures of %s name %d of its %s: the baseline, the best of each policy, then the Pareto front.",
				c.Label, len(shown), study.Count(len(c.Runs), "run")))
		}
		subjects = append(subjects, &subject{Case: c, shown: shown})
	}
	return subjects, omitted
}

// evenly picks at most n items, from the first to the last.
func evenly[T any](items []T, n int) []T {
	if len(items) <= n {
		return items
	}
	picked := make([]T, n)
	for i := range picked {
		picked[i] = items[i*(len(items)-1)/max(n-1, 1)]
	}
	return picked
}

func loadDetails(folder *result.Folder, subjects []*subject) error {
	var ids []string
	for _, s := range subjects {
		for _, r := range s.shown {
			ids = append(ids, r.RunID)
		}
	}
	samples, err := folder.Timeline(ids...)
	if err != nil {
		return err
	}
	cells, err := folder.Layout(ids...)
	if err != nil {
		return err
	}
	timeline := byRun(samples, func(s *result.Sample) string { return s.RunID })
	layout := byRun(cells, func(c *result.Cell) string { return c.RunID })
	for _, s := range subjects {
		s.timeline, s.layout = timeline, layout
	}
	return nil
}

// byRun slices up a table, in which the rows of a run lie together.
func byRun[T any](rows []T, id func(*T) string) map[string][]T {
	runs := map[string][]T{}
	for start, end := 0, 0; start < len(rows); start = end {
		for end < len(rows) && id(&rows[end]) == id(&rows[start]) {
			end++
		}
		runs[id(&rows[start])] = rows[start:end]
	}
	return runs
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9_]+`)

// fileName starts with our own word for the kind of figure, so that no user's text can make it a
// hidden or a reserved name.
func fileName(kind string, about ...string) string {
	slug := unsafeInName.ReplaceAllString(strings.ToLower(strings.Join(about, "-")), "-")
	return strings.TrimRight(kind+"-"+strings.Trim(slug[max(len(slug)-60, 0):], "-"), "-")
}

func makeNamesUnique(figures []Figure) {
	taken := map[string]bool{}
	for i, f := range figures {
		for n := 2; taken[figures[i].Name]; n++ {
			figures[i].Name = fmt.Sprintf("%s-%d", f.Name, n)
		}
		taken[figures[i].Name] = true
	}
}
