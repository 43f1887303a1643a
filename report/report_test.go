package report

import (
	"bytes"
	"image/png"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rt "github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/plots"
	"github.com/allocsim/allocsim/sim/result"
)

const hostile = `<script>document.title='run'</script>|a*b_`

func written(t *testing.T, about result.About, runs ...result.Run) string {
	t.Helper()
	dir := rt.Folder(t, t.TempDir(), about, runs...)
	require.NoError(t, Options{}.Write(dir))
	return dir
}

func files(t *testing.T, dir string) map[string]string {
	t.Helper()
	all := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		all[path] = string(data)
		return err
	}))
	return all
}

func hostileFolder(t *testing.T) string {
	t.Helper()
	everywhere := func(r *result.Run) {
		r.Trace, r.Hardware, r.TimeBasis, r.Warnings = "../"+hostile, hostile, hostile, []string{hostile}
	}
	broken := func(r *result.Run) { r.Status, r.Error = result.StatusError, new(hostile) }
	return written(t, result.About{Title: hostile, Question: hostile, Command: "simulate compare '" + hostile + "'\n```"},
		rt.Run(hostile, 110, everywhere), rt.Run("b", 2, everywhere, broken))
}

func TestNamesStayText(t *testing.T) {
	all := files(t, hostileFolder(t))
	assert.Equal(t, 1, strings.Count(all["report.html"], "<script>"))
	assert.Contains(t, all["report.html"], "&lt;script&gt;")
	assert.NotContains(t, all["report.tex"], "<")

	prose, command, _ := strings.Cut(all["report.md"], "To reproduce:\n\n")
	assert.NotContains(t, prose, "<")
	assert.Contains(t, prose, `| &lt;script&gt;document.title='run'&lt;/script&gt;\|a\*b\_ | ok |`)
	assert.Regexp(t, "^<pre>simulate compare '&lt;script&gt;[^<|\n]*</pre>\n$", command)
	for name := range all {
		assert.Regexp(t, `^(plots/[a-z][a-z0-9_-]*\.(png|svg)|[a-z]+\.[a-z]+)$`, name)
	}
}

func TestTheAnswerIsShownAsText(t *testing.T) {
	dir := rt.Folder(t, t.TempDir(), result.About{Answer: "Verdict: full.\n\n  a.py:3 in <script>|\x1b[0m\n"})
	require.NoError(t, Options{}.Write(dir))
	all := files(t, dir)
	assert.Contains(t, all["report.html"], "<pre>Verdict: full.\n\n  a.py:3 in &lt;script&gt;|\\x1b[0m\n</pre>")
	assert.Contains(t, all["report.md"], "<pre>Verdict: full.\n\n  a.py:3 in &lt;script&gt;&#124;\\x1b[0m</pre>")
}

func TestWriteRepeatsAndRemovesOnlyItsOwnStalePlots(t *testing.T) {
	dir := written(t, result.About{}, rt.Run("a", 110, rt.On("old")))
	first := files(t, dir)
	_, err := png.Decode(strings.NewReader(first["plots/memory-old.png"]))
	require.NoError(t, err)
	require.NoError(t, Options{}.Write(dir))
	require.Equal(t, first, files(t, dir))

	theirs := map[string]string{
		"plots/notes.txt":        "mine",
		"plots/memory-mine.png":  "mine",
		"plots/map-old.svg":      "<svg>redrawn</svg>",
		"plots/memory-kept.png":  first["plots/memory-old.png"],
		"plots/y-memory-old.svg": first["plots/memory-old.svg"],
	}
	for name, content := range theirs {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	require.NoError(t, Options{}.Write(rt.Folder(t, dir, result.About{}, rt.Run("a", 110, rt.On("new")))))
	after := files(t, dir)
	for name, content := range theirs {
		assert.Equal(t, content, after[name], name)
	}
	assert.Contains(t, after, "plots/memory-new.svg")
	assert.NotContains(t, after, "plots/memory-old.svg")
	assert.NotContains(t, after, "plots/map-old.png")
}

func TestAFolderWithNoRunsHasAReport(t *testing.T) {
	assert.Contains(t, files(t, written(t, result.About{}))["report.html"], "There are no runs.")
}

func TestReportsSayWhatTheyRestOn(t *testing.T) {
	s := study.New([]result.Run{rt.Run("a", 110, rt.Computes), rt.Run("a", 110, rt.Device("l4", 200), func(r *result.Run) { r.TimeBasis = "published" })})
	want := []string{
		"On h200 (1 run), modelled times rest on measured figures, and power at least in part on assumed figures.",
		"On l4 (1 run), modelled times rest on published or measured figures.",
	}
	assert.Subset(t, assumptions(s), want)
	assert.Contains(t, string(markdown(result.About{}, s)), want[0])
}

func TestThePageStaysUnder5MB(t *testing.T) {
	var runs []result.Run
	for _, trace := range []string{"one", "two", "three", "four"} {
		for _, r := range thousandRuns() {
			r.Hardware = trace
			runs = append(runs, r)
		}
	}
	pictures := make([]picture, 10)
	for i := range pictures {
		pictures[i] = picture{plots.Figure{Name: "huge"}, "huge.png", bytes.Repeat([]byte("\xfb\xef\xbe<svg>"), 50_000)}
	}
	var page strings.Builder
	require.NoError(t, newDocument(result.About{}, study.New(runs), pictures, nil).write(&page))
	assert.Less(t, page.Len(), 5_000_000)
	for _, part := range []string{"<img", `href="plots/huge.png"`, "of 4,000 runs; runs.parquet has them all"} {
		assert.True(t, strings.Contains(page.String(), part), part)
	}
}

func BenchmarkWrite(b *testing.B) {
	dir := rt.Folder(b, b.TempDir(), result.About{}, thousandRuns()...)
	for b.Loop() {
		require.NoError(b, Options{}.Write(dir))
	}
}
