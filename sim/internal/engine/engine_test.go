package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// diary is an observer of requests, and stands between the policy and its driver too.
type diary struct {
	policies.Driver
	lines []string
}

func (d *diary) note(words ...any)       { d.lines = append(d.lines, fmt.Sprint(words...)) }
func (d *diary) Claimed(slot trace.Slot) { d.note("claimed ", slot) }
func (d *diary) Freed(slot trace.Slot)   { d.note("freed ", slot) }

func (d *diary) Answered(slot trace.Slot, _ units.Bytes, _ trace.Stream, _ units.Nanos) {
	d.note("answered ", slot)
}

func (d *diary) Alloc(size units.Bytes) (units.Address, error) {
	d.note("driver")
	return d.Driver.Alloc(size)
}

func TestSteppingByHandWithAndWithoutWatchers(t *testing.T) {
	step := func(watcher *diary) result.Run {
		e := engine.New(engine.Config{Policy: simtest.Spec(t, "direct"), Hardware: hw.Default(), Capacity: 2 * units.MiB})
		env := e.Env()
		if watcher != nil {
			watcher.Driver, env.Driver = env.Driver, watcher
			e.OnRequests, e.OnFrees = append(e.OnRequests, watcher), append(e.OnFrees, watcher.Freed)
		}
		e.Grow(2)
		e.Guard(func() {
			e.Start(env, nil)
			require.NoError(t, e.Request(&trace.Event{Op: trace.Alloc, Slot: 0, Size: units.MiB}))
			e.Launch(1, &trace.Work{Duration: units.Second}, e.Hardware)
			e.RequestFree(0)
			e.Advance(units.Millisecond)
			assert.Less(t, e.Now(), units.Second)
			// The device is full, so this waits for the kernel and the pending free.
			require.NoError(t, e.Request(&trace.Event{Op: trace.Reserve, Slot: 1, Size: units.MiB}))
			assert.Greater(t, e.Now(), units.Second)
			e.Claim(1)
		})
		return e.Finish()
	}
	watcher := &diary{}
	row := step(watcher)
	assert.Equal(t, []string{"driver", "answered 0", "driver", "freed 0", "driver", "answered 1", "claimed 1"}, watcher.lines)
	assert.Equal(t, result.StatusOK, row.Status)
	assert.EqualValues(t, 1, row.NumAllocRetries)
	assert.Equal(t, step(nil), row)
}
