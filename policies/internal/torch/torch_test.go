package torch_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

func TestTorchSmallBlockPinsAHugeSegment(t *testing.T) {
	const text = "alloc a 11643387904; free a; alloc b 16515072; alloc c 11643387904"
	config := sim.Config{Capacity: 16 * units.GiB}
	assert.True(t, simtest.Run(t, "torch", text, config).Run.OOM)
	assert.False(t, simtest.Run(t, "torch:max_split_size_mb:512", text, config).Run.OOM)
}

func TestTorchFootprints(t *testing.T) {
	const shrinking = "alloc a 530MiB; free a; alloc b 270MiB; empty_cache"
	const oversize = "alloc a 100MiB; free a; alloc b 70MiB"
	const aging = "alloc a 40MiB; alloc b 30MiB; free a; alloc x 50MiB; free b; alloc c 60MiB"
	for _, c := range []struct {
		spec, text string
		// The limit, and what is held at the end and at the peak, are in MiB.
		limit, end, peak, retries int64
		oom                       bool
	}{
		{spec: "torch", text: shrinking, end: 530, peak: 530},
		{spec: "torch:max_split_size_mb:20", text: shrinking, end: 270, peak: 800},
		{spec: "torch:expandable_segments:True", text: shrinking, end: 280, peak: 540},
		{spec: "torch", text: "alloc a 1MiB; alloc b 1048577; alloc c 10485759; alloc d 11MiB", end: 34, peak: 34},
		{spec: "torch:large_segment_size_mb:64", text: "alloc a 2MiB", end: 64, peak: 64},
		{spec: "torch:roundup_power2_divisions:2", text: "alloc a 65MiB", end: 96, peak: 96},
		{spec: "torch:roundup_power2_divisions:[32:2,>:8]", text: "alloc a 65MiB; alloc b 33MiB", end: 120, peak: 120},
		{spec: "torch:max_split_size_mb:64", text: oversize, end: 170, peak: 170},
		{spec: "torch:max_split_size_mb:64,max_non_split_rounding_mb:32", text: oversize, end: 100, peak: 100},
		{spec: "torch:max_split_size_mb:64", text: oversize, limit: 120, end: 70, peak: 100},
		{spec: "torch", text: "alloc a 60MiB; free a; alloc b 80MiB", limit: 100, end: 80, peak: 80, retries: 1},
		{spec: "torch:per_process_memory_fraction:0.0005", text: "alloc a 80MiB", retries: 1, oom: true},
		{spec: "torch:garbage_collection_threshold:0.5", text: aging, end: 180, peak: 180},
		{spec: "torch:garbage_collection_threshold:0.5", text: aging, limit: 200, end: 140, peak: 140},
		{spec: "torch", text: "alloc a 20MiB; free a; alloc b 20MiB stream=1", end: 40, peak: 40},
		{spec: "torch", text: "alloc a 20MiB; free_request a; alloc b 20MiB; free_complete a", limit: 30, end: 20, peak: 20, retries: 1},
		{spec: "torch", text: "alloc a 20MiB pool=1; free a; empty_cache; alloc b 20MiB", end: 40, peak: 40},
		{spec: "torch", text: "alloc a 20MiB pool=1; empty_cache pool=1; free a; empty_cache", peak: 20},
		{spec: "torch", text: "alloc a 20MiB; free a; alloc b 20MiB pool=1", limit: 30, end: 20, peak: 20, oom: true},
		// The limit is tested against 12 MiB, and a page of 20 is mapped.
		{spec: "torch:expandable_segments:True", text: "alloc a 11MiB", limit: 12, end: 20, peak: 20},
		{spec: "torch:pool_retry=default_stream", text: "alloc a 20MiB; free a; alloc b 20MiB pool=1", limit: 30, end: 20, peak: 20, retries: 1},
		{spec: "torch:pool_retry=default_stream", text: "alloc a 20MiB; free a; alloc b 20MiB pool=1 stream=1", limit: 30, end: 20, peak: 20, oom: true},
		{spec: "torch:pool_retry=always", text: "alloc a 20MiB; free a; alloc b 20MiB pool=1 stream=1", limit: 30, end: 20, peak: 20, retries: 1},
		{spec: "torch", text: "alloc a 12MiB; configure expandable_segments:True; alloc b 12MiB", end: 32, peak: 32},
		{spec: "torch:expandable_segments:True", text: "configure expandable_segments:False pool=1; alloc a 12MiB pool=1; alloc b 12MiB", end: 32, peak: 32},
		{spec: "torch:max_split_size_mb:64", text: "configure expandable_segments:False; " + oversize, end: 100, peak: 100},
		{spec: "torch:rounding=600KiB", text: "alloc a 1; alloc b 1; alloc c 1", end: 4, peak: 4},
		{spec: "torch:small_threshold=2MiB", text: "alloc a 2MiB", end: 2, peak: 2},
		{spec: "torch:small_threshold=8MiB", text: "alloc a 8MiB", end: 20, peak: 20},
		{spec: "torch:small_segment_mb=8", text: "alloc a 1", end: 8, peak: 8},
		{spec: "torch:own_segment_mb=4", text: "alloc a 4MiB", end: 4, peak: 4},
		{spec: "torch:own_segment_mb=64", text: "alloc a 12MiB; alloc b 30MiB", end: 50, peak: 50},
		{spec: "torch:segment_rounding_mb=32", text: "alloc a 33MiB", end: 64, peak: 64},
		{spec: "torch:small_split=1MiB", text: "alloc a 1MiB; alloc b 1; alloc c 1", end: 4, peak: 4},
		{spec: "torch:large_split=18MiB", text: "alloc a 2MiB; alloc b 2MiB", end: 40, peak: 40},
		{spec: "torch-npu", text: "alloc a 1MiB", end: 20, peak: 20},
		{spec: "torch-npu:padding=0", text: "alloc a 1MiB", end: 2, peak: 2},
		{spec: "torch-npu:page_size:1g", text: "alloc a 3MiB", end: 1024, peak: 1024},
		{spec: "torch-npu:expandable_segments:True,segment_size_mb:40", text: "alloc a 3MiB", end: 40, peak: 40},
	} {
		const mib = int64(units.MiB)
		run := simtest.Run(t, c.spec, c.text, sim.Config{Limit: units.Bytes(c.limit * mib)}).Run
		assert.Equal(t, []any{c.end * mib, c.peak * mib, c.retries, c.oom}, []any{run.PoolBytes, run.PeakPoolBytes, run.NumAllocRetries, run.OOM},
			"%s, limit %d: %s", c.spec, c.limit, c.text)
	}
}

