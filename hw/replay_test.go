package hw_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

func TestAUsersProfileStandsForTheDeviceThatItNames(t *testing.T) {
	batch := &trace.Batch{
		Events: []trace.Event{{Op: trace.Alloc, Size: 1024}, {Op: trace.Compute, Work: 1}},
		Work:   []trace.Work{{Name: "kernel", Bytes: 1024, Duration: 5000}},
	}
	header := &trace.Header{Name: "kernel", Recorded: trace.Recorded{Hardware: "NVIDIA A10"}}
	recorded, err := trace.New(header, func(yield func(*trace.Batch, error) bool) { yield(batch, nil) })
	require.NoError(t, err)
	for device, estimate := range map[string]bool{"NVIDIA A10": false, "NVIDIA A30": true} {
		profile, err := hw.Parse("my.toml", []byte("base = 'l4'\ndevices = '"+device+"'"))
		require.NoError(t, err)
		assert.Equal(t, estimate, simtest.Replay(t, "tlsf", sim.Config{Trace: recorded, Hardware: profile}).Run.Estimate, device)
	}
}

func TestProfilesAtTheEdgesOfTheirRangesReplay(t *testing.T) {
	workload, err := trace.Generate("churn:live=50")
	require.NoError(t, err)
	profiles := hw.List()
	for _, text := range []string{
		`memory = { capacity = "1024TiB", bandwidth = 1e6 }
		compute.peak_operations = 1e6
		power = { idle = 1e7, limit = 1e7 }
		costs = { call = "1s", sync = "1s", alloc = [[1, "1h"], [2, "1h"]], free = "1h", reserve = "1h", map = "50ms" }`,
		`memory = { capacity = "1TiB", bandwidth = 1e21, alignment = 1, page_size = 1 }
		compute.peak_operations = 1e21
		power.idle = 1e-300`,
	} {
		profile, err := hw.Parse("edge.toml", []byte(text))
		require.NoError(t, err)
		profiles = append(profiles, profile)
	}
	for _, profile := range profiles {
		for _, policy := range []string{"direct", "tlsf"} {
			run := simtest.Replay(t, policy, sim.Config{Trace: workload, Hardware: profile}).Run
			require.Equal(t, result.StatusOK, run.Status, "%s on %s", policy, profile.Name)
			assert.Positive(t, run.ElapsedNs)
			assert.GreaterOrEqual(t, run.ElapsedNs, run.StallNs)
			assert.Positive(t, *run.EnergyJoules)
		}
	}
}
