package policies_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

func TestSlabRoundsToClasses(t *testing.T) {
	const steps = "alloc a 1; alloc b 1024; alloc c 1025; alloc d 4097; alloc e 256KiB; alloc f 262145"
	for spec, want := range map[string][]int64{
		"slab":                        {256, 1024, 1280, 5120, 262144, 262400},
		"slab:classes_per_doubling=1": {256, 1024, 2048, 8192, 262144, 262400},
		"slab:max_object_size=1MiB":   {256, 1024, 1280, 5120, 262144, 327680},
		"slab:fallback=direct":        {256, 1024, 1280, 5120, 262144, 2097152},
	} {
		var sizes []int64
		for _, a := range simtest.Run(t, spec, steps, sim.Config{}).Allocations {
			sizes = append(sizes, *a.BlockBytes)
		}
		assert.Equal(t, want, sizes, spec)
	}
}

func TestSlabFillsAFreedObjectFirst(t *testing.T) {
	record := simtest.Run(t, "slab", "alloc a 1000; alloc b 1000; alloc c 1000; free b; alloc d 900", sim.Config{})
	assert.Equal(t, map[string]units.Bytes{"a": 0, "b": 1024, "c": 2048, "d": 1024}, simtest.Offsets(record))
}

func TestSlabKeepsABoundedNumberOfEmptySlabs(t *testing.T) {
	const steps = "alloc a 2MiB; alloc b 2MiB; alloc c 2MiB; free a; free b; free c"
	for options, want := range map[string]units.Bytes{
		"max_empty_slabs=0": 0, "max_empty_slabs=2": 4 * units.MiB, "slab_size=8MiB": 8 * units.MiB,
	} {
		assert.EqualValues(t, want, simtest.Run(t, "slab:max_object_size=2MiB,"+options, steps, sim.Config{}).Run.PoolBytes, options)
	}
}

func TestAFallbackLendsItsTraitsAndIsChecked(t *testing.T) {
	assert.False(t, simtest.Spec(t, "slab").Traits().MovesData)
	assert.True(t, simtest.Spec(t, "slab:fallback=[tlsf:defrag=compact]").Traits().MovesData)
	_, err := policies.Parse("slab:fallback=tlfs")
	require.ErrorContains(t, err, `option fallback: unknown policy "tlfs": did you mean "tlsf"?`)
}

func TestFallbacksNestAndKeepTheirWarnings(t *testing.T) {
	const depth, idle = 40, "torch:garbage_collection_threshold:0.5"
	want := simtest.Run(t, idle, "alloc a 1MiB", sim.Config{}).Run.Warnings
	require.NotEmpty(t, want)
	nested := strings.Repeat("stitch:fallback=[", depth) + idle + strings.Repeat("]", depth)
	assert.Equal(t, want, simtest.Run(t, nested, "alloc a 1MiB", sim.Config{}).Run.Warnings)
}
