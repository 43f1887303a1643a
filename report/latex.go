package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
)

// LaTeX sets \@nodocument to \relax once a document has begun, which tells the two uses apart.
const latexOpening = `% Written by allocsim. Compile this file as it is, or \input it into a paper: it needs no package,
% and uses the rules of booktabs if that is loaded.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\allocsimend{}
\else
  \documentclass{article}
  \textwidth=7.5in \oddsidemargin=-0.5in
  \def\allocsimend{\end{document}}
  \begin{document}
\fi
\begingroup
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}
`

const (
	maxLatexRows = 36
	// LaTeX can keep only so many tables waiting for a page.
	maxWaitingTables = 16
	latexNameWidth   = 34
)

// latexTable is a grid with its caption.
type latexTable struct {
	grid
	caption []string
}

// latexTables returns the summary if there are several traces or many cases, and else the runs of each case.
func latexTables(s *study.Study) (tables []latexTable) {
	if hasSummary(s) {
		var e excerpt
		e.addSummary(s, len(s.Runs))
		return []latexTable{{e.Summary, slices.Concat([]string{e.SummaryTitle}, e.summaryMarks.Notes(), e.Notes)}}
	}
	for _, c := range s.Cases {
		marks := study.MarksOfRuns(c.Runs)
		columns := slices.Concat([]column[*study.Row]{words("policy", marks.Run)}, memoryColumns, []column[*study.Row]{baselineColumn},
			study.Filter(costColumns, func(c column[*study.Row]) bool { return c.Bottom != "frag." }))
		if slices.ContainsFunc(c.Runs, (*study.Row).Failed) {
			columns = append(columns, statusColumn)
		}
		caption := append([]string{c.Title + " · " + c.BoundText()}, marks.Notes()...)
		tables = append(tables, latexTable{runGrid([]*study.Case{c}, len(c.Runs), columns), caption})
	}
	return tables
}

func latex(tables []latexTable) []byte {
	var out strings.Builder
	out.WriteString(latexOpening)
	count := 0
	for _, table := range tables {
		caption := strings.Join(study.Map(table.caption, func(text string) string { return escapeLatex(strings.TrimSuffix(text, ".")) + "." }), " ")
		for rows := range slices.Chunk(table.Rows, maxLatexRows) {
			out.WriteString("\\begin{table*}[tp]\n\\centering\n\\caption{" + caption + "}\n\\smallskip\\footnotesize\\setlength{\\tabcolsep}{4pt}\\renewcommand{\\arraystretch}{1.1}\n")
			latexTabular(&out, table.Columns, rows)
			out.WriteString("\\end{table*}\n")
			if count++; count%maxWaitingTables == 0 {
				out.WriteString("\\clearpage\n")
			}
			caption = escapeLatex(table.caption[0]) + ", continued."
		}
	}
	if count == 0 {
		out.WriteString("There are no runs.\n")
	}
	return []byte(out.String() + "\\endgroup\n\\allocsimend\n")
}

func latexTabular(out *strings.Builder, columns []heading, rows []row) {
	line := func(cells []string) { out.WriteString(strings.Join(cells, " & ") + " \\\\\n") }
	var alignment, tops, bottoms []string
	for i, c := range columns {
		alignment, bottoms = append(alignment, map[bool]string{true: "l", false: "r"}[c.Words]), append(bottoms, escapeLatex(c.Bottom))
		span := 1
		for sharesTop(columns, i+span-1, i+span) {
			span++
		}
		switch {
		case sharesTop(columns, i-1, i):
		case span > 1:
			tops = append(tops, fmt.Sprintf(`\multicolumn{%d}{c}{%s}`, span, escapeLatex(c.Top)))
		default:
			tops = append(tops, escapeLatex(c.Top))
		}
	}
	if slices.ContainsFunc(rows, func(r row) bool { return plaintext.Width(r.Cells[0].Text) > latexNameWidth }) {
		alignment[0] = `p{0.3\textwidth}`
	}
	out.WriteString("\\begin{tabular}{" + strings.Join(alignment, "") + "}\n\\toprule\n")
	line(tops)
	line(bottoms)
	out.WriteString("\\midrule\n")
	for _, r := range rows {
		cells := make([]string, len(columns))
		for i, c := range r.Cells {
			cells[i] = escapeLatex(cmp.Or(plaintext.Shorten(c.Text, 300), "–"))
			if strings.HasPrefix(c.Text, "-") && !columns[i].Words {
				cells[i] = "$-$" + cells[i][1:]
			}
		}
		if cells[0] = latexBreaks.Replace(cells[0]); r.Best {
			cells[0] = `\textbf{` + cells[0] + "}"
		}
		line(cells)
	}
	out.WriteString("\\bottomrule\n\\end{tabular}\n")
}

var latexBreaks = strings.NewReplacer(",", `,\allowbreak{}`)

// A bracket or a star would be read as an argument of the line break before it.
var latexSymbols = map[rune]string{
	'\\': `\textbackslash{}`, '{': `\{`, '}': `\}`, '$': `\$`, '&': `\&`, '#': `\#`, '%': `\%`, '_': `\_`,
	'^': `\textasciicircum{}`, '~': `\textasciitilde{}`, '<': `\textless{}`, '>': `\textgreater{}`, '|': `\textbar{}`,
	'"': `\texttt{"}`, '`': "{`}", '[': "{[}", ']': "{]}", '*': "{*}",
	'†': `$\dagger$`, '‡': `$\ddagger$`, '·': `$\cdot$`, 'µ': `$\mu$`, '×': `$\times$`, '±': `$\pm$`, '≥': `$\geq$`, '–': "--",
}

// latexLetters are those beyond ASCII that every font encoding of LaTeX can set.
const latexLetters = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿßÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝ"

// escapeLatex writes a character that pdflatex cannot set as its code point.
func escapeLatex(text string) string {
	var out strings.Builder
	for i, r := range text {
		switch {
		case latexSymbols[r] != "":
			out.WriteString(latexSymbols[r])
		case r == '-' && strings.HasPrefix(text[i:], "--"):
			out.WriteString("-{}") // two would become a dash
		case r >= ' ' && r <= '~' || strings.ContainsRune(latexLetters, r):
			out.WriteRune(r)
		default:
			fmt.Fprintf(&out, "{[%U]}", r)
		}
	}
	return out.String()
}
