package xplane

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/trace/internal/readertest"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

const jaxTestLimit = 100 * units.MiB

// jaxEvent allocates, or with a negative size frees, on the named allocator. Sizes are in MiB.
func jaxEvent(allocator string, time int64, offset, size, total units.Bytes, fragmentation float64) testEvent {
	name := jaxAlloc
	if size < 0 {
		name, size = jaxFree, -size
	}
	return testEvent{Name: name, Time: time, Stats: testStats{
		"allocator_name": allocator, "addr": int64(1<<40 + offset*units.MiB), "fragmentation": fragmentation,
		"requested_bytes": int64(size * units.MiB), "allocation_bytes": int64(size * units.MiB),
		"bytes_allocated": int64(total * units.MiB), "bytes_available": int64(jaxTestLimit - total*units.MiB),
	}}
}

func jaxFile(threads ...[]testEvent) []byte {
	host := testPlane{Name: "/host:CPU"}
	for _, events := range threads {
		host.Lines = append(host.Lines, testLine{Events: events})
	}
	return encode(testPlane{Name: "/device:GPU:0", Stats: testStats{"gpu_device_name": "NVIDIA L4"}}, host)
}

// jaxSample has a free on another thread at the very time of the allocation before it.
func jaxSample() []byte {
	return jaxFile(
		[]testEvent{jaxEvent("GPU_0_bfc", 20, 0, -2, 1, 0.4), jaxEvent("xla_gpu_host_bfc", 21, 0, 8, 8, 0)},
		[]testEvent{jaxEvent("GPU_0_bfc", 10, 0, 2, 2, math.NaN()), jaxEvent("GPU_0_bfc", 20, 2, 1, 3, 0)},
	)
}

func TestJAXProfile(t *testing.T) {
	trace := reader.MustOpen(t, jaxSample())
	assert.Equal(t, "segment_alloc 2MiB; alloc 2MiB; segment_alloc 4MiB; alloc 1MiB; free 0", readertest.Outline(t, trace))
	assert.Equal(t, "bfc:preallocate=false", trace.Recorded.Policies[0])
	assert.Contains(t, trace.Recorded.Policies, "bfc")
	trace.Recorded.Policies = nil
	assert.Equal(t, model.Recorded{Hardware: "NVIDIA L4", Addresses: true, PeakPoolBytes: 6 * units.MiB, Limit: jaxTestLimit}, trace.Recorded)
	assert.Empty(t, trace.Warnings)
}

func TestJAXProfileThatStartsMidRun(t *testing.T) {
	trace := reader.MustOpen(t, jaxFile([]testEvent{
		jaxEvent("GPU_0_bfc", 1, 5, -4, 30, 10.0/70), jaxEvent("GPU_0_bfc", 2, 40, 20, 50, 10.0/50),
	}))
	assert.Equal(t, []model.Block{
		{Size: 30 * units.MiB, Held: 30 * units.MiB},
		{Address: units.Address(1<<40 + 5*units.MiB), Size: 4 * units.MiB, Held: 4 * units.MiB},
	}, trace.Start.Blocks)
	assert.Equal(t, jaxTestLimit, trace.Start.PoolBytes)
	assert.Equal(t, "bfc", trace.Recorded.Policies[0])
	assert.Contains(t, trace.Recorded.Unverifiable, "mid-run")
}

func TestJAXProfileThatLostAFree(t *testing.T) {
	trace := reader.MustOpen(t, jaxFile([]testEvent{jaxEvent("GPU_0_bfc", 1, 0, 4, 4, 0), jaxEvent("GPU_0_bfc", 2, 0, 1, 1, 0)}))
	assert.Equal(t, "alloc 4MiB; free 0; alloc 1MiB", readertest.Outline(t, trace))
	assert.Contains(t, allWarnings(trace), "lacks events (gaps: 1)")
	assert.Contains(t, trace.Recorded.Unverifiable, "lost events")
	assert.Zero(t, trace.Recorded.PeakPoolBytes)
}

