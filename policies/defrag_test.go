package policies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

var defragmenters = []string{"compact", "window", "incremental"}

// checkered leaves, in KiB, .bbb.d.f: three holes of 1 in a pool of 8.
const checkered = `alloc a 1KiB; alloc b 3KiB; alloc c 1KiB; alloc d 1KiB; alloc e 1KiB; alloc f 1KiB
	free a; free c; free e;`

func TestDefragmentersMakeRoom(t *testing.T) {
	for name, want := range map[string]struct{ offset, moved, pool int64 }{
		"compact":     {offset: 5, moved: 5, pool: 7},
		"window":      {offset: 5, moved: 1, pool: 8},
		"incremental": {offset: 5, moved: 2, pool: 7},
	} {
		for trigger, capacity := range map[string]units.Bytes{"defrag_on_grow=false": 8 * units.KiB, "defrag_on_failure=false": units.GiB} {
			spec := "best-fit:defrag=" + name + "," + trigger
			record := simtest.Run(t, spec, checkered+"alloc x 2KiB", tinyDevice(capacity))
			row := record.Run
			assert.Equal(t, []int64{want.offset << 10, want.moved << 10, want.pool << 10, 8 << 10},
				[]int64{int64(simtest.Offsets(record)["x"]), row.BytesMoved, row.PoolBytes, row.PeakPoolBytes}, spec)
			assert.True(t, row.MovesData && row.MoveNs > 0, spec)
			assert.Equal(t, capacity < units.GiB, row.NumAllocRetries == 1, spec)
		}
	}
}

func TestTriggers(t *testing.T) {
	const again = "alloc g 1KiB; alloc h 1KiB; alloc i 1KiB; alloc j 1KiB; alloc k 1KiB; alloc l 1KiB; free g; free i; free k"
	for _, c := range []struct {
		options, text string
		passes        float64
	}{
		{"defrag_on_grow=true", "alloc x 2KiB", 1},
		{"defrag_on_grow=false", "alloc x 2KiB", 0},
		{"defrag_min_gain=0.4", "alloc x 2KiB", 0},
		{"defrag_on_grow=true", "free f; empty_cache; alloc x 2KiB", 0},
		{"defrag_on_grow=true", "alloc x 1GiB", 0},
		{"defrag_threshold=0.7", "", 0},
		{"defrag_threshold=0.6", "", 1},
		{"defrag_threshold=0.6,defrag_cooldown=1s", again, 1},
		{"defrag_threshold=0.6,defrag_cooldown=1s", "wait 2s;" + again, 2},
		{"defrag_period=1s", "wait 500ms; sync", 0},
		{"defrag_period=1s", "wait 100h; sync", 1},
		{"defrag_period=1s", "wait 2s;" + again + "; wait 2s; sync", 2},
	} {
		record := simtest.Run(t, "best-fit:defrag=compact,"+c.options, checkered+c.text, tinyDevice(units.MiB))
		assert.Equal(t, c.passes, ownStats(t, record)["defrag_passes"], "%s: %s", c.options, c.text)
	}
}

func TestPassesWithNoRequestReturnTheTop(t *testing.T) {
	// window stops once all that is free is one hole.
	for name, pool := range map[string]units.Bytes{"compact": 5, "window": 8, "incremental": 5} {
		record := simtest.Run(t, "tlsf:defrag_period=1s,defrag="+name, checkered+"wait 1m; sync", tinyDevice(units.MiB))
		assert.EqualValues(t, pool*units.KiB, record.Run.PoolBytes, name)
		assert.EqualValues(t, (pool-5)*units.KiB, record.Run.LargestFreeBlockBytes, name)
	}
}

func TestIncrementalCopiesInTheBackground(t *testing.T) {
	const text = "alloc a 1GiB; alloc b 1GiB; alloc c 1GiB; alloc d 1GiB; alloc e 2MiB; free a; free c;"
	const spec = "first-fit:preallocate=true,defrag_threshold=0.1,defrag="
	config := sim.Config{Capacity: 4*units.GiB + 2*units.MiB}
	stall := func(spec string) int64 { return simtest.Run(t, spec, text, config).Run.StallNs }
	startingTwo := 2 * int64(hw.Default().Costs.Copy.At(0))
	assert.Equal(t, stall("first-fit:preallocate=true")+startingTwo, stall(spec+"incremental,defrag_budget=2GiB"))
	assert.Greater(t, stall(spec+"compact"), stall("first-fit:preallocate=true")+startingTwo)

	// e goes to 0 and d to 2 GiB. Until the copies end, their old places cannot be used.
	for after, want := range map[string]units.Bytes{
		"alloc x 2MiB":                        2 * units.MiB,
		"free e; alloc x 2MiB":                0,
		"wait 1s; alloc x 1GiB":               3 * units.GiB,
		"alloc x 1GiB":                        3 * units.GiB,
		"free d; alloc y 1022MiB; alloc x 16": 2 * units.GiB,
	} {
		record := simtest.Run(t, spec+"incremental,defrag_budget=2GiB", text+after, config)
		assert.Equal(t, want, simtest.Offsets(record)["x"], after)
	}
	assert.EqualValues(t, 2*units.MiB, simtest.Run(t, spec+"incremental,defrag_budget=1GiB", text, config).Run.BytesMoved)
}

