package trace_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const rmmHeader = "Thread,Time,Action,Pointer,Size,Stream\n"

func TestRMMSpellings(t *testing.T) {
	for release, text := range map[string]string{
		"0.13":   "Time,Action,Pointer,Size,Stream\n00:00:01:000123,allocate,0x7f00,1000,0\n00:00:01:000456,free,0x7f00,1000,255\n",
		"0.14.1": rmmHeader + "7,00:00:01:000123,allocate,0x7f00,1000,0\n7,00:00:01:000456,free,0x7f00,1000,255\n",
		"0.17":   rmmHeader + "7,00:00:01:000123,allocate,0x7f00,1000,0x0\n7,00:00:01:000456,free,0x7f00,1000,0xff\n",
		"21.06":  rmmHeader + "7,00:00:01.000123,allocate,0x7f00,1000,0x0\n7,00:00:01.000456,free,0x7f00,1000,0xff\n",
		"22.04": rmmHeader + "7,00:00:01.000123,allocate,0x7f00,1000,0x1\n7,00:00:01.000456,free,0x7f00,1000,0xff\n" +
			"7,00:00:02.000000,allocate failure,0x0,5000,0x0\n",
		"24.12": rmmHeader + "7,00:00:01.000123,allocate,0x7f00,1000,0\n7,00:00:01.000456,free,0x7f00,1000,0xff\n" +
			"7,00:00:02.000000,allocate failure,(nil),5000,0\n",
	} {
		opened := mustOpen(t, fileWith(t, "log.dev3.txt", text))
		want := []spelledEvent{
			{ID: "0", Event: trace.Event{Op: trace.Alloc, Time: 1_000_123_000, Address: 0x7f00, Size: 1000}},
			{ID: "0", Event: trace.Event{Op: trace.Free, Time: 1_000_456_000, Address: 0x7f00, Size: 1000, Stream: 255}},
		}
		if strings.Contains(text, "failure") {
			want = append(want, spelledEvent{ID: "1", Event: trace.Event{Op: trace.Alloc, Time: 2e9, Size: 5000, Failed: true}})
			assert.Equal(t, &trace.OOM{Size: 5000}, opened.Recorded.OOM)
		}
		assert.Equal(t, want, spelled(t, opened), release)
		assert.Equal(t, "rmm-log", opened.Format)
		assert.Equal(t, new(3), opened.Device)
		assert.Empty(t, opened.Warnings)
	}
}

func TestRMMBlockFreedOnAnotherThreadReplays(t *testing.T) {
	opened := openText(t, rmmHeader+
		"9,10:00:00.000001,allocate,0x100,256,0x2\n"+
		"4,10:00:00.000002,free,0x100,256,0x2\n"+
		"4,10:00:00.000003,allocate,0x100,128,0x2\n")
	events := spelled(t, opened)
	assert.NotEqual(t, events[0].Stream, events[1].Stream, "each thread has its own default stream")
	assert.Equal(t, events[1].Stream, events[2].Stream)
	run := simtest.Replay(t, "direct", sim.Config{Trace: opened}).Run
	assert.Equal(t, result.StatusOK, run.Status)
	assert.Equal(t, units.Bytes(256), opened.Summary.PeakRequested)
	assert.Empty(t, opened.Warnings)
}

func TestRMMTimeCrossesMidnightInFileOrder(t *testing.T) {
	opened := openText(t, rmmHeader+
		"1,23:59:59.500000,allocate,0x100,1,0\n"+
		"1,00:00:00.250000,allocate,0x200,2,0\n"+
		"2,23:59:59.900000,allocate,0x300,3,0\n"+
		"1,00:00:01.000000,free,0x100,1,0\n"+
		"2,00:00:00.999000,free,0x200,2,0\n")
	var sinceFirst []units.Nanos
	for _, e := range spelled(t, opened) {
		sinceFirst = append(sinceFirst, (e.Time-opened.Summary.FirstTime)/units.Millisecond)
	}
	assert.Equal(t, []units.Nanos{0, 750, 750, 1500, 1500}, sinceFirst)
	require.Len(t, opened.Warnings, 2)
	assert.Contains(t, opened.Warnings[1], "Time runs backwards")
}

func TestRMMAcceptsWhatRecordersWrite(t *testing.T) {
	for _, cut := range []string{"1,00:00:0", "1,00:00:00.000000,allocate,0x400,10", "1,00:00:00.000000,allocate,0x400,10,0x"} {
		opened := openText(t, rmmHeader+
			"1,00:00:00.000000,allocate,0x100,1,0\n"+
			"1,00:00:00.000000,allocate,(nil),0,0\n"+
			"1,00:00:00.000000,free,(nil),0,0\n"+
			"1,00:00:00.000000,free,0x900,50,0\n"+
			"1,00:00:00.000000,free,0x800,20,0\n"+
			"1,00:00:00.000000,allocate,0x900,2,0\n"+cut)
		assert.Equal(t, []string{"alloc 2 1", "free old1", "free old0", "alloc 3 2"}, outline(t, opened))
		assert.Equal(t, []trace.Block{{Address: 0x800, Size: 20}, {Address: 0x900, Size: 50}}, opened.Start.Blocks)
		assert.Equal(t, units.Bytes(71), opened.Summary.PeakRequested)
		assert.Regexp(t, "zero bytes.*older than the log.*cut off", strings.Join(opened.Warnings, " "))
	}
}

func TestRMMRefusals(t *testing.T) {
	const first = "1,01:00:00.000000,allocate,0x100,8,0\n"
	for rows, words := range map[string]string{
		first: "row 3: pointer 0x100 is still live: it was allocated in row 2",
		strings.Repeat("1,01:00:00.000000,free,0x100,8,0\n", 2): "row 4: double free of pointer 0x100, which was already freed in row 3",
		"1,30:49.7,free,0x100,8,0\n":                            `row 3: Time "30:49.7" is not a time of day`,
		"1,01:00:00.000000,realloc,0x100,8,0\n":                 `row 3: Action "realloc" is unknown`,
		"1,01:00:00.000000,allocate,0xzz,8,0\n":                 `row 3: Pointer "0xzz" is not a number`,
		"1,01:00:00.000000,allocate,0x200,-8,0":                 `row 3: Size "-8" is negative`,
		"1,01:00:00.000000,allocate,0x200\n":                    "row 3: Size is missing",
	} {
		requireRefused(t, rmmHeader+first+rows, words)
	}
}