func TestJAXDevicesAndWaits(t *testing.T) {
	const second = int64(units.Second)
	busy := []testEvent{jaxEvent("GPU_0_bfc", 1, 0, 1, 1, 0), jaxEvent("GPU_0_bfc", 5, 1, 1, 2, 0), jaxEvent("GPU_collectivememory_0_bfc", 6, 0, 1, 1, 0)}
	quiet := jaxEvent("GPU_3_bfc", 2, 0, 7, 7, 0)
	for name, c := range map[string]struct {
		thread  []testEvent
		asked   *int
		device  int
		oom     bool
		warning string
	}{
		"the busiest":   {[]testEvent{quiet}, nil, 0, false, "devices 0, 3. This is device 0, the busiest"},
		"the one asked": {[]testEvent{quiet}, new(3), 3, false, "GPU_collectivememory_0_bfc"},
		"the one that ran out": {
			[]testEvent{quiet, {Name: jaxRetry, Time: 9, Duration: 10 * second}}, nil, 3, true, "size of the failed request is unknown"},
		"a wait that ended well": {
			[]testEvent{{Name: jaxRetry, Time: 1, Duration: 10 * second}, quiet}, new(3), 3, false, "waited for a free (1)"},
	} {
		t.Run(name, func(t *testing.T) {
			trace, err := reader.Open(jaxFile(busy, c.thread), c.asked)
			require.NoError(t, err)
			assert.Equal(t, c.device, *trace.Device)
			assert.Equal(t, c.oom, trace.Recorded.OOM != nil)
			assert.Contains(t, allWarnings(trace), c.warning)
		})
	}
	_, err := reader.Open(jaxFile(busy), new(1))
	assert.ErrorContains(t, err, "nothing for device 1, only for device 0")
}

func TestBadJAXProfiles(t *testing.T) {
	changed := func(stat string, value any) []byte {
		e := jaxEvent("GPU_0_bfc", 1, 0, 1, 1, 0)
		if e.Stats[stat] = value; value == nil {
			delete(e.Stats, stat)
		}
		return jaxFile([]testEvent{e})
	}
	for want, file := range map[string][]byte{
		`byte \d+: the file is cut off`:                     jaxSample()[:200],
		`no memory events.*jax.profiler.trace`:              jaxFile(),
		`only of \["mklcpu"\]`:                              changed("allocator_name", "mklcpu"),
		`byte \d+: MemoryAllocation event: it has no addr`:  changed("addr", nil),
		`requested_bytes is -5, which is out of range`:      changed("requested_bytes", -5),
		`allocation_bytes is 1, which is out of range`:      changed("allocation_bytes", 1),
		`MemoryAllocation event: it has no bytes_allocated`: changed("bytes_allocated", "many"),
	} {
		_, err := reader.Open(file, nil)
		require.Error(t, err, want)
		assert.Regexp(t, want, err.Error())
	}
}

func TestJAXProfileFolder(t *testing.T) {
	root := filepath.Join(t.TempDir(), "logs[1]")
	write := func(run string) string {
		dir := filepath.Join(root, "plugins", "profile", run)
		require.NoError(t, os.MkdirAll(dir, 0o750))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "host.xplane.pb"), jaxSample(), 0o600))
		return dir
	}
	for dir := write("2026_01_01"); dir != filepath.Dir(root); dir = filepath.Dir(dir) {
		file, err := Find(dir)
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(root, "plugins", "profile", "2026_01_01", "host.xplane.pb"), file)
	}
	last := write("2026_01_02")
	_, err := Find(root)
	assert.ErrorContains(t, err, "2 JAX profiles: name one, such as the last, "+last)
}

type jaxRecording struct {
	Device string
	OOM    *string `json:"ended_in_oom"`
	Env    map[string]string
	Stats  map[string]units.Bytes `json:"memory_stats"`
}

func readJAXRecording(t *testing.T, path string) (recording jaxRecording) {
	text, err := os.ReadFile(strings.TrimSuffix(path, "xplane.pb.zst") + "json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &recording))
	return recording
}

func (r jaxRecording) policy() string {
	if r.Env["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false" {
		return "bfc:preallocate=false"
	}
	return "bfc"
}

func measuredInput(t *testing.T, path string) *infile.File {
	in, err := infile.New(path, infile.Limits{}, nil)
	require.NoError(t, err)
	_, err = in.Measure()
	require.NoError(t, err)
	return in
}

func TestJAXRecordingsAgreeWithJAXsOwnReader(t *testing.T) {
	for _, path := range testenv.SharedGlob(t, "recordings/jax/*.xplane.pb.zst") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			listed, err := measuredInput(t, strings.Replace(path, "xplane.pb", "events.csv", 1)).Open()
			require.NoError(t, err)
			defer listed.Close()
			rows, err := csv.NewReader(listed).ReadAll()
			require.NoError(t, err)
			var want, got []string
			for _, row := range rows {
				if row[2] == "GPU_0_bfc" {
					want = append(want, strings.Join([]string{row[0], row[1], row[3], row[4]}, " "))
				}
			}

			header, source, err := Read(measuredInput(t, path), nil)
			require.NoError(t, err)
			trace, err := model.New(header, source)
			require.NoError(t, err)
			live := map[model.Slot]model.Event{}
			for batch, err := range trace.Batches() {
				require.NoError(t, err)
				for _, e := range batch.Events {
					if e.Op == model.Alloc {
						live[e.Slot] = e
					}
					if name := map[model.Op]string{model.Alloc: jaxAlloc, model.Free: jaxFree}[e.Op]; name != "" {
						text := func(n int64) string { return strconv.FormatInt(n, 10) }
						block := live[e.Slot]
						got = append(got, strings.Join([]string{text(int64(e.Time)), name, text(int64(block.Address)), text(int64(block.Size))}, " "))
					}
				}
			}
			require.Equal(t, want, got)

			recording := readJAXRecording(t, path)
			assert.Equal(t, recording.policy(), trace.Recorded.Policies[0])
			assert.Equal(t, recording.Device, trace.Recorded.Hardware)
			assert.Equal(t, recording.Stats["bytes_limit"], trace.Recorded.Limit)
			assert.Equal(t, recording.Stats["peak_pool_bytes"], trace.Recorded.PeakPoolBytes)
			assert.Equal(t, recording.OOM != nil, trace.Recorded.OOM != nil)
			assert.False(t, trace.Start.MidRun())
		})
	}
}

