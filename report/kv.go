package report

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// This file presents runs of KV caches.

// maxKVRows is the most that a terminal or a pull request is shown.
const maxKVRows = 200

var errKVSummary = errors.New("runs of KV caches have no baseline and no summary")

func count(n float64) string {
	if math.IsNaN(n) {
		return ""
	}
	return study.Grouped(int64(n))
}

// shortCount keeps a column of large counts narrow.
func shortCount(n float64) string {
	if n >= 1e6 {
		return study.Plain.Format(n/1e6) + "M"
	}
	return count(n)
}

func span(nanos float64) string {
	if nanos == 0 {
		return "0"
	}
	return study.Nanoseconds.Format(nanos)
}

var (
	kvPolicyColumn = words("policy", func(r *study.KVRow) string { return r.Label })
	kvColumns      = []column[*study.KVRow]{
		{heading{Bottom: "pool"}, func(r *study.KVRow) cell {
			if r.NumBlocks == nil {
				return cell{r.Pool, math.MaxInt64}
			}
			return cell{r.MarkedPool(), float64(*r.NumBlocks * r.BlockSize)}
		}},
		{heading{Top: "true", Bottom: "reuse"}, func(r *study.KVRow) cell {
			if r.Reuse == nil && r.Requests > 0 {
				return cell{"unknown", math.NaN()}
			}
			return cell{fraction(study.Value(r.Reuse)), study.Value(r.Reuse)}
		}},
		numbers("vLLM's", "counter", fraction, func(r *study.KVRow) float64 { return study.Value(r.VLLMHitRate) }),
		kvFigure("preemp-", "tions", shortCount, func(r *study.KVRow) float64 { return float64(r.Preemptions) }),
		kvFigure("tokens", "redone", shortCount, func(r *study.KVRow) float64 { return float64(r.RecomputedTokens) }),
		numbers("mean", "batch", study.Plain.Format, func(r *study.KVRow) float64 { return study.Value(r.MeanBatch) }),
		kvFigure("queued", "mean", span, func(r *study.KVRow) float64 { return float64(r.MeanQueueNs) }),
		kvFigure("queued", "p99", span, func(r *study.KVRow) float64 { return float64(r.P99QueueNs) }),
		numbers("output", "tok/s", study.Plain.Format, func(r *study.KVRow) float64 { return study.Value(r.OutputTokensPerSecond) }),
		numbers("holds", "tokens", fraction, func(r *study.KVRow) float64 { return study.Value(r.TokenShare) }),
	}
	kvRejectedColumn = numbers("never", "served", count, func(r *study.KVRow) float64 { return unlessZero(r.RejectedRequests) })
	// kvPageColumns are those that only a web page has room for.
	kvPageColumns = []column[*study.KVRow]{
		numbers("", "blocks", count, func(r *study.KVRow) float64 { return study.Value(r.NumBlocks) }),
		kvFigure("peak", "blocks", count, func(r *study.KVRow) float64 { return float64(r.PeakUsedBlocks) }),
		numbers("steps short", "of memory", fraction, func(r *study.KVRow) float64 { return study.Value(r.MemoryBoundShare) }),
		numbers("modelled", "stall", study.Nanoseconds.Format, func(r *study.KVRow) float64 { return unlessZero(r.StallNs) }),
		numbers("", "moved", study.Bytes.Format, func(r *study.KVRow) float64 { return unlessZero(r.BytesMoved) }),
	}
)

// kvFigure is a column whose stored value cannot be null. It is empty for a run that failed.
func kvFigure(top, bottom string, format func(float64) string, value func(*study.KVRow) float64) column[*study.KVRow] {
	return numbers(top, bottom, format, func(r *study.KVRow) float64 {
		if r.Error != nil {
			return math.NaN()
		}
		return value(r)
	})
}

func unlessZero(n int64) float64 {
	if n == 0 {
		return math.NaN()
	}
	return float64(n)
}

func kvRunsOf(cases []*study.KVCase) []*study.KVRow {
	return slices.Concat(study.Map(cases, func(c *study.KVCase) []*study.KVRow { return c.Runs })...)
}

// kvExcerpt calls show with the table of each case, as far as there is room, and returns the notes that follow them.
func kvExcerpt(cases []*study.KVCase, show func(*study.KVCase, grid)) []string {
	room, runs := maxKVRows, kvRunsOf(cases)
	for _, c := range cases {
		if shown := c.Runs[:min(len(c.Runs), room)]; len(shown) > 0 {
			show(c, newGrid(shown, slices.Concat([]column[*study.KVRow]{kvPolicyColumn}, kvColumns, []column[*study.KVRow]{kvRejectedColumn})))
			room -= len(shown)
		}
	}
	notes := slices.Concat(kvLegend(runs), kvAssumptions(runs))
	if len(runs) > maxKVRows {
		notes = append(notes, fmt.Sprintf("These are the first %d of %s; kv.parquet has them all.", maxKVRows, study.Count(len(runs), "run")))
	}
	return notes
}

func kvHeading(c *study.KVCase) string {
	first := c.Runs[0]
	if first.Error != nil {
		return c.Title
	}
	text := c.Title + " · " + study.Count(int(first.Requests+first.RejectedRequests), "request")
	if first.BlockBytes != nil && study.Distinct(c.Runs, func(r *study.KVRow) [2]int64 { return [2]int64{*r.BlockBytes, r.BlockSize} }) == 1 {
		text += fmt.Sprintf(" · %s a block of %d tokens", study.Size(float64(*first.BlockBytes)), first.BlockSize)
	}
	return text
}