func TestAFallbackDefragmentsItsOwnBlocks(t *testing.T) {
	config := sim.Config{Trace: generated(t, "churn:live=100,max_size=64MiB")}
	for _, name := range defragmenters {
		row := simtest.Replay(t, "slab:fallback=[buddy:enable_access_analysis=true,auto_defrag=true,defrag="+name+"]", config).Run
		assert.True(t, row.Status == result.StatusOK && row.MovesData && row.Moves > 0, name)
	}
}

func TestPinnedBlocksStay(t *testing.T) {
	churn := generated(t, "churn:live=100")
	for _, name := range defragmenters {
		spec := "best-fit:defrag=" + name
		row := simtest.Run(t, spec, "alloc a 1KiB; alloc b 1KiB pinned; free a; alloc c 2KiB", tinyDevice(3*units.KiB)).Run
		assert.True(t, row.OOM && row.Moves == 0, name)

		moved := func(options string) int64 {
			return simtest.Replay(t, spec+options, sim.Config{Trace: churn}).Run.BytesMoved
		}
		assert.Zero(t, moved(",pinned_fraction=1"), name)
		assert.NotEqual(t, moved(",pinned_fraction=0.3"), moved(""), name)
		assert.NotEqual(t, moved(",pinned_fraction=0.3"), moved(",pinned_fraction=0.3,pinned_seed=1"), name)
	}
}

func TestEveryDefragmenterLowersEveryFootprint(t *testing.T) {
	config := sim.Config{Trace: generated(t, "adversarial:live=32MiB,min_size=64KiB,max_size=4MiB")}
	for _, policy := range heapPolicies {
		plain := simtest.Replay(t, policy, config).Run
		assert.True(t, !plain.MovesData && plain.Moves == 0, policy)
		for _, name := range defragmenters {
			row := simtest.Replay(t, policy+":defrag="+name, config).Run
			require.Equal(t, result.StatusOK, row.Status)
			assert.Less(t, row.PeakPoolBytes, plain.PeakPoolBytes, row.Spec)
		}
	}
}

func TestOptionsWithoutEffectAreErrors(t *testing.T) {
	for spec, want := range map[string]string{
		"direct:defrag=compact":                                          `"defrag" does not apply to direct`,
		"blockpool:mode=paged,defrag=compact":                            "does not apply to mode=paged",
		"best-fit:defrag_threshold=0.5":                                  "defrag_threshold has no effect without defrag=",
		"buddy:pinned_fraction=0.5":                                      "pinned_fraction has no effect without defrag=",
		"tlsf:defrag=compact,defrag_budget=1MiB":                         "defrag_budget has no effect without defrag=incremental",
		"tlsf:defrag=compact,defrag_cooldown=1s":                         "defrag_cooldown has no effect",
		"tlsf:defrag=compact,pinned_seed=1":                              "pinned_seed has no effect",
		"tlsf:defrag=window,defrag_on_grow=false,defrag_min_gain=0":      "defrag_min_gain has no effect",
		"tlsf:defrag=window,preallocate=true,defrag_on_failure=false":    "no trigger",
		"buddy:auto_defrag=true,defrag_threshold=1.5":                    "above the maximum",
		"buddy:auto_defrag=true,defrag_on_grow=true":                     "defrag_on_grow has no effect without defrag=",
		"buddy:min_block_size=300":                                       "power of two",
		"blockpool:initial_blocks=3,max_blocks=2":                        "exceeds max_blocks",
		"blockpool:initial_blocks=9223372036854775807":                   "exceed any device",
		"blockpool:allow_growth=false":                                   "needs initial_blocks",
		"blockpool:preallocate=true,initial_blocks=2":                    "excludes initial_blocks",
		"blockpool:allow_growth=false,initial_blocks=2,auto_shrink=true": "auto_shrink has no effect",
	} {
		_, err := policies.Parse(spec)
		assert.ErrorContains(t, err, want, spec)
	}
}
