package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

const (
	maxPageRows = 2500
	// Figures are embedded while the page stays under this size.
	maxPageBytes = 4_800_000
)

var (
	//go:embed page/report.html
	pageTemplate string
	//go:embed page/report.css
	pageStyle string
	//go:embed page/report.js
	pageScript string
)

var summaryFigure = regexp.MustCompile(`^(distribution|headroom|overview)\b`)

// document is what report.html shows.
type document struct {
	Title, Question, Answer, Scope, Command, Objective string
	Finding                                            finding

	Runs, Standings, Seeds   grid
	RunsNote, StandingsTitle string
	Legend, StandingsNotes   []string
	// Failed and Special say whether there are rows for the filters to hide.
	Failed, Special bool

	SummaryFigures []figure
	Sections       []section
	Omitted        []string

	Assumptions, Warnings []string
}

// section is the figures of one case, or those that span the cases.
type section struct {
	Title, Finding string
	Figures        []figure
}

type figure struct {
	picture
	// Source is empty if the page has no room left for the image.
	Source template.URL
}

func newDocument(about result.About, s *study.Study, pictures []picture, omitted []string) *document {
	d := &document{
		Title: title(about, s), Question: oneLine(about.Question), Finding: studyFinding(s), Command: plaintext.Block(about.Command),
		Answer: plaintext.Block(about.Answer),
		Scope: strings.Join([]string{
			study.Count(len(s.Runs), "run"), study.Count(study.Distinct(s.Runs, (*study.Row).Name), "policy"), study.Count(len(s.Cases), "case"),
		}, " · "),
		Legend: legend(study.MarksOfRuns(s.Runs), s.Runs), Assumptions: assumptions(s), Warnings: warnings(s), Omitted: omitted,
		Failed:  slices.ContainsFunc(s.Runs, (*study.Row).Failed),
		Special: slices.ContainsFunc(s.Runs, func(r *study.Row) bool { return !r.Ordinary() }),
	}
	if len(s.Cases) == 1 {
		d.Scope = study.Count(len(s.Runs), "run") + " · " + s.Cases[0].Title
	}
	if d.Objective = "smallest " + study.Memory(s.Runs).Name; study.AnySpilled(s.Runs) {
		d.Objective += " (or, where blocks were spilled, the shortest time)"
	}
	d.addRuns(s)
	if hasSummary(s) {
		var e excerpt
		e.addSummary(s, maxPageRows/5)
		d.Standings, d.StandingsTitle = e.Summary, e.SummaryTitle
		d.StandingsNotes = append(e.summaryMarks.Legend(), e.Notes...)
		sumsUp := func(p picture) bool { return summaryFigure.MatchString(p.Name) }
		d.SummaryFigures = study.Map(study.Filter(pictures, sumsUp), func(p picture) figure { return figure{picture: p} })
		pictures = study.Filter(pictures, func(p picture) bool { return !sumsUp(p) })
	}
	if seeds := s.Seeds(); len(seeds) <= maxPageRows/5 {
		d.Seeds = seedGrid(seeds)
	} else {
		d.Omitted = append(d.Omitted, fmt.Sprintf("The table across seeds is left out: it would have %d rows.", len(seeds)))
	}
	d.addSections(s, pictures)
	return d
}

func (d *document) addRuns(s *study.Study) {
	columns := []column[*study.Row]{policyColumn(s.Runs), statusColumn}
	if len(s.Cases) > 1 {
		columns = slices.Insert(columns, 0, words("case", func(r *study.Row) string { return r.Case.Label }))
	}
	bounds := map[*study.Case]cell{}
	for _, c := range s.Cases {
		bound, exact := c.LowerBound()
		bounds[c] = cell{study.Size(float64(bound)), float64(bound)}
		if !exact {
			bounds[c] = cell{"≥ " + bounds[c].Text, bounds[c].Value}
		}
	}
	columns = append(columns, column[*study.Row]{heading{Top: "lower", Bottom: "bound"}, func(r *study.Row) cell { return bounds[r.Case] }})
	cases, perCase := s.Cases, maxPageRows
	if len(s.Runs) > maxPageRows {
		cases = cases[:min(len(cases), maxPageRows)]
		perCase = maxPageRows / len(cases)
	}
	d.Runs = runGrid(cases, perCase, slices.Concat(columns, memoryColumns, []column[*study.Row]{baselineColumn}, costColumns))
	if len(d.Runs.Rows) < len(s.Runs) {
		d.RunsNote = fmt.Sprintf("The table has the leading %s of %s; runs.parquet has them all.",
			study.Grouped(int64(len(d.Runs.Rows))), study.Count(len(s.Runs), "run"))
	}
}

