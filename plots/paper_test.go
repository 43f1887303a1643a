package plots

import (
	"bytes"
	"fmt"
	"image/color"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	rt "github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

func repacked(r *result.Run) { r.Estimate, r.Repacked = true, true }

func TestFiguresShowTheCapacityThatIsNeeded(t *testing.T) {
	two := rt.On("two")
	figures, _ := figuresOf(t, rt.Run("a", 110, rt.Needs(150)), rt.Run("b", 120, rt.Needs(120)),
		rt.Run("a", 110, two, rt.Needs(150)), rt.Run("b", 70, two, rt.Needs(900), rt.OOM))
	for name, want := range map[string][]string{
		"footprint-job": {"Needed capacity (MiB)", "150 MiB (+50.0%)"},
		"pareto-job":    {"a (150 MiB)"},
		"memory-job":    {"a (150 MiB)"},
		"overview":      {"Needed capacity over the lower bound", "50.0%", "OOM"},
		"distribution":  {"50.0%", "1 failed"},
		"headroom":      {"Share of traces that complete"},
	} {
		assert.Subset(t, textsOf(t, figures[name]), want, name)
	}
}

func TestAResumedBaselineIsNotSetAgainstRepackedRuns(t *testing.T) {
	late := rt.On("late")
	figures, _ := figuresOf(t, rt.Run("torch", 120, late, rt.Baseline), rt.Run("a", 110, late, repacked), rt.Run("b", 140, late, repacked),
		rt.Run("torch", 130, rt.Baseline), rt.Run("a", 130), rt.Run("b", 150))
	assert.Contains(t, textsOf(t, figures["footprint-late"]), "120 MiB, not ranked")
	assert.Contains(t, textsOf(t, figures["overview"]), "(20.0%)")
	assert.Subset(t, textsOf(t, figures["pareto-late"]), []string{"a (110 MiB)", "Every run: estimate."})
	assert.NotContains(t, textsOf(t, figures["pareto-late"]), "torch * (120 MiB)")
	assert.Len(t, study.Filter(textsOf(t, figures["distribution"]), func(text string) bool { return text == "30.0%" }), 2)
}

func TestHeadroomCountsTheMultiplesThatWereTried(t *testing.T) {
	at := func(rule string, size int64) rt.Change {
		return func(r *result.Run) { r.CapacityRule, r.CapacityBytes = &rule, size*rt.MiB }
	}
	two := rt.On("two")
	figures, _ := figuresOf(t, rt.Run("a", 70, at("1.1x", 110), rt.OOM), rt.Run("a", 120, at("1.5x", 150)),
		rt.Run("a", 105, two, at("1.1x", 110)), rt.Run("a", 120, two, at("1.5x", 150)))
	assert.Subset(t, textsOf(t, figures["headroom"]), []string{"Share of traces that complete", "50"})
}

func TestASweepsScaleCoversItsWorstSeries(t *testing.T) {
	var runs []result.Run
	for i := range int64(30) {
		for _, capacity := range []int64{2000, 4000} {
			runs = append(runs, rt.Run(fmt.Sprint("p", i), 110+i/29*800, rt.Device("h200", capacity)))
		}
	}
	figures, _ := figuresOf(t, runs...)
	assert.Contains(t, textsOf(t, figures["sweep-job-capacity"]), "800")
}

func TestEveryNamedRunHasItsOwnColourAndPlace(t *testing.T) {
	assert.GreaterOrEqual(t, study.Distinct(seriesInks, func(c color.NRGBA) color.NRGBA { return c }), max(maxWholeCase, maxNamedSeries))
	var taken []vg.Point
	p := pen{Canvas: draw.Canvas{Rectangle: vg.Rectangle{Max: vg.Point{X: 100, Y: 100}}}}
	for range maxWholeCase {
		at := p.freePlace(vg.Point{X: 50, Y: 50}, taken, 8)
		require.False(t, slices.Contains(taken, at))
		taken = append(taken, at)
	}
}

func TestPDFsHaveAPapersWidthsAndRepeat(t *testing.T) {
	figures, _ := figuresOf(t, rt.Run("µ模型😀", 110), rt.Run("b", 120), rt.Run("c", 130))
	for width, points := range map[Width]string{OneColumn: "234.00", TwoColumns: "486.00"} {
		var first, second bytes.Buffer
		require.NoError(t, figures["map-job"].WritePDF(&first, width))
		require.NoError(t, figures["map-job"].WritePDF(&second, width))
		assert.True(t, bytes.Equal(first.Bytes(), second.Bytes()))
		assert.True(t, strings.Contains(first.String(), "/MediaBox [0 0 "+points))
	}
}
