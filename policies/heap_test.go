package policies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

func TestAFailureInAnArenaNamesItsCause(t *testing.T) {
	const steps = "alloc a 1MiB; alloc b 9MiB"
	narrow, err := hw.Load("h200")
	require.NoError(t, err)
	narrow.MaxRegionSize = 8 * units.MiB
	for _, spec := range []string{"arena", "best-fit", "tlsf", "buddy", "blockpool", "slab", "plan"} {
		for cause, config := range map[string]sim.Config{
			"8 MiB (the capacity)":                        {Capacity: 8 * units.MiB},
			"8 MiB (the limit)":                           {Limit: 8 * units.MiB},
			"0 B (the capacity, in whole pages of 2 MiB)": {Capacity: units.MiB},
			"max_region_size":                             {Hardware: narrow},
		} {
			assert.Contains(t, *simtest.Run(t, spec, steps, config).Run.Error, cause, spec)
		}
	}
	for spec, cause := range map[string]string{
		"blockpool:max_blocks=32":                        "2 MiB (max_blocks)",
		"blockpool:initial_blocks=32,allow_growth=false": "2 MiB (initial_blocks, with allow_growth=false)",
	} {
		assert.Contains(t, *simtest.Run(t, spec, steps, sim.Config{}).Run.Error, cause)
	}
}