func TestTheSecondHalfOfAJAXRecordingStillShowsItsMode(t *testing.T) {
	for _, path := range testenv.SharedGlob(t, "recordings/jax/*.xplane.pb.zst") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			profile, err := readJAXProfile(measuredInput(t, path))
			require.NoError(t, err)
			device := profile.devices[0]
			ledger.Sort(device.events, true)
			device.events = device.events[len(device.events)/2:]
			var peak units.Bytes
			for _, e := range device.events {
				peak = max(peak, e.Total)
			}
			header, source, err := profile.trace(nil)
			require.NoError(t, err)
			trace, err := model.New(header, source)
			require.NoError(t, err)

			recording := readJAXRecording(t, path)
			assert.True(t, trace.Start.MidRun())
			assert.Equal(t, recording.policy(), trace.Recorded.Policies[0])
			assert.Contains(t, []units.Bytes{0, recording.Stats["peak_pool_bytes"]}, trace.Recorded.PeakPoolBytes)
			assert.InEpsilon(t, float64(peak), float64(trace.Summary.PeakRequested), 0.2, "the totals count chunks, not requests")
		})
	}
}

func FuzzJAXProfile(f *testing.F) {
	f.Add(jaxSample())
	f.Add(jaxFile([]testEvent{jaxEvent("GPU_1_bfc", 1, 5, -4, 30, 0.1), jaxEvent("GPU_1_bfc", 2, 9, 2, 50, 0.2), {Name: jaxRetry, Time: 3, Duration: 1e10}}))
	f.Fuzz(reader.Fuzz)
}

// Well-formed events that contradict each other are where a byte-level fuzzer seldom gets.
func TestContradictoryProfilesStillGiveValidTraces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(low, high int) int { return rapid.IntRange(low, high).Draw(t, "n") }
		threads := make([][]testEvent, 2)
		for range draw(1, 25) {
			time, place, total := draw(0, 20), units.Bytes(draw(0, 4)), units.Bytes(draw(0, 60))
			size := rapid.SampledFrom([]units.Bytes{1, 2, 30, -1, -2, -30}).Draw(t, "size")
			if place == 0 {
				size = max(size, -size)
			}
			thread := &threads[draw(0, 1)]
			*thread = append(*thread, jaxEvent("GPU_0_bfc", int64(time), place, size, total, float64(draw(0, 2))/2))
		}
		_, err := reader.Open(jaxFile(threads...), nil)
		require.NoError(t, err)
	})
}

var reader = readertest.Reader(Read)

func allWarnings(trace *model.Trace) string { return strings.Join(trace.Warnings, "\n") }

func TestTPUProfile(t *testing.T) {
	event := func(name string, time, address, requested, total, reserved int64) testEvent {
		return testEvent{Name: name, Time: time, Stats: testStats{
			"index_on_host": 2, "addr": address, "requested_bytes": requested, "allocation_bytes": 512,
			"bytes_allocated": total, "bytes_reserved": reserved, "bytes_available": 8192 - total - reserved,
		}}
	}
	trace := reader.MustOpen(t, encode(
		testPlane{Name: "/device:TPU:2", Stats: testStats{"device_type_string": "TPU v5 Lite"}},
		testPlane{Name: "/host:CPU", Lines: []testLine{{Events: []testEvent{
			event(jaxAlloc, 1, 7680, 100, 512, 0), event(jaxAlloc, 2, 7168, 0, 1024, 2048), event(jaxFree, 3, 7680, 0, 512, 0),
		}}}}))
	assert.EqualValues(t, 2, *trace.Device)
	assert.EqualValues(t, 612, trace.Summary.PeakRequested)
	assert.EqualValues(t, 3, trace.Summary.Events)
	assert.EqualValues(t, 8192, trace.Recorded.Limit)
	assert.Equal(t, "TPU v5 Lite", trace.Recorded.Hardware)
	assert.Empty(t, trace.Recorded.Policies)
	require.Len(t, trace.Warnings, 2)
	assert.Contains(t, trace.Warnings[1], "reserved up to 2 KiB")
}
