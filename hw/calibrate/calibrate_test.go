package calibrate

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/units"
)

var update = flag.Bool("update", false, "write the shipped profiles again")

func stored(name string) string { return testenv.Root("tools", "calibrate", "measurements", name) }

func storedText(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile(stored(name))
	require.NoError(tb, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func profileOf(texts ...string) (*hw.Profile, error) {
	m := &measurements{}
	for _, text := range texts {
		if err := m.add([]byte(text)); err != nil {
			return nil, err
		}
	}
	return m.profile("mine", nil)
}

func TestShippedProfilesAreWhatTheirMeasurementsGive(t *testing.T) {
	for name, runs := range map[string][]string{"h200": {"h200", "h200-second"}, "h100": {"h100"}} {
		var paths []string
		for _, run := range runs {
			paths = append(paths, stored(run+"-driver-costs.csv"), stored(run+"-power.json"))
		}
		logs, err := filepath.Glob(stored(name + "-calls-*.csv.gz"))
		require.NoError(t, err)
		made, err := Profile(name, nil, append(paths, logs...)...)
		require.NoError(t, err)
		if *update {
			require.NoError(t, os.WriteFile(testenv.Root("hw", "profiles", name+".toml"), []byte(made.Text()), 0o644))
			continue
		}
		shipped, err := hw.Load(name)
		require.NoError(t, err)
		assert.Equal(t, made.Text(), strings.ReplaceAll(shipped.Text(), "\r\n", "\n"))
		assert.Equal(t, hw.Measured, shipped.TimeBasis(true))
		assert.Equal(t, hw.Measured, shipped.PowerBasis())
	}
}

func TestStoredMeasurementsAreTheReferenceRecordings(t *testing.T) {
	for _, path := range testenv.SharedGlob(t, "recordings/hardware/h200-*") {
		reference, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(reference), storedText(t, filepath.Base(path)))
	}
}

const smallTimings = `op,bytes,p10_ns,median_ns,p90_ns
cudaMalloc,4194304,100,200,700
cudaMalloc,2097152,100,100,100
cudaFree,2097152,400,400,400
cudaFree,4194304,400,400,400
cudaFree_then_cudaMalloc,2097152,450,450,450
cudaFree_then_cudaMalloc,4194304,920,920,920
cuMemAddressReserve,2097152,5,5,5
cuMemCreate/page=2MiB,2097152,999,999,999
cuMemCreate/page=2MiB,8388608,40,40,40
cuMemMap/page=2MiB,8388608,80,80,80
cuMemSetAccess/page=2MiB,8388608,120,120,120
cuMemUnmap/page=2MiB,8388608,160,160,160
cuMemRelease/page=2MiB,8388608,200,200,200
copy_device_to_device_synced,4096,7,7,7
copy_host_to_device_synced,1000000,100000,100000,100000
copy_device_to_host_synced,1000000,50000,50000,50000
cudaDeviceSynchronize_idle,0,9,9,9
`

const smallCard = `{"device": "Some \"Card\"", "driver": "1", "total_bytes": 8589934592, "power_limit_watts": 90,
"idle_with_context": {"watts": 10}, "copy_bytes_read_plus_written": {"watts": 50, "per_second": 2e11},
"matmul_bf16_flops": {"watts": 80, "per_second": 3e13}}`

func TestFiguresMatchAHandCalculation(t *testing.T) {
	p, err := profileOf(smallCard, smallTimings)
	require.NoError(t, err)
	const page = 2 * units.MiB
	assert.Equal(t, hw.Curve{{Size: page, Cost: 100}, {Size: 2 * page, Cost: 30 + 80 + 210}}, p.Costs.Alloc)
	assert.Equal(t, hw.Curve{{Size: page, Cost: 400}, {Size: 2 * page, Cost: 920 - 320}}, p.Costs.Free)
	assert.Equal(t, []units.Nanos{10, 20 + 30, 40, 50},
		[]units.Nanos{p.Costs.Create.At(page), p.Costs.Map.At(page), p.Costs.Unmap.At(page), p.Costs.Release.At(page)})
	assert.Equal(t, hw.Power{Idle: 10, Memory: 40, Compute: 70, Limit: 90}, p.Power)
	assert.InDelta(t, 15e9, p.HostLink, 0)
	assert.InDelta(t, 2e11, p.Bandwidth, 0, "with no datasheet, the peak is what was achieved")
	assert.Equal(t, 8*units.GiB, p.Capacity)
	assert.Equal(t, `Some "Card", measured with driver 1`, p.Description)
	assert.Equal(t, hw.Assumed, p.TimeBasis(false), "the cost of a cached call was not measured")
}

func TestOneStallInFewSamplesCountsOnce(t *testing.T) {
	assert.InDelta(t, (8*10+100)/9, sample{count: 9, p10: 10, median: 10, p90: 100}.mean(), 1e-9)
	assert.InDelta(t, 0.7*10+0.3*100, sample{count: 40, p10: 10, median: 10, p90: 100}.mean(), 1e-9)
}

// callLog has four replays of three maps of two pages each. The third replay is slow.
func callLog() string {
	text := "replay,spec,event,call,bytes,start_ns,duration_ns\n0,a,0,cuMemFree,2097152,0,1\n"
	for replay, access := range []int{100, 120, 9000, 80} {
		text += strings.Repeat(strings.Repeat(fmt.Sprintf("%d,a,0,cuMemMap,16777216,0,10\n", replay), 2)+
			fmt.Sprintf("%d,a,0,cuMemSetAccess,33554432,0,%d\n", replay, access), 3)
	}
	return text
}

func TestCallsTimedInReplaysComeFirst(t *testing.T) {
	p, err := profileOf(smallCard, smallTimings, callLog())
	require.NoError(t, err)
	assert.Equal(t, hw.Curve{{Size: 2 * units.MiB, Cost: 50}, {Size: 16 * units.MiB, Cost: 10 + 120/2}}, p.Costs.Map)
	assert.EqualValues(t, 400, p.Costs.Free.At(0), "one call is too few")
}

func TestASavedLogOfCallsGivesTheSameProfile(t *testing.T) {
	clean, err := profileOf(smallCard, smallTimings, callLog())
	require.NoError(t, err)
	for _, saved := range []string{
		"sep=;\r\nCalls\r\n\r\n" + strings.ReplaceAll(callLog(), ",", ";"), strings.ToUpper(callLog()),
		strings.Replace(callLog(), "duration_ns", "Duration (ns)", 1), strings.Replace(callLog(), "\n2,", "\n2.0,", 1),
	} {
		p, err := profileOf(smallCard, smallTimings, saved)
		require.NoError(t, err, saved)
		assert.Equal(t, clean.Hash, p.Hash, saved)
	}
}

// The sample has every column and call of the version, and must never change.
func TestVersion1OfTheLogOfCallsStaysReadable(t *testing.T) {
	m, err := read([]string{filepath.Join("testdata", "calls-v1.csv")})
	require.NoError(t, err)
	const page, octave = 2 << 20, 22
	one := func(replay int64, time float64) map[int][]replayTotal {
		return map[int][]replayTotal{octave: {{replay: replay, calls: 1, size: page, time: time}}}
	}
	assert.Equal(t, inPlace{
		"alloc": one(0, 104890), "free": one(0, 91003), "reserve": one(1, 7120), "create": one(1, 58211),
		"map": one(1, 2950+41377), "unmap": one(1, 30562), "release": one(1, 19874),
	}, m.inPlace)
}

func TestLaterFilesOnlyFillGaps(t *testing.T) {
	p, err := profileOf(smallCard, smallTimings, `op,bytes,p10_ns,median_ns,p90_ns
cudaMalloc,2097152,1,1,1
cuMemMap/page=2MiB,8388608,4,4,4
cuMemMap/page=2MiB/shareable,8388608,32,32,32
`, strings.Replace(smallCard, `"power_limit_watts": 90`, `"power_limit_watts": 95, "free_bytes": 8000000000, "cached_call_ns": 3`, 1))
	require.NoError(t, err)
	assert.EqualValues(t, 100, p.Costs.Alloc.At(0))
	assert.EqualValues(t, 50+(32-4)/4, p.Costs.Map.At(0), "the surcharge for shareable pages carries over")
	assert.EqualValues(t, 8e9, p.Capacity)
	assert.InDelta(t, 90, p.Power.Limit, 0)
	assert.Equal(t, hw.Measured, p.TimeBasis(true))
}

func TestFilesSavedOnWindowsGiveTheSameProfile(t *testing.T) {
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	clean, err := profileOf(smallCard, smallTimings)
	require.NoError(t, err)
	saved, err := profileOf(windows(strings.ReplaceAll(smallTimings, ",", ";")), windows(smallCard))
	require.NoError(t, err)
	assert.Equal(t, clean.Hash, saved.Hash)
}

func TestBadMeasurementsAreRefusedWithTheCause(t *testing.T) {
	timings := func(old, replacement string) []string {
		return []string{smallCard, strings.Replace(smallTimings, old, replacement, 1)}
	}
	card := func(old, replacement string) []string {
		return []string{smallTimings, strings.Replace(smallCard, old, replacement, 1)}
	}
	for want, files := range map[string][]string{
		"JSON that power.py prints":              {smallTimings},
		"CSV that driver_costs.cu prints":        {smallCard},
		"not the output of driver_costs.cu":      {"op,id,size\nalloc,a,1\n"},
		`an earlier file is from "Some \"Card\"`: {smallCard, strings.Replace(smallCard, "Some", "Other", 1)},
		"row 2: p10_ns, median_ns and p90_ns":    timings("100,200,700", "300,200,700"),
		"row 2: p90_ns is empty":                 timings("100,200,700", "100,200,"),
		`row 3: "cudaMalloc" at 2 MiB is there`:  timings("cudaMalloc,4194304", "cudaMalloc,2097152"),
		"no rows for cuMemUnmap of one page":     timings("cuMemUnmap", "other"),
		"no rows for cuMemMap and":               timings("cuMemSetAccess", "other"),
		"row 2: bytes is missing":                {strings.Replace(callLog(), "2097152", "", 1)},
		`row 2: bytes "n/a" is not a number`:     timings("4194304", "n/a"),
		`row 3: duration_ns "NaN" is not a`:      {strings.Replace(callLog(), ",10\n", ",NaN\n", 1)},
		`row 3: call "cuMemMap." is not a call`:  {strings.Replace(callLog(), "Map", "Map.", 1)},
		"row 2: replay is missing":               {strings.Replace(callLog(), "\n0", "\n", 1)},
		"row 38: the file is cut off":            {strings.TrimSuffix(callLog(), "4432,0,80\n")},
		"format version 2, and this allocsim":    {"version,replay,call,bytes,duration_ns\n2,0,cuMemAlloc,1,1\n"},
		"no calls that give or take memory":      {"replay,call,bytes,duration_ns\n0,policy_free,1,1\n"},
		"total_bytes is missing":                 card("total_bytes", "total"),
		"total_bytes cannot be a string":         card("8589934592", `"8GiB"`),
		"unexpected end of JSON":                 card("}}", "}"),
		"not plain text":                         card("Some", `\u001b[2J`),
		"achieved bandwidth is above the peak":   {smallTimings, strings.NewReplacer(`Some \"Card\"`, "NVIDIA L4", "2e11", "2e12").Replace(smallCard)},
	} {
		_, err := profileOf(files...)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzProfile(f *testing.F) {
	f.Add(smallCard, smallTimings, callLog())
	f.Add(storedText(f, "h200-power.json"), storedText(f, "h200-driver-costs.csv"), "Calls\nversion;replay;call;bytes;duration_ns\n1;0;cuMemAlloc;1.024;1,2E+09\n")
	f.Fuzz(func(t *testing.T, card, timings, calls string) {
		if p, err := profileOf(card, timings, calls); err == nil {
			require.NoError(t, p.Validate())
		}
	})
}