func kvLegend(runs []*study.KVRow) []string {
	return append(study.KVMarks(runs), "True reuse is the share of prompt tokens that were cached at first admission. "+
		"Tokens redone are recomputed after a preemption. Holds tokens is the mean share of the pool with running requests' tokens in it.")
}

func kvAssumptions(runs []*study.KVRow) []string {
	var releases []string
	for _, r := range runs {
		if r.Release != nil && !slices.Contains(releases, plaintext.Line(*r.Release)) {
			releases = append(releases, plaintext.Line(*r.Release))
		}
	}
	scheduler := "Requests are scheduled synchronously, first come, first served."
	if len(releases) > 0 {
		scheduler = "vllm follows release " + strings.Join(releases, " and ") + ", scheduled synchronously."
	}
	if slices.Contains(releases, "0.10") {
		scheduler += " The counter of 0.10 includes each retry of a waiting request."
	}
	return []string{scheduler + " The " + study.KVStepTime(runs) + ": times compare pools and policies, and predict no latency."}
}

func kvTable(w io.Writer, rows []result.KVRun, colour bool) error {
	t, cases := &terminal{colour: colour}, study.KVCases(rows)
	notes := kvExcerpt(cases, func(c *study.KVCase, g grid) {
		t.paragraph(bold, "", kvHeading(c))
		t.grid(g)
		t.line(plain, "")
		t.finding(kvFinding(c))
		t.line(plain, "")
	})
	for _, note := range notes {
		t.paragraph(faint, "", note)
	}
	_, err := io.WriteString(w, t.out.String())
	return err
}

func kvTitle(about result.About) string {
	if about.Title == "" {
		return "KV caches compared"
	}
	return oneLine(about.Title)
}

func kvLatexTables(cases []*study.KVCase) (tables []latexTable) {
	kvExcerpt(cases, func(c *study.KVCase, g grid) {
		tables = append(tables, latexTable{g, slices.Concat([]string{kvHeading(c)}, kvLegend(c.Runs))})
	})
	return tables
}

func kvMarkdown(about result.About, cases []*study.KVCase) []byte {
	var out strings.Builder
	fmt.Fprintf(&out, "## %s\n\n", escapeMarkdown(kvTitle(about)))
	if about.Question != "" {
		fmt.Fprintf(&out, "Question: %s\n\n", escapeMarkdown(oneLine(about.Question)))
	}
	notes := kvExcerpt(cases, func(c *study.KVCase, g grid) {
		fmt.Fprintf(&out, "### %s\n\n%s\n\n", escapeMarkdown(kvHeading(c)), escapeMarkdown(kvFinding(c).String()))
		markdownTable(&out, g.Columns, g.Rows)
	})
	for _, note := range notes {
		fmt.Fprintf(&out, "- %s\n", escapeMarkdown(note))
	}
	if about.Command != "" {
		out.WriteString("\nTo reproduce:\n\n" + verbatim(plaintext.Line(about.Command)))
	}
	return []byte(out.String())
}

func kvDocument(about result.About, cases []*study.KVCase, pictures []picture, omitted []string) *document {
	runs := kvRunsOf(cases)
	d := &document{
		Title: kvTitle(about), Question: oneLine(about.Question), Command: plaintext.Block(about.Command), Finding: kvFinding(cases[0]),
		Scope: study.Count(len(runs), "run") + " · " + kvHeading(cases[0]), Legend: kvLegend(runs), Assumptions: kvAssumptions(runs), Omitted: omitted,
	}
	columns := slices.Concat([]column[*study.KVRow]{kvPolicyColumn}, kvColumns, kvPageColumns, []column[*study.KVRow]{kvRejectedColumn})
	titles := map[*study.KVRow]string{}
	for _, c := range cases {
		sec := section{Title: c.Title}
		if len(cases) > 1 {
			sec.Finding = kvFinding(c).String()
		}
		for _, p := range study.Filter(pictures, func(p picture) bool { return p.Case == c.Title }) {
			sec.Figures = append(sec.Figures, figure{picture: p})
		}
		if len(sec.Figures) > 0 {
			d.Sections = append(d.Sections, sec)
		}
		for _, r := range c.Runs {
			titles[r] = c.Title
			d.Warnings = append(d.Warnings, study.Map(r.Warnings, func(text string) string { return plaintext.Line(r.Traffic + ": " + text) })...)
		}
	}
	d.Warnings = study.Unique(d.Warnings)
	d.Warnings = d.Warnings[:min(len(d.Warnings), maxKVRows)]
	if len(cases) > 1 {
		d.Finding[0] = "On " + cases[0].Title + ": " + d.Finding[0]
		d.Scope = study.Count(len(runs), "run") + " · " + study.Count(len(cases), "case")
		columns = slices.Insert(columns, 0, words("case", func(r *study.KVRow) string { return titles[r] }))
	}
	if d.Runs = newGrid(runs[:min(len(runs), maxPageRows)], columns); len(runs) > maxPageRows {
		d.RunsNote = fmt.Sprintf("The table has the first %d of %s; kv.parquet has them all.", maxPageRows, study.Count(len(runs), "run"))
	}
	return d
}
