package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

const (
	terminalWidth = 110
	minNameWidth  = 14
	gutter        = "  "
)

// ANSI styles.
const (
	plain = ""
	bold  = "1"
	faint = "2"
	red   = "31"
	green = "32"
)

// Table writes the comparison of runs for a terminal: the runs unless there are very many, the summary
// if there are several traces, and the finding. It uses ANSI styles only if colour is set.
func (o Options) Table(w io.Writer, runs []result.Run, colour bool) error {
	if rows := result.KVRows(runs); len(rows) > 0 {
		return kvTable(w, rows, colour)
	}
	s := study.Against(o.Baseline, runs)
	t := &terminal{colour: colour}
	if len(runs) > 0 {
		columns := slices.Concat([]column[*study.Row]{policyColumn(s.Runs)}, memoryColumns, costColumns, []column[*study.Row]{statusColumn})
		if s.Baseline != "" {
			columns = slices.Insert(columns, 1+len(memoryColumns), baselineColumn)
		}
		t.excerpt(newExcerpt(s, columns), s)
		t.line(plain, "")
	}
	t.finding(studyFinding(s))
	_, err := io.WriteString(w, t.out.String())
	return err
}

// Summary writes how each policy did across the cases, for a terminal.
func (o Options) Summary(w io.Writer, runs []result.Run, colour bool) error {
	if len(result.KVRows(runs)) > 0 {
		return errKVSummary
	}
	s, t := study.Against(o.Baseline, runs), &terminal{colour: colour}
	var e excerpt
	e.addSummary(s, len(runs))
	t.excerpt(e, s)
	_, err := io.WriteString(w, t.out.String())
	return err
}

func (t *terminal) excerpt(e excerpt, s *study.Study) {
	t.grid(e.grid)
	if len(e.Summary.Rows) > 0 {
		if len(e.Rows) > 0 {
			t.line(plain, "")
		}
		t.paragraph(bold, "", e.SummaryTitle)
		t.grid(e.Summary)
	}
	if notes := append(e.legend(s), e.Notes...); len(notes) > 0 {
		t.line(plain, "")
		for _, note := range notes {
			t.paragraph(faint, "", note)
		}
	}
}

type terminal struct {
	out    strings.Builder
	colour bool
}

func (t *terminal) line(style, text string) {
	text = strings.TrimRight(text, " ")
	if t.colour && style != plain && text != "" {
		text = "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	t.out.WriteString(text + "\n")
}

func (t *terminal) paragraph(style, indent, text string) {
	for _, line := range plaintext.Wrap(text, terminalWidth-len(indent)) {
		t.line(style, indent+line)
	}
}

func (t *terminal) finding(f finding) {
	t.paragraph(bold, "", f.Lead())
	for _, sentence := range f[1:] {
		t.paragraph(plain, gutter, sentence)
	}
}

func (t *terminal) grid(g grid) {
	if len(g.Rows) == 0 {
		return
	}
	g = narrowed(g)
	widths := columnWidths(g)
	bottoms := study.Map(g.Columns, func(c heading) string { return c.Bottom })
	for i, rows := range study.GroupBy(g.Rows, func(r row) *study.Case { return r.Case }) {
		if i > 0 {
			t.line(plain, "")
		}
		if c := rows[0].Case; c != nil {
			t.paragraph(bold, "", c.Title+" · "+c.BoundText())
		}
		// Short groups share one header, which would otherwise outweigh them.
		if i == 0 || len(rows) > 3 {
			t.line(faint, topLine(g.Columns, widths))
			t.line(faint, align(bottoms, g.Columns, widths))
		}
		for _, r := range rows {
			t.row(r, g.Columns, widths)
		}
	}
}

func (t *terminal) row(r row, columns []heading, widths []int) {
	style := plain
	if r.Best {
		style = green
	} else if r.Failed {
		style = red
	}
	texts := study.Map(r.Cells, func(c cell) string { return cmp.Or(c.Text, "-") })
	// A long name gets its own line, as cutting it could hide the option in which it differs.
	if plaintext.Width(texts[0]) > widths[0] {
		t.line(style, gutter+texts[0])
		texts[0] = ""
	}
	t.line(style, align(texts, columns, widths))
	t.paragraph(faint, gutter+gutter, plaintext.Shorten(r.Note, 3*terminalWidth))
}

// narrowed gives up the columns that say least, as long as some name does not fit beside the rest.
func narrowed(g grid) grid {
	spare := []heading{internalColumn.heading}
	if !slices.ContainsFunc(g.Rows, func(r row) bool { return r.Failed }) {
		spare = append(spare, statusColumn.heading)
	}
	tooLong := func(g grid) int {
		room := columnWidths(g)[0]
		return len(study.Filter(g.Rows, func(r row) bool { return plaintext.Width(r.Cells[0].Text) > room }))
	}
	best := g
	for _, column := range spare {
		if i := slices.Index(g.Columns, column); i >= 0 {
			g = grid{slices.Delete(slices.Clone(g.Columns), i, i+1), slices.Clone(g.Rows)}
			for j := range g.Rows {
				g.Rows[j].Cells = slices.Delete(slices.Clone(g.Rows[j].Cells), i, i+1)
			}
		}
		if tooLong(g) < tooLong(best) {
			best = g
		}
	}
	return best
}

func sharesTop(columns []heading, left, right int) bool {
	return left >= 0 && right < len(columns) && columns[left].Top != "" && columns[left].Top == columns[right].Top
}

// topLine writes a word that neighbouring columns share once, across them.
func topLine(columns []heading, widths []int) string {
	var line strings.Builder
	for i := 0; i < len(columns); i++ {
		top, width, first := columns[i].Top, widths[i], i
		for ; sharesTop(columns, i, i+1); i++ {
			width += len(gutter) + widths[i+1]
		}
		if rule := (width - len(top) - 2) / 2; i > first && rule > 0 {
			top = strings.Repeat("-", width-len(top)-2-rule) + " " + top + " " + strings.Repeat("-", rule)
		}
		fmt.Fprintf(&line, "%s%*s", gutter, width, top)
	}
	return line.String()
}

// columnWidths gives the names what the other columns leave of the terminal's width.
func columnWidths(g grid) []int {
	widths := make([]int, len(g.Columns))
	room := terminalWidth - len(gutter)
	for i, c := range slices.Backward(g.Columns) {
		if widths[i] = len(c.Bottom); !sharesTop(g.Columns, i-1, i) && !sharesTop(g.Columns, i, i+1) {
			widths[i] = max(widths[i], len(c.Top))
		}
		for _, r := range g.Rows {
			if width := plaintext.Width(r.Cells[i].Text); i > 0 || width <= max(room, minNameWidth) {
				widths[i] = max(widths[i], width)
			}
		}
		room -= widths[i] + len(gutter)
	}
	return widths
}

func align(texts []string, columns []heading, widths []int) string {
	var line strings.Builder
	for i, text := range texts {
		padding := strings.Repeat(" ", max(widths[i]-plaintext.Width(text), 0))
		if columns[i].Words {
			line.WriteString(gutter + text + padding)
		} else {
			line.WriteString(gutter + padding + text)
		}
	}
	return line.String()
}
