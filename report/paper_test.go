package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rt "github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/sim/result"
)

func TestLatexTakesTextAsText(t *testing.T) {
	assert.Equal(t, `{[}a\_b{]} \textbackslash{}input\{x\} 5\% \$\&\# -{}-é{[U+6A21]}`, escapeLatex(`[a_b] \input{x} 5% $&# --é模`))
}

func TestLatexTellsAMinusFromTheDashOfAnEmptyCell(t *testing.T) {
	dir := rt.Folder(t, t.TempDir(), result.About{Baseline: "a"}, rt.Run("a", 200), rt.Run("b", 100, rt.Moves))
	require.NoError(t, Options{Formats: SVG}.Write(dir))
	table := files(t, dir)["report.tex"]
	assert.Contains(t, table, `& $-$50.0\% &`)
	assert.Contains(t, table, "& -- &")
	assert.NotContains(t, table, "$-$-")
}

func TestASelectionIsWrittenBesideTheWhole(t *testing.T) {
	two := rt.On("two")
	dir := rt.Folder(t, t.TempDir(), result.About{}, rt.Run("a:n=1", 110), rt.Run("b", 120), rt.Run("a:n=1", 130, two), rt.Run("b", 140, two))
	selection := Selection{Policies: []string{"a*"}, Cases: []string{"two"}, Figures: []string{"footprint"}, Labels: map[string]string{"a:n=1": "Ours"}}
	require.NoError(t, Options{Formats: PDF, Selection: selection}.Write(dir))
	all := files(t, dir)
	assert.Contains(t, all["selection/report.tex"], `Ours & 130 MiB & +30.0\%`)
	assert.NotContains(t, all["selection/report.tex"], "140 MiB")
	assert.NotContains(t, all, "summary.parquet")
	assert.NotContains(t, all, "selection/plots/footprint-two.png")
	assert.Contains(t, all, "selection/plots/footprint-two.column.pdf")

	selection.Figures = []string{"latency"}
	require.NoError(t, Options{Formats: SVG, Selection: selection}.Write(dir))
	all = files(t, dir)
	assert.NotContains(t, all, "selection/plots/footprint-two.column.pdf")
	assert.Contains(t, all, "selection/plots/latency-two.pdf", "a format that was there is kept")

	for want, bad := range map[string]Selection{
		`no policy matches "c"`:      {Policies: []string{"b", "c"}},
		`did you mean "two"?`:        {Cases: []string{"twoo"}},
		`no figure matches "pie"`:    {Figures: []string{"pie"}},
		`"z" to label`:               {Labels: map[string]string{"z": "Z"}},
		`would both be labelled "b"`: {Labels: map[string]string{"a:n=1": "b"}},
	} {
		assert.ErrorContains(t, Options{Selection: bad}.Write(dir), want)
	}
}

func TestRepackedIsReadFromTheFirstReleasesWarning(t *testing.T) {
	warned := func(r *result.Run) {
		r.Warnings = []string{"The history starts mid-run, and the run starts from its 3 live blocks packed afresh, so its footprint is an estimate that is likely to be low."}
	}
	folder, err := result.Read(rt.Folder(t, t.TempDir(), result.About{}, rt.Run("a", 110, rt.Estimate, warned), rt.Run("b", 110, rt.Estimate)))
	require.NoError(t, err)
	assert.Equal(t, []bool{true, false}, []bool{folder.Runs[0].Repacked, folder.Runs[1].Repacked})
}
