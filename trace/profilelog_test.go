package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/internal/xplane/xplanetest"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// openProfile is Open for a file in memory.
func openProfile(data []byte, opts Options) (*Trace, error) {
	header, source, err := readInput(input.FromBytes("profile", data, input.Limits(opts.Limits)), opts.Device)
	if err != nil {
		return nil, err
	}
	return New(header, source)
}

func mustOpenProfile(t *testing.T, data []byte) *Trace {
	t.Helper()
	trace, err := openProfile(data, Options{})
	require.NoError(t, err)
	return trace
}

// outline gives a trace's events in short: "alloc 1MiB; free 0; compute k".
func outline(t *testing.T, trace *Trace) string {
	t.Helper()
	var steps []string
	for batch, err := range trace.Batches() {
		require.NoError(t, err)
		for i := range batch.Events {
			e := &batch.Events[i]
			step := e.Op.String()
			switch work := batch.WorkOf(e); {
			case e.Failed:
				step = "failed " + e.Size.Exact()
			case e.Op == Free:
				step += fmt.Sprint(" ", e.Slot)
			case e.Op == Sync:
				step += " " + work.Duration.String()
			case work != nil:
				step += " " + work.Name
			case e.Size > 0:
				step += " " + e.Size.Exact()
			}
			steps = append(steps, step)
		}
	}
	return strings.Join(steps, "; ")
}

func allWarnings(trace *Trace) string { return strings.Join(trace.Warnings, "\n") }

// fuzzProfile holds a reader to its duty: what it accepts is a valid trace, unless the file's
// sizes or times are beyond those of any trace.
func fuzzProfile(t *testing.T, data []byte) {
	header, source, err := readInput(input.FromBytes("profile", data, input.Limits{}), nil)
	if err != nil || header.Format != "jax-profile" && header.Format != "chrome-trace" {
		return
	}
	if _, err := New(header, source); err != nil {
		require.Regexp(t, "live at once|too far from|out of range|is not between 1 and", err.Error())
	}
}

// Well-formed events that contradict each other are where a byte-level fuzzer seldom gets.
func TestContradictoryProfilesStillGiveValidTraces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(low, high int) int { return rapid.IntRange(low, high).Draw(t, "n") }
		var chrome []string
		threads := make([][]xplanetest.Event, 2)
		for range draw(1, 25) {
			time, place, total := draw(0, 20), units.Bytes(draw(0, 4)), units.Bytes(draw(0, 60))
			size := rapid.SampledFrom([]units.Bytes{1, 2, 30, -1, -2, -30}).Draw(t, "size")
			if place == 0 {
				size = max(size, -size)
			}
			call := rapid.SampledFrom([]string{"cudaFree", "cudaMalloc", "cudaDeviceSynchronize"}).Draw(t, "call")
			chrome = append(chrome, chromeMemory(time, place, size, total, units.Bytes(draw(0, 60))), chromeCall(call, draw(0, 20)),
				chromeSpan(rapid.SampledFrom([]string{"kernel", "user_annotation", "cpu_op"}).Draw(t, "kind"), "aten::mm", draw(0, 20), draw(-1, 9), ""))
			thread := &threads[draw(0, 1)]
			*thread = append(*thread, jaxEvent("GPU_0_bfc", int64(time), place, size, total, float64(draw(0, 2))/2))
		}
		for _, file := range [][]byte{chromeFile(chrome...), jaxFile(threads...)} {
			_, err := openProfile(file, Options{})
			require.NoError(t, err)
		}
	})
}
