package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestADeviceSteppedByHandAgreesWithTheReplay(t *testing.T) {
	const steps = "alloc a 1MiB; alloc b 1MiB; wait 1ms; alloc huge 2TiB; free a; wait 1ms; alloc c 512KiB; free b"
	for _, info := range policies.List() {
		spec := simtest.Spec(t, info.Name)
		if info.Name == "puppet" || spec.Traits().NeedsFuture {
			continue
		}
		d, err := sim.NewDevice(sim.Config{Policy: spec, Check: true})
		require.NoError(t, err, info.Name)
		alloc := func(size units.Bytes) trace.Slot {
			slot, err := d.Alloc(size)
			require.NoError(t, err, info.Name)
			return slot
		}
		a, b := alloc(units.MiB), alloc(units.MiB)
		require.NoError(t, d.Advance(units.Millisecond))
		_, err = d.Alloc(2 * units.TiB)
		require.Error(t, err, info.Name)
		require.NoError(t, d.Free(a))
		require.NoError(t, d.Advance(units.Millisecond))
		alloc(512 * units.KiB)
		require.NoError(t, d.Free(b))

		want, got := simtest.Run(t, info.Name, steps, sim.Config{KeepGoing: true}).Run, d.Finish()
		assert.Equal(t, want.Outcome, got.Outcome, info.Name)
		assert.Equal(t, want.MemoryStats, got.MemoryStats, info.Name)
		assert.Equal(t, want.Performance, got.Performance, info.Name)
	}
}

func TestADeviceGoesOnAfterMisuseAndStopsAtAFault(t *testing.T) {
	d, err := sim.NewDevice(sim.Config{Policy: simtest.Spec(t, "direct"), Hardware: device()})
	require.NoError(t, err)
	require.ErrorContains(t, d.Free(0), "holds no block")
	require.ErrorContains(t, d.Advance(-1), "cannot advance")
	_, err = d.Alloc(0)
	require.ErrorContains(t, err, "out of range")
	_, err = d.Alloc(units.GiB)
	require.ErrorIs(t, err, hw.ErrOutOfMemory)
	_, err = d.Alloc(1)
	require.NoError(t, err)
	assert.Equal(t, 10*units.Microsecond, d.Now())

	puppetAlloc = func(*puppet, policies.Request) policies.Placement { panic("boom") }
	d, err = sim.NewDevice(sim.Config{Policy: simtest.Spec(t, "puppet"), Hardware: device()})
	require.NoError(t, err)
	_, err = d.Alloc(1)
	require.ErrorContains(t, err, "boom")
	require.ErrorContains(t, d.Advance(1), "boom")

	_, err = sim.NewDevice(sim.Config{Policy: simtest.Spec(t, "plan")})
	require.ErrorContains(t, err, "whole trace in advance")
	_, err = sim.NewDevice(sim.Config{Policy: simtest.Spec(t, "direct"), Repack: true})
	require.ErrorContains(t, err, "takes no")
	_, err = sim.NewDevice(sim.Config{Policy: simtest.Spec(t, "direct"), AddressSeed: 1})
	require.ErrorContains(t, err, "takes no")
}
