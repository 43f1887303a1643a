package observe_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/internal/observe"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// best-fit hands memory from stream to stream. An engine that expects one stream does not make that safe.
func TestTheCheckerFindsReuseThatDoesNotWait(t *testing.T) {
	cause := func(severalStreams bool) string {
		e := engine.New(engine.Config{Policy: simtest.Spec(t, "best-fit"), Hardware: hw.Default(), Capacity: units.GiB, SeveralStreams: severalStreams})
		observe.Check(e)
		e.Grow(1)
		e.Guard(func() {
			e.Start(e.Env(), nil)
			for _, stream := range []trace.Stream{1, 2} {
				require.NoError(t, e.Request(&trace.Event{Op: trace.Alloc, Size: units.MiB, Stream: stream}))
				e.Launch(stream, &trace.Work{Duration: units.Second}, e.Hardware)
				e.Free(0)
			}
		})
		return e.Cause
	}
	assert.Contains(t, cause(false), "its block of request 1 lies where stream 1 may use that of request 0")
	assert.Empty(t, cause(true))
}
