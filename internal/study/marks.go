package study

import (
	"slices"
	"strings"
)

// Marks are the caveats of a figure or a table. One that every entry would carry tells none from
// another, so it is stated once and not marked.
type Marks struct {
	telling, shared []Caveat
	runs            []*Row
}

// MarksOf returns the marks of entries that each stand for some runs.
func MarksOf(entries []Series) Marks {
	m := Marks{runs: RunsOf(entries)}
	for _, caveat := range CaveatsOf(m.runs) {
		carriers := Filter(entries, func(s Series) bool { return slices.ContainsFunc(s.Runs, caveat.Applies) })
		if len(carriers) == len(entries) {
			m.shared = append(m.shared, caveat)
		} else {
			m.telling = append(m.telling, caveat)
		}
	}
	return m
}

// MarksOfRuns returns the marks where each run is an entry.
func MarksOfRuns(runs []*Row) Marks { return MarksOf(Map(runs, (*Row).alone)) }

func (r *Row) alone() Series { return Series{r.Label, []*Row{r}} }

// RunsOf returns the runs of all the series.
func RunsOf(series []Series) []*Row {
	return slices.Concat(Map(series, func(s Series) []*Row { return s.Runs })...)
}

// Series returns an entry's label with its marks.
func (m Marks) Series(s Series) string { return s.markedWith(m.telling) }

// Run returns a run's label with its marks.
func (m Marks) Run(r *Row) string { return m.Series(r.alone()) }

func (s Series) markedWith(caveats []Caveat) string {
	marks := " "
	for _, caveat := range caveats {
		if slices.ContainsFunc(s.Runs, caveat.Applies) {
			marks += caveat.Mark
		}
	}
	return s.Label + strings.TrimRight(marks, " ")
}

// Legend gives the meaning of each mark, and of the caveats that have none.
func (m Marks) Legend() []string {
	lines := Map(m.telling, Caveat.String)
	for _, caveat := range m.shared {
		if n := len(Filter(m.runs, caveat.Applies)); n < len(m.runs) {
			lines = append(lines, caveat.String()+" ("+Grouped(int64(n))+" of the "+Count(len(m.runs), "run")+")")
		} else {
			lines = append(lines, "Every run: "+caveat.Name+" ("+caveat.Meaning+").")
		}
	}
	return lines
}

// Notes names the marks briefly, and states the caveats that have none.
func (m Marks) Notes() []string {
	notes := []string{join(Map(m.telling, func(c Caveat) string { return c.Mark + " " + c.Name })...)}
	for _, caveat := range m.shared {
		if n := len(Filter(m.runs, caveat.Applies)); n < len(m.runs) {
			notes = append(notes, Grouped(int64(n))+" of the "+Count(len(m.runs), "run")+": "+caveat.Name+".")
		} else {
			notes = append(notes, "Every run: "+caveat.Name+".")
		}
	}
	if slices.ContainsFunc(m.runs, func(r *Row) bool { return r.Resumed }) {
		notes = append(notes, "Mid-run, the baseline alone resumed from the recorded layout, so it is not ranked against the others.")
	}
	return Filter(notes, func(note string) bool { return note != "" })
}