// addSections puts the figures that span several cases first, since they answer a sweep's question.
func (d *document) addSections(s *study.Study, pictures []picture) {
	groups := study.GroupBy(pictures, func(p picture) string { return p.Case })
	if len(s.Cases) > 1 {
		slices.SortStableFunc(groups, func(a, b []picture) int { return min(len(a[0].Case), 1) - min(len(b[0].Case), 1) })
	}
	for _, group := range groups {
		sec := section{Title: "Sweeps and comparisons"}
		if i := slices.IndexFunc(s.Cases, func(c *study.Case) bool { return c.Title == group[0].Case }); i >= 0 {
			if sec.Title = s.Cases[i].Title; len(s.Cases) > 1 {
				sec.Finding = caseFinding(s.Cases[i]).String()
			}
		}
		sec.Figures = study.Map(group, func(p picture) figure { return figure{picture: p} })
		d.Sections = append(d.Sections, sec)
	}
}

// write measures the page without its images, and then adds those that it has room for.
func (d *document) write(w io.Writer) error {
	var bare bytes.Buffer
	if err := d.render(&bare); err != nil {
		return err
	}
	room := maxPageBytes - bare.Len()
	for _, sec := range append([]section{{Figures: d.SummaryFigures}}, d.Sections...) {
		for i, f := range sec.Figures {
			data := base64.StdEncoding.EncodeToString(f.svg)
			// The template writes each plus sign as an entity.
			if size := len(data) + strings.Count(data, "+")*len("#43;"); size <= room {
				sec.Figures[i].Source = template.URL("data:image/svg+xml;base64," + data) // our own image
				room -= size
			}
		}
	}
	return d.render(w)
}

func (d *document) render(w io.Writer) error {
	// A browser hashes the script after it has made the line ends uniform.
	script := strings.ReplaceAll(pageScript, "\r\n", "\n")
	hash := sha256.Sum256([]byte(script))
	page, err := template.New("report").Funcs(template.FuncMap{
		"style":      func() template.CSS { return template.CSS(pageStyle) }, // embedded
		"script":     func() template.JS { return template.JS(script) },      // embedded
		"scriptHash": func() string { return base64.StdEncoding.EncodeToString(hash[:]) },
		"cells":      cellsHTML,
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, d)
}

var breakPoints = strings.NewReplacer(":", ":<wbr>", ",", ",<wbr>")

// cellsHTML writes the cells of a row, which the template would take many times as long over.
func cellsHTML(columns []heading, r row) template.HTML {
	var out strings.Builder
	for i, c := range r.Cells {
		text := template.HTMLEscapeString(plaintext.Shorten(c.Text, 300))
		switch {
		case columns[i] == statusColumn.heading:
			if out.WriteString(`<td class="words status">` + text); r.Note != "" {
				out.WriteString(" <small>" + template.HTMLEscapeString(plaintext.Shorten(r.Note, 200)) + "</small>")
			}
		case columns[i].Words && strings.ContainsAny(text, ":,"):
			// The title has the name in one piece, so that a search of the file finds it.
			out.WriteString(`<td class=words title="` + text + `">` + breakPoints.Replace(text))
		case columns[i].Words:
			out.WriteString("<td class=words>" + text)
		case math.IsNaN(c.Value):
			out.WriteString("<td>–")
		default:
			out.WriteString("<td data-v=" + strconv.FormatFloat(c.Value, 'g', 14, 64) + ">" + text)
		}
	}
	return template.HTML(out.String()) // escaped above
}
