package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// markdown is the short report, for pasting into a pull request.
func markdown(about result.About, s *study.Study) []byte {
	var out strings.Builder
	fmt.Fprintf(&out, "## %s\n\n", escapeMarkdown(title(about, s)))
	f := studyFinding(s)
	fmt.Fprintf(&out, "%s\n\n", strings.TrimSpace("**"+escapeMarkdown(f.Lead())+"** "+escapeMarkdown(f.Rest())))
	if about.Question != "" {
		fmt.Fprintf(&out, "Question: %s\n\n", escapeMarkdown(oneLine(about.Question)))
	}
	if about.Answer != "" {
		out.WriteString(verbatim(plaintext.Block(about.Answer)) + "\n")
	}
	e := newExcerpt(s, slices.Concat([]column[*study.Row]{policyColumn(s.Runs), statusColumn}, memoryColumns, []column[*study.Row]{baselineColumn}, costColumns))
	for _, rows := range study.GroupBy(e.Rows, func(r row) *study.Case { return r.Case }) {
		if c := rows[0].Case; c != nil {
			fmt.Fprintf(&out, "### %s\n\n", escapeMarkdown(c.Title+" · "+c.BoundText()))
		}
		markdownTable(&out, e.Columns, rows)
	}
	if len(e.Summary.Rows) > 0 {
		fmt.Fprintf(&out, "### %s\n\n", escapeMarkdown(e.SummaryTitle))
		markdownTable(&out, e.Summary.Columns, e.Summary.Rows)
	}
	for _, note := range slices.Concat(e.legend(s), e.Notes, hardwareBases(s), warnings(s)) {
		fmt.Fprintf(&out, "- %s\n", escapeMarkdown(note))
	}
	if about.Command != "" {
		out.WriteString("\nTo reproduce:\n\n" + verbatim(plaintext.Line(about.Command)))
	}
	return []byte(out.String())
}

// verbatim makes an indented block, which has no fence that its text could close. Text that could be
// a tag is escaped instead, since pasting can lose the indent.
func verbatim(text string) string {
	text = strings.TrimRight(text, "\n")
	if strings.Contains(text, "<") {
		return "<pre>" + strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "|", "&#124;").Replace(text) + "</pre>\n"
	}
	return "    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n"
}

func markdownTable(out *strings.Builder, columns []heading, rows []row) {
	line := func(cell func(i int) string) {
		for i := range columns {
			out.WriteString("| " + cell(i) + " ")
		}
		out.WriteString("|\n")
	}
	line(func(i int) string { return strings.TrimSpace(columns[i].Top + " " + columns[i].Bottom) })
	line(func(i int) string {
		if columns[i].Words {
			return "---"
		}
		return "--:"
	})
	for _, r := range rows {
		line(func(i int) string { return escapeMarkdown(cmp.Or(r.Cells[i].Text, "–")) })
	}
	out.WriteString("\n")
}

// An underscore inside a word means nothing to Markdown, and names are full of them.
var markdownSyntax = regexp.MustCompile("[\\\\`*\\[\\]|~#$@&<>]|\\b_+|_+\\b")

// Angle brackets become entities, since not every renderer honours a backslash before them.
var entities = map[string]string{"&": "&amp;", "<": "&lt;", ">": "&gt;"}

func escapeMarkdown(text string) string {
	return markdownSyntax.ReplaceAllStringFunc(text, func(syntax string) string {
		return cmp.Or(entities[syntax], strings.Repeat(`\`+syntax[:1], len(syntax)))
	})
}