func TestTorchPlacements(t *testing.T) {
	offsets := func(spec, text string) map[string]units.Bytes {
		return simtest.Offsets(simtest.Run(t, spec, text, sim.Config{}))
	}
	// The driver's reservations of 32 MiB fall, so the younger segment is the lower one.
	const tie = "alloc a 20MiB; alloc b 20MiB; free a; free b; alloc c 20MiB"
	assert.Equal(t, -32*units.MiB, offsets("torch", tie)["c"])
	assert.Zero(t, offsets("torch:tie_break=age", tie)["c"])

	const holeOrTail = "alloc a 12MiB; alloc b 2MiB; free a; alloc c 4MiB"
	assert.Zero(t, offsets("torch:expandable_segments:True", holeOrTail)["c"], "the tail fits better, but can grow")

	const twoLarge = "alloc a 2MiB; alloc b 2MiB"
	assert.Equal(t, 2*units.MiB+16*units.KiB, offsets("torch-npu:expandable_segments:True", twoLarge)["b"])
	assert.Equal(t, 2*units.MiB+512, offsets("torch-npu:expandable_segments:True,base_addr_aligned_kb:0", twoLarge)["b"])
}

func TestTorchPutsARestoredBlockBack(t *testing.T) {
	const text = `alloc a 4MiB pool=1; alloc b 4MiB pool=1 address=0x1000 saved; free a; free b
		hole 4MiB address=0x2000; alloc c 4MiB pool=1 address=0x1000 restored; alloc d 4MiB pool=1 address=0x1000 restored`
	for _, spec := range []string{"torch", "torch:expandable_segments:True"} {
		offsets := simtest.Offsets(simtest.Run(t, spec, text, sim.Config{}))
		assert.Equal(t, offsets["b"], offsets["c"], spec)
		assert.Zero(t, offsets["d"], "a place that is taken is no longer preferred")
	}
	other := simtest.Run(t, "best-fit", "configure anything; "+text, sim.Config{}).Run
	assert.EqualValues(t, 8*units.MiB, other.PeakRequestedBytes)
}

