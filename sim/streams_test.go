package sim_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

func warnsOfUnpricedWaits(row result.Run) bool {
	return slices.ContainsFunc(row.Warnings, func(text string) bool { return strings.Contains(text, "unpriced") })
}

func TestEveryPolicyPaysInMemoryOrInTimeForTwoStreams(t *testing.T) {
	const steps = `alloc a 1GiB stream=1; compute writes_a time=500ms stream=1 uses=a; free a
		alloc b 1GiB stream=2; compute writes_b time=500ms stream=2 uses=b; free b`
	for _, info := range policies.List() {
		if info.Name == "puppet" {
			continue
		}
		record := simtest.Run(t, info.Name, steps, sim.Config{})
		row := record.Run
		if row.ElapsedNs < int64(units.Second) {
			assert.GreaterOrEqual(t, max(simtest.Offsets(record)["b"], -simtest.Offsets(record)["b"]), units.GiB, info.Name)
			assert.Zero(t, *row.CrossStreamReuses, info.Name)
		}
		assert.False(t, warnsOfUnpricedWaits(row), info.Name)
	}
}

func TestAStreamWaitsForWhatWasQueuedBeforeTheFree(t *testing.T) {
	const first = "alloc a 80 stream=1; alloc top 8 stream=1; compute k time=100us stream=1; free a;"
	for steps, want := range map[string][3]int64{ // reuses, then the wait and the whole run in microseconds
		"alloc b 80 stream=2; compute k time=50us stream=2":                               {1, 100, 150},
		"alloc b 80 stream=1; compute k time=50us stream=2":                               {0, 0, 100},
		"alloc b 88 stream=2; compute k time=50us stream=2":                               {0, 0, 100},
		"compute k time=20us stream=1; alloc b 8 stream=2; compute k time=50us stream=2":  {1, 100, 150},
		"wait 70us; alloc b 8 stream=2; alloc c 8 stream=2; compute k time=50us stream=2": {2, 30, 150},
		"sync; alloc b 80 stream=2; compute k time=50us stream=2":                         {1, 0, 150},
		"alloc b 80 stream=2; free b; alloc c 80; compute k time=50us":                    {2, 200, 150},
		"free top; empty_cache; alloc b 80 stream=2; compute k time=50us stream=2":        {0, 0, 150},
	} {
		row := onDevice(t, "best-fit", first+steps)
		assert.Equal(t, want, [3]int64{*row.CrossStreamReuses, *row.StreamWaitNs / us, row.ElapsedNs / us}, steps)
	}
}

func TestWithoutKernelsTheWaitIsCountedAndUnpriced(t *testing.T) {
	const steps = "alloc a 1MiB; free a; alloc b 1MiB stream=2"
	row := simtest.Run(t, "tlsf", steps, sim.Config{}).Run
	assert.EqualValues(t, 1, *row.CrossStreamReuses)
	assert.Nil(t, row.StreamWaitNs)
	assert.True(t, warnsOfUnpricedWaits(row))
	assert.False(t, warnsOfUnpricedWaits(simtest.Run(t, "torch", steps, sim.Config{}).Run))
}

func TestThePlaceThatABackgroundCopyLeavesIsHandedOverToo(t *testing.T) {
	const steps = "alloc a 100 stream=1; alloc b 100; compute k time=1ms stream=1; wait 100us; alloc c 100; compute k time=1ms"
	row := runPuppet(t, "puppet", steps, func(p *puppet, r policies.Request) policies.Placement {
		if r.Ordinal != 1 {
			return p.at(0, r)
		}
		p.Host.StartMove(0, p.base+5000, func() {})
		return p.at(1000, r)
	})
	require.Equal(t, result.StatusOK, row.Status)
	assert.Equal(t, 2000*us+200, row.ElapsedNs, "the copy, then one kernel after the other")
}
