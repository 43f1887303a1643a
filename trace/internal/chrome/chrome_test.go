package chrome

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/trace/internal/readertest"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// chromeMemory is a [memory] event of device 0, or with no address an [OutOfMemory]. Sizes are in MiB.
func chromeMemory(time int, address, size, allocated, reserved units.Bytes) string {
	name, at := "[OutOfMemory]", ""
	if address > 0 {
		name, at = "[memory]", fmt.Sprintf(`"Addr":%d,`, address*units.MiB)
	}
	return fmt.Sprintf(`{"ph":"i","name":%q,"pid":1,"tid":1,"ts":%d,"args":{"Device Type":1,"Device Id":0,%s"Bytes":%d,`+
		`"Total Allocated":%d,"Total Reserved":%d}}`, name, time, at, size*units.MiB, allocated*units.MiB, reserved*units.MiB)
}

func chromeSpan(category, name string, start, length int, args string) string {
	return fmt.Sprintf(`{"ph":"X","cat":%q,"name":%q,"pid":1,"tid":1,"ts":%d,"dur":%d,"args":{%s}}`, category, name, start, length, args)
}

func chromeCall(name string, start int) string { return chromeSpan("cuda_runtime", name, start, 1, "") }

func chromeFile(events ...string) []byte {
	return []byte(`{"traceEvents":[` + strings.Join(events, ",\n") + `],` +
		`"deviceProperties":[{"id":0,"name":"NVIDIA L4","totalGlobalMem":2147483648}]}`)
}

