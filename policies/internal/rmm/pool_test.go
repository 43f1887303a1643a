package rmm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

func TestRMMPoolPlacement(t *testing.T) {
	// Each script fills a pool of 8 MiB; x is the request in question.
	for name, c := range map[string]struct {
		script string
		want   units.Bytes
	}{
		"best fit, the lowest of equals": {
			"alloc a 2MiB; alloc b 1MiB; alloc c 1MiB; alloc d 1MiB; alloc e 1MiB; alloc f 2MiB; free a; free e; free c; alloc x 1MiB", 3 * units.MiB},
		"splits are exact": {"alloc a 8388000; alloc x 1", 8*units.MiB - 512},
		"its own list before a better fit": {
			"alloc a 1MiB; alloc b 7MiB stream=5; free a; free b; alloc x 1MiB stream=5", units.MiB},
		"the rest stays in the other list": {
			"alloc a 6MiB; alloc b 2MiB stream=5; free a; alloc c 5MiB stream=5; free b; alloc x 1MiB stream=5", 6 * units.MiB},
		"lists merge only when none has a fit": {
			"alloc a 2MiB; alloc b 3MiB stream=5; alloc c 3MiB stream=6; free b; free c; alloc x 6MiB", 2 * units.MiB},
	} {
		record := simtest.Run(t, "rmm-pool:initial_size=8MiB", c.script, sim.Config{})
		assert.Equal(t, c.want, simtest.Offsets(record)["x"], name)
		assert.EqualValues(t, 8*units.MiB, record.Run.PoolBytes, name)
	}
}

func TestRMMPoolGrowth(t *testing.T) {
	const mib = units.MiB
	for name, c := range map[string]struct {
		spec, script string
		config       sim.Config
		pool         units.Bytes
		oom          bool
	}{
		"doubling":                  {"rmm-pool", "alloc a 8MiB; alloc b 1; alloc c 8MiB", sim.Config{}, 32 * mib, false},
		"regions never merge":       {"rmm-pool", "alloc a 8MiB; alloc b 8MiB; free a; free b; alloc c 16MiB; empty_cache", sim.Config{}, 32 * mib, false},
		"half of what is left":      {"rmm-pool:initial_size=8MiB,maximum_size=40MiB", "alloc a 8MiB; alloc b 1", sim.Config{}, 24 * mib, false},
		"the limit is the maximum":  {"rmm-pool", "alloc a 1", sim.Config{Limit: 40 * mib}, 20 * mib, false},
		"halving after a refusal":   {"rmm-pool", "alloc a 32MiB; alloc b 1", sim.Config{Capacity: 42 * mib}, 40 * mib, false},
		"beyond the maximum":        {"rmm-pool:maximum_size=10MiB", "alloc a 8MiB; alloc b 3MiB", sim.Config{}, 8 * mib, true},
		"an initial size too large": {"rmm-pool:initial_size=1GiB", "alloc a 1", sim.Config{Capacity: 42 * mib}, 0, true},
	} {
		run := simtest.Run(t, c.spec, c.script, c.config).Run
		assert.EqualValues(t, c.pool, run.PoolBytes, name)
		assert.Equal(t, c.oom, run.OOM, name)
	}
}

func TestRMMPoolRefusesWhatRMMRefuses(t *testing.T) {
	_, err := policies.Parse("rmm-pool:initial_size=1000")
	assert.ErrorContains(t, err, "multiples of 256 B")
	_, err = policies.Parse("rmm-pool:initial_size=2GiB,maximum_size=1GiB")
	assert.ErrorContains(t, err, "is above maximum_size")
}
