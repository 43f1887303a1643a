package cudaasync_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

func TestPlacement(t *testing.T) {
	const holes = "alloc a 1MiB; alloc b 1MiB; alloc c 2MiB; alloc d 1MiB; "
	for name, c := range map[string]struct {
		script string
		want   units.Bytes
	}{
		"sizes round to 512 bytes":                 {"alloc a 1; alloc x 1", 512},
		"the stream's own hole beats a better one": {holes + "free a; alloc e 3MiB; free c; alloc x 1MiB", 2 * units.MiB},
		"a fresh hole stays apart from an old one": {holes + "free b; alloc e 3MiB; free c; alloc x 1", 2 * units.MiB},
		"a miss merges them":                       {holes + "free b; alloc e 3MiB; free c; alloc x 3MiB", units.MiB},
		"the oldest of equals wins":                {holes + "free d; free a; alloc x 1MiB", 4 * units.MiB},
		"another stream's hole is a last resort":   {holes + "free c; alloc e 3MiB; free a; alloc x 1MiB stream=1", 2 * units.MiB},
	} {
		assert.Equal(t, c.want, simtest.Offsets(simtest.Run(t, "cuda-async", c.script, sim.Config{}))["x"], name)
	}
}

func TestIdlePagesMoveBeforeThePoolGrows(t *testing.T) {
	const script = "alloc a 64MiB; alloc b 1; free a; alloc c 95MiB; free c; empty_cache"
	run := simtest.Run(t, "cuda-async", script, sim.Config{}).Run
	assert.EqualValues(t, 96*units.MiB, run.PeakPoolBytes)
	assert.EqualValues(t, 32*units.MiB, run.PoolBytes)
	assert.True(t, run.Estimate)
}

func TestPyTorchsSpelling(t *testing.T) {
	assert.Equal(t, "cuda-async", simtest.Spec(t, "torch:backend:cudaMallocAsync").String())

	spec := simtest.Spec(t, "torch:max_split_size_mb:128,backend:cudaMallocAsync,per_process_memory_fraction:0.001")
	require.Len(t, spec.Notes(), 1)
	assert.Contains(t, spec.Notes()[0], "max_split_size_mb")
	assert.False(t, simtest.Run(t, spec.String(), "alloc a 100MiB", sim.Config{}).Run.OOM)
	assert.True(t, simtest.Run(t, spec.String(), "alloc a 200MiB", sim.Config{}).Run.OOM)

	_, err := policies.Parse("torch-npu:backend:cudaMallocAsync")
	require.Error(t, err)
}