func chromeSample() []byte {
	return chromeFile(
		chromeMemory(90, 100, -30, 0, 30), chromeMemory(10, 100, 30, 30, 30),
		`{"ph":"i","name":"[memory]","ts":11,"args":{"Device Type":0,"Device Id":-1,"Bytes":4}}`,
		chromeSpan("user_annotation", "ProfilerStep#1", 5, 90, ""),
		chromeSpan("kernel", "gemm", 40, 30, `"device":0,"stream":7,"correlation":1,"est. achieved occupancy %":50`),
		chromeSpan("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 70, 2, `"device":0,"stream":7,"correlation":2,"bytes":64`),
		chromeSpan("kernel", "elsewhere", 40, 1, `"device":1,"correlation":3`),
		chromeSpan("cuda_runtime", "cudaLaunchKernel", 20, 2, `"correlation":1`),
		chromeSpan("cuda_runtime", "cudaMemcpyAsync", 25, 2, `"correlation":2`),
		chromeSpan("cuda_runtime", "cudaEventSynchronize", 28, 2, ""),
		chromeSpan("cuda_runtime", "cudaStreamSynchronize", 33, 40, ""),
	)
}

func TestChromeTrace(t *testing.T) {
	for _, prefix := range []string{"", "\ufeff\r\n  "} {
		trace := reader.MustOpen(t, append([]byte(prefix), chromeSample()...))
		assert.True(t, Detect(append([]byte(prefix), chromeSample()...)))
		assert.Equal(t, "phase ProfilerStep#1; segment_alloc 30MiB; alloc 30MiB; compute gemm; "+
			"compute Memcpy DtoH (Device -> Pinned); sync 40µs; free 0; phase", readertest.Outline(t, trace))
		assert.Equal(t, model.Recorded{
			Policies: []string{"torch", "torch:expandable_segments:True"}, Hardware: "NVIDIA L4", DeviceBytes: 2 * units.GiB,
			Addresses: true, PeakPoolBytes: 30 * units.MiB,
		}, trace.Recorded)
		assert.False(t, trace.Start.MidRun())
		for batch := range trace.Batches() {
			assert.Equal(t, model.Event{Op: model.Compute, Time: 22 * units.Microsecond, Stream: 7, Work: 2}, batch.Events[3])
			assert.Equal(t, model.Work{Name: "gemm", Duration: 30 * units.Microsecond, Occupancy: 50}, batch.Work[1])
			assert.Equal(t, model.CopyToHost, batch.Work[2].Kind)
			assert.EqualValues(t, 64, batch.Work[2].Bytes)
		}
	}
}

func TestChromeStepsInTotalReserved(t *testing.T) {
	const mib = units.MiB
	cached := []string{chromeMemory(1, 100, 30, 30, 30), chromeMemory(2, 100, -30, 0, 30)}
	inOperator := chromeSpan("cpu_op", "aten::empty", 10, 20, "")
	for name, c := range map[string]struct {
		events []string
		want   string
		known  model.Recorded
	}{
		"empty_cache, then a smaller segment": {
			[]string{chromeCall("cudaFree", 5), chromeCall("cudaMalloc", 12), chromeMemory(20, 200, 12, 12, 12)},
			"segment_free 30MiB; empty_cache; segment_alloc 12MiB; alloc 12MiB", model.Recorded{}},
		"empty_cache hidden by a segment of the same size": {
			[]string{chromeCall("cudaFree", 5), chromeCall("cudaMalloc", 12), chromeMemory(20, 200, 30, 30, 30)},
			"segment_free 30MiB; empty_cache; segment_alloc 30MiB; alloc 30MiB", model.Recorded{}},
		"empty_cache without the runtime's calls": {
			[]string{chromeMemory(20, 200, 40, 40, 40)}, "segment_free 30MiB; empty_cache; segment_alloc 40MiB; alloc 40MiB", model.Recorded{}},
		"a library's own calls": {
			[]string{inOperator, chromeCall("cudaFree", 11), chromeCall("cudaMalloc", 13), chromeMemory(20, 100, 30, 30, 30)},
			"alloc 30MiB", model.Recorded{}},
		"a library's own calls in a trace without operators": {
			[]string{chromeMemory(20, 100, 3, 3, 30), chromeCall("cudaFree", 21), chromeCall("cudaMalloc", 23), chromeMemory(30, 103, 12, 15, 30)},
			"alloc 3MiB; alloc 12MiB", model.Recorded{}},
		"a retry under a limit": {
			[]string{inOperator, chromeCall("cudaFree", 11), chromeCall("cudaMalloc", 13), chromeMemory(20, 200, 40, 40, 40)},
			"segment_free 30MiB; segment_alloc 40MiB; alloc 40MiB", model.Recorded{Limit: 40 * mib, LimitBelow: 70 * mib}},
		"a retry after the driver refused": {
			[]string{inOperator, chromeCall("cudaMalloc", 11), chromeCall("cudaFree", 13), chromeCall("cudaMalloc", 15), chromeMemory(20, 200, 40, 40, 40)},
			"segment_free 30MiB; segment_alloc 40MiB; alloc 40MiB", model.Recorded{Capacity: 40 * mib}},
		"a failure under a limit": {
			[]string{chromeMemory(20, 0, 50, 0, 0)},
			"segment_free 30MiB; failed 50MiB", model.Recorded{Limit: 30 * mib, LimitBelow: 50 * mib, OOM: &model.OOM{Size: 50 * mib}}},
		"a retry that only a later failure gives away": {
			[]string{chromeMemory(20, 200, 40, 40, 40), chromeMemory(30, 0, 20, 40, 40)},
			"segment_free 30MiB; segment_alloc 40MiB; alloc 40MiB; failed 20MiB",
			model.Recorded{Limit: 40 * mib, LimitBelow: 60 * mib, OOM: &model.OOM{Size: 20 * mib, PoolBytes: 40 * mib}}},
		"a request beyond the device": {
			[]string{chromeMemory(20, 0, 4096, 0, 0)},
			"segment_free 30MiB; failed 4GiB", model.Recorded{Capacity: units.GiB, OOM: &model.OOM{Size: 4 * units.GiB}}},
	} {
		t.Run(name, func(t *testing.T) {
			trace := reader.MustOpen(t, chromeFile(slices.Concat(cached, c.events)...))
			assert.Equal(t, "segment_alloc 30MiB; alloc 30MiB; free 0; "+c.want, readertest.Outline(t, trace))
			r := trace.Recorded
			assert.Equal(t, c.known, model.Recorded{Capacity: r.Capacity, Limit: r.Limit, LimitBelow: r.LimitBelow, OOM: r.OOM})
			assert.Equal(t, strings.Contains(c.want, "empty_cache"), strings.Contains(allWarnings(trace), "empty_cache"))
		})
	}
}

func TestChromeExpandableSegments(t *testing.T) {
	trace := reader.MustOpen(t, chromeFile(chromeMemory(1, 100, 30, 30, 40), chromeMemory(2, 130, 24, 54, 60)))
	assert.Equal(t, "segment_map 40MiB; alloc 30MiB; segment_map 20MiB; alloc 24MiB", readertest.Outline(t, trace))
	assert.Equal(t, "torch:expandable_segments:True", trace.Recorded.Policies[0])
	assert.False(t, trace.Start.MidRun())
}

func TestChromeTraceThatStartsMidRun(t *testing.T) {
	trace := reader.MustOpen(t, chromeFile(chromeMemory(1, 100, 3, 13, 40), chromeMemory(2, 50, -4, 9, 40)))
	assert.Equal(t, "alloc 3MiB; free 1", readertest.Outline(t, trace))
	assert.Equal(t, 13*units.MiB, trace.Summary.PeakRequested)
	assert.Equal(t, 40*units.MiB, trace.Start.PoolBytes)
	assert.Contains(t, trace.Recorded.Unverifiable, "mid-run")
	assert.Contains(t, allWarnings(trace), "6 MiB was allocated before the profile")
}

func TestChromeTraceWithoutAddresses(t *testing.T) {
	event := func(time, bytes int) string {
		return fmt.Sprintf(`{"name":"[memory]","ts":%d,"args":{"Device Type":1,"Device Id":0,"Bytes":%d}}`, time, bytes)
	}
	trace := reader.MustOpen(t, chromeFile(event(1, 512), event(1, 1024), event(1, 0), event(2, -512)))
	assert.Equal(t, "alloc 512; alloc 1KiB; free 0", readertest.Outline(t, trace))
	assert.False(t, trace.Recorded.Addresses)
	assert.Contains(t, allWarnings(trace), "paired with the youngest live block of its size")
}

func TestChromeKernelsFollowTheirDeviceOnROCm(t *testing.T) {
	file := chromeFile(
		chromeMemory(1, 100, 30, 30, 30), chromeSpan("cuda_runtime", "hipLaunchKernel", 2, 1, `"correlation":1`),
		strings.Replace(chromeMemory(5, 200, 12, 12, 12), `"Device Id":0`, `"Device Id":1`, 1),
		chromeSpan("cuda_runtime", "hipLaunchKernel", 6, 1, `"correlation":2`),
		chromeSpan("kernel", "first", 9, 1, `"device":1,"correlation":1`), chromeSpan("kernel", "second", 9, 1, `"device":2,"correlation":2`),
	)
	for device, want := range []string{"alloc 30MiB; compute first", "alloc 12MiB; compute second"} {
		trace, err := reader.Open(file, &device)
		require.NoError(t, err)
		assert.Regexp(t, want+"$", readertest.Outline(t, trace))
	}
}

func TestBadChromeTraces(t *testing.T) {
	memory := func(args string) string { return `{"traceEvents":[ {"name":"[memory]","ts":1,"args":` + args + `}]}` }
	deep := strings.Repeat("[", 300) + strings.Repeat("]", 300)
	for file, want := range map[string]string{
		`{"name":"config"}`:                                               `not a Chrome trace: it has no "traceEvents"`,
		`{"traceEvents":{}}`:                                              `"traceEvents" is not a list`,
		`{"traceEvents":[7]}`:                                             `byte 17: an event is not an object`,
		`{"traceEvents":[{"ts":inf}]}`:                                    `byte 22: this is not valid JSON`,
		`{"traceEvents":[]} {}`:                                           `byte 18: more JSON follows`,
		`{"traceEvents":[],"deviceProperties":3}`:                         `"deviceProperties" is not a list`,
		`[{"name":"aten::mm"}]`:                                           `no [memory] events: record it with torch.profiler.profile(profile_memory=True`,
		`[[1,2,512,0]]`:                                                   `export_memory_timeline`,
		`{"x":` + deep + `}`:                                              `nests deeper than 200, the limit; if the file is sound, raise it with the Limits.Nesting`,
		memory(deep):                                                      `Limits.Nesting`,
		memory(`{"Device Type":0,"Bytes":4}`):                             `for the CPU alone (1)`,
		memory(`{"Device Type":1}`):                                       `byte 17: event "[memory]": it needs "Device Type" and "Bytes"`,
		memory(`{"Device Type":1,"Bytes":1.16e+10}`):                      `"Bytes": "1.16e+10" is not a whole number`,
		memory(`{"Device Type":1,"Bytes":18446744073709551104}`):          `"Bytes": "18446744073709551104" is not a whole number`,
		memory(`{"Device Type":1,"Bytes":4,"Total Reserved":-1}`):         `"Total Reserved" is -1, which is not a size`,
		string(chromeFile(`{"ph":"X","cat":"kernel","name":"k","ts":1}`)): `event "k": it has no "dur"`,
	} {
		_, err := reader.Open([]byte(file), nil)
		assert.ErrorContains(t, err, want)
	}
	_, _, err := Read(infile.FromBytes("deep", []byte(`{"x":`+deep+`,`+string(chromeSample()[1:])), infile.Limits{Nesting: 400}), nil)
	assert.NoError(t, err)
}

func TestEveryCutOfAChromeTraceIsReported(t *testing.T) {
	file := chromeSample()
	for length := 2; length < len(file); length += 3 {
		_, err := reader.Open(file[:length], nil)
		require.ErrorContains(t, err, "cut off", "at %d", length)
	}
}

func FuzzChromeTrace(f *testing.F) {
	f.Add(chromeSample())
	f.Add(chromeFile(chromeMemory(1, 100, 3, 13, 40), chromeMemory(1, 50, -4, 2, 20), chromeCall("cudaFree", 2), chromeMemory(4, 0, 50, 2, 2)))
	f.Fuzz(reader.Fuzz)
}

// Well-formed events that contradict each other are where a byte-level fuzzer seldom gets.
func TestContradictoryProfilesStillGiveValidTraces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(low, high int) int { return rapid.IntRange(low, high).Draw(t, "n") }
		var chrome []string
		for range draw(1, 25) {
			time, place, total := draw(0, 20), units.Bytes(draw(0, 4)), units.Bytes(draw(0, 60))
			size := rapid.SampledFrom([]units.Bytes{1, 2, 30, -1, -2, -30}).Draw(t, "size")
			if place == 0 {
				size = max(size, -size)
			}
			call := rapid.SampledFrom([]string{"cudaFree", "cudaMalloc", "cudaDeviceSynchronize"}).Draw(t, "call")
			chrome = append(chrome, chromeMemory(time, place, size, total, units.Bytes(draw(0, 60))), chromeCall(call, draw(0, 20)),
				chromeSpan(rapid.SampledFrom([]string{"kernel", "user_annotation", "cpu_op"}).Draw(t, "kind"), "aten::mm", draw(0, 20), draw(-1, 9), ""))
		}
		_, err := reader.Open(chromeFile(chrome...), nil)
		require.NoError(t, err)
	})
}

var reader = readertest.Reader(Read)

func allWarnings(trace *model.Trace) string { return strings.Join(trace.Warnings, "\n") }

func TestAChromeTraceSavedAsUTF16(t *testing.T) {
	file, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(chromeSample())
	require.NoError(t, err)
	assert.True(t, Detect(file))
	assert.Equal(t, readertest.Outline(t, reader.MustOpen(t, chromeSample())), readertest.Outline(t, reader.MustOpen(t, file)))
}