func TestTorchTellsOfSettingsAppliedMidRun(t *testing.T) {
	run := simtest.Run(t, "torch:max_split_size_mb:64", "configure expandable_segments:True", sim.Config{}).Run
	require.Len(t, run.Warnings, 1)
	assert.Contains(t, run.Warnings[0], "resets max_split_size_mb")
	for _, text := range []string{"configure no_such:1", "configure rounding=1024", "configure max_split_size_mb:64 pool=1"} {
		record, err := sim.Run(t.Context(), sim.Config{Trace: simtest.Trace(t, text), Policy: simtest.Spec(t, "torch")})
		require.NoError(t, err)
		require.NotNil(t, record.Run.Error, text)
		assert.Contains(t, *record.Run.Error, "cannot be applied")
	}
}

func TestTorchNotesWhatPyTorchWouldNotTake(t *testing.T) {
	for spec, want := range map[string][]string{
		"torch:expandable_segments:true":         {"PyTorch itself refuses expandable_segments:true; give it expandable_segments:True."},
		"torch:roundup_power2_divisions:256:2":   {"PyTorch itself refuses roundup_power2_divisions:256:2; give it roundup_power2_divisions:[256:2]."},
		"torch-npu:small_threshold=2MiB":         {"The option small_threshold is a constant in PyTorch's source, which no setting changes."},
		"torch:expandable_segments=true":         nil,
		"torch:roundup_power2_divisions:[256:2]": nil,
	} {
		assert.ElementsMatch(t, want, simtest.Spec(t, spec).Notes(), spec)
	}
}

func TestTorchSaysWhenItCannotCollectGarbage(t *testing.T) {
	const spec = "torch:garbage_collection_threshold:0.6"
	assert.Len(t, simtest.Run(t, spec, "alloc a 1", sim.Config{}).Run.Warnings, 1)
	assert.Empty(t, simtest.Run(t, spec, "alloc a 1", sim.Config{Limit: units.GiB}).Run.Warnings)
}

func TestTorchSpellings(t *testing.T) {
	for want, spellings := range map[string][]string{
		"torch": {"torch:", "torch:conf=", "torch:backend:native,expandable_segments:False,", "torch:max_non_split_rounding_mb:20,roundup_power2_divisions:1"},
		"torch:expandable_segments:True,max_split_size_mb:128": {
			"torch:max_split_size_mb=128,expandable_segments=true", "torch: max_split_size_mb : 128, expandable_segments=true",
			"torch:conf=[max_split_size_mb:64,expandable_segments:True],max_split_size_mb=128",
		},
		"torch:roundup_power2_divisions:[256:1,512:2,>:8],tie_break=age": {"torch:tie_break=age,roundup_power2_divisions=[256:0,512:2,1024:8,>:8]"},
		"torch-npu:page_size:1g,padding=0":                               {"torch-npu:padding=0,page_size=1g"},
	} {
		for _, spelling := range append(spellings, want) {
			assert.Equal(t, want, simtest.Spec(t, spelling).String(), spelling)
		}
	}
	assert.Equal(t, []string{"The setting pinned_num_register_threads concerns host memory only."},
		simtest.Spec(t, "torch:pinned_num_register_threads:8").Notes())
}

func TestTorchRefusals(t *testing.T) {
	for spec, want := range map[string]string{
		"torch:backend:cudaMalloc":                                "unknown backend",
		"torch:backend:other":                                     "unknown backend",
		"torch:max_split_size_mb:10":                              "at least 20",
		"torch:max_split_size_mb:0":                               "PyTorch refuses",
		"torch:max_split_size_mb:32,large_segment_size_mb:64":     "at least 64",
		"torch:large_segment_size_mb:10":                          "minimum",
		"torch:garbage_collection_threshold:1":                    "below 1",
		"torch:roundup_power2_divisions:3":                        "power of two",
		"torch:expandable_segment:True":                           "expandable_segments",
		"torch:expandable_segments":                               "key:value",
		"torch-npu:expandable_segments:True,max_split_size_mb:64": "does not allow",
	} {
		_, err := policies.Parse(spec)
		require.ErrorContains(t, err, want, spec)
	}
}
