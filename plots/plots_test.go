package plots

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"image/color"
	"image/png"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/plot/vg"

	rt "github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

func figuresOf(t *testing.T, runs ...result.Run) (byName map[string]Figure, omitted []string) {
	t.Helper()
	folder, err := result.Read(rt.Folder(t, t.TempDir(), result.About{}, runs...))
	require.NoError(t, err)
	figures, omitted, err := Figures(folder)
	require.NoError(t, err)
	byName = map[string]Figure{}
	for _, f := range figures {
		byName[f.Name] = f
	}
	require.Len(t, byName, len(figures), "names repeat")
	return byName, omitted
}

// textsOf returns the texts of a figure's SVG, which must be well formed and have finite coordinates.
func textsOf(t *testing.T, f Figure) (texts []string) {
	t.Helper()
	var svg bytes.Buffer
	require.NoError(t, f.WriteSVG(&svg))
	for decoder := xml.NewDecoder(&svg); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return texts
		}
		require.NoError(t, err, f.Name)
		switch token := token.(type) {
		case xml.StartElement:
			require.Contains(t, []string{"svg", "g", "path", "text", "image"}, token.Name.Local)
			for _, a := range token.Attr {
				require.False(t, a.Name.Local != "href" && (strings.Contains(a.Value, "NaN") || strings.Contains(a.Value, "Inf")), "%s: %s", f.Name, a.Value)
			}
		case xml.CharData:
			if text := strings.TrimSpace(string(token)); text != "" {
				texts = append(texts, text)
			}
		}
	}
}

func TestFiguresFollowWhatTheRunsHave(t *testing.T) {
	plain, _ := figuresOf(t, rt.Run("a", 110))
	assert.ElementsMatch(t, []string{"footprint-job", "memory-job", "map-job", "fragmentation-job", "latency-job"}, slices.Collect(maps.Keys(plain)))

	var runs []result.Run
	for i := range int64(16) {
		spec := fmt.Sprintf("a:size=%dKiB,ways=%d", 4+4*(i%2), 1+i/2%2)
		runs = append(runs, rt.Run(spec, 110+i%4, rt.Seed(i/4%2), rt.Device("h200", 200+100*(i/8)), rt.Computes))
	}
	rich, _ := figuresOf(t, append(runs, rt.Run("b", 101, rt.Seed(0), rt.Device("h200", 200), rt.Moves))...)
	for name, want := range map[string][]string{
		"footprint-seed-0-capacity-200-mib": {"b †", "101 MiB (+1.0%)", "lower bound 100 MiB", "Peak footprint (MiB)", "† moves data"},
		"moved-seed-0-capacity-200-mib":     {"Peak footprint saved (MiB)", "Every run: moves data.", "Bytes moved (GiB)"},
		"pareto-seed-0-capacity-200-mib":    {"Pareto front"},
		"power-seed-1-capacity-300-mib":     {"GOPS", "Power (W)", "Modelled time (s)"},
		"sweep-churn-live-9-capacity":       {"200 MiB", "300 MiB"},
		"sweep-a-size":                      {"4 KiB", "8 KiB", "ways=2 · capacity 300 MiB"},
		"grid-a":                            {"10.0%", "11.0%", "12.0%", "13.0%"},
		"overview":                          {"capacity 300 MiB", "1.0%", "not run"},
		"seeds":                             {"± one standard deviation"},
	} {
		require.Contains(t, rich, name)
		assert.Subset(t, textsOf(t, rich[name]), want, name)
	}
}

func TestNamesAreTextAndNeverPaths(t *testing.T) {
	const name = `<script>|&"<text x="`
	figures, _ := figuresOf(t, rt.Run(name, 110, rt.On("../..\x00/A")), rt.Run(name, 110, rt.On("..\\x00/a")), rt.Run(name, 110, rt.On("模型")))
	assert.Contains(t, textsOf(t, figures["footprint-x00-a-2"]), name)
	for _, f := range figures {
		assert.Regexp(t, `^[a-z]+(-[a-z0-9]+)*$`, f.Name)
		assert.NotEmpty(t, textsOf(t, f))
	}
}

func TestAPolicyKeepsItsColour(t *testing.T) {
	two := rt.On("two")
	figures, _ := figuresOf(t, rt.Run("a", 110), rt.Run("b", 220), rt.Run("b", 110, two), rt.Run("a", 220, two))
	longest := func(f Figure) (longest int) {
		var data bytes.Buffer
		require.NoError(t, f.WritePNG(&data))
		picture, err := png.Decode(&data)
		require.NoError(t, err)
		var areas [2]int
		for y := range picture.Bounds().Dy() {
			for x := range picture.Bounds().Dx() {
				if i := slices.Index(seriesInks[:2], color.NRGBAModel.Convert(picture.At(x, y)).(color.NRGBA)); i >= 0 {
					areas[i]++
				}
			}
		}
		return slices.Index(areas[:], max(areas[0], areas[1]))
	}
	assert.Equal(t, 1, longest(figures["footprint-job"]))
	assert.Equal(t, 0, longest(figures["footprint-two"]))
}

func TestALargeSweepHasFewFiguresAndSaysSo(t *testing.T) {
	var runs []result.Run
	for i := range int64(1000) {
		runs = append(runs, rt.Run(fmt.Sprint("a:n=", i%20), 110+i%20, rt.On(fmt.Sprint("t", i/40)), rt.Device("h200", 200+i/20%2)))
	}
	figures, omitted := figuresOf(t, runs...)
	assert.LessOrEqual(t, len(figures), 8*maxCases+maxSweeps+4)
	assert.Contains(t, omitted, "6 of the 50 cases have figures of their own.")
	assert.Contains(t, omitted, "Lines are drawn for 8 of 26 sweeps, those with most values.")
	cells := study.Filter(slices.Concat(textsOf(t, figures["overview"]), textsOf(t, figures["overview-2"])), func(text string) bool { return text == "29.0%" })
	assert.Len(t, cells, 50, "the overview has every case")
}

func TestAnEmptyFigureIsAnErrorInEveryFormat(t *testing.T) {
	var empty Figure
	for _, err := range []error{empty.WritePNG(io.Discard), empty.WriteSVG(io.Discard), empty.WritePDF(io.Discard, OneColumn)} {
		assert.ErrorContains(t, err, "the figure is empty")
	}
}

func TestOddResultsCanBeDrawn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	odd := func() int64 { return []int64{0, 0, 1, 1000, 1 << 30, 1 << 60}[random.IntN(6)] }
	changes := []rt.Change{
		rt.OOM, rt.Moves, rt.Future, rt.Baseline, rt.Estimate, rt.Computes, rt.Spills(0), rt.Spills(3), rt.Seed(1), rt.Seed(2), rt.Device("l4", 1),
		func(r *result.Run) { r.PeakPoolBytes, r.PeakRequestedBytes = odd(), odd() },
		func(r *result.Run) { r.ElapsedNs, r.StallNs, r.BytesMoved = odd(), odd(), odd() },
		func(r *result.Run) { r.ExternalFragmentation, r.InternalFragmentation = nil, new(0.0) },
		func(r *result.Run) { r.EnergyJoules, r.Options = new(math.Inf(1)), "not JSON" },
		func(r *result.Run) { r.LimitBytes, r.AllocLatencyMaxNs = new(odd()), new(odd()) },
	}
	for range 20 {
		pick := func() rt.Change { return changes[random.IntN(len(changes))] }
		runs, common := make([]result.Run, 1+random.IntN(6)), pick()
		for i := range runs {
			runs[i] = rt.Run(fmt.Sprint("a:n=", random.IntN(3)), 110, common, pick(), pick())
		}
		figures, _ := figuresOf(t, runs...)
		for _, f := range figures {
			require.Contains(t, textsOf(t, f), f.Title)
			require.NoError(t, f.WritePDF(io.Discard, OneColumn))
		}
	}
}

func TestTicksAreRoundInTheirUnit(t *testing.T) {
	labels := func(a axis) (all []string) {
		for _, tick := range a.ticks {
			all = append(all, tick.Label)
		}
		return append(all, a.name)
	}
	assert.Equal(t, []string{"0", "5", "10", "15", "Memory (GiB)"}, labels(fromZero("Memory", study.Bytes, []float64{14.4 * (1 << 30)})))
	assert.Equal(t, []string{"0", "0.5", "1.0", "1.5", "Time (ms)"}, labels(linear("Time", study.Nanoseconds, 0, 1.8e6)))
	assert.Equal(t, []string{"0", "1 µs", "10 µs", "100 µs", "1 ms", "Stall (log scale)"}, labels(fitting("Stall", study.Nanoseconds, []float64{0, 900, 2e6})))
	assert.Equal(t, []string{"100 ms", "1 s", "10 s", "Stall (log scale)"}, labels(fitting("Stall", study.Nanoseconds, []float64{14e7, 25e9})))
}

func TestThinningKeepsPeaksAndAreas(t *testing.T) {
	points := make([]xy, 10_000)
	for i := range points {
		points[i] = xy{float64(i + 1), 1}
	}
	points[4321].y = 10_001
	thin := thinned(points, 100, highest)
	assert.Less(t, len(thin), 110)
	assert.Contains(t, thin, points[4321])

	var area float64
	for step := range slices.Chunk(steps(points, 10), 2) {
		area += step[0].y * (step[1].x - step[0].x)
	}
	assert.InDelta(t, 20_000, area, 1e-6)
}

func TestMapShowsHolesAndLeavesTheRestBlank(t *testing.T) {
	cells := []result.Cell{
		{EndEvent: 5, SizeBytes: 10, RequestedBytes: 10},
		{EndEvent: 5, OffsetBytes: 10, SizeBytes: 10},
		{StartEvent: 5, EndEvent: 10, SizeBytes: 40, RequestedBytes: 40},
	}
	picture := paintMap(cells, 0, xy{10, 40}, vg.Point{X: 16, Y: 16}) // 40 pixels a side
	assert.Equal(t, []color.Color{liveInk, unusedInk, paper, liveInk},
		[]color.Color{picture.At(5, 35), picture.At(5, 25), picture.At(5, 5), picture.At(35, 5)})
}
