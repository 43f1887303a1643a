package policies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/units"
)

func TestCallSiteKeepsLongLivedBlocksApart(t *testing.T) {
	// Site 1 has shown itself to be long-lived by the time that y asks, and its block stays. Each of
	// the others is a site's first. Best fit puts y between x and z, which go, and then has to grow.
	const steps = `alloc old 1KiB site=1; alloc gap 8KiB site=2; alloc p 1KiB site=3; alloc q 1KiB site=4
		alloc kept 1KiB site=1; free gap; free p; free q
		alloc x 4KiB site=5; alloc y 1KiB site=1; alloc z 4KiB site=6; free x; free z; alloc large 9KiB site=7`
	for spec, want := range map[string]struct{ y, pool units.Bytes }{
		"best-fit": {5, 21}, "call-site:long_life=3": {10, 12}, "call-site": {5, 21},
	} {
		record := simtest.Run(t, spec, steps, tinyDevice(units.MiB))
		assert.Equal(t, want.y*units.KiB, simtest.Offsets(record)["y"], spec)
		assert.EqualValues(t, want.pool*units.KiB, record.Run.PeakPoolBytes, spec)
		assert.True(t, !record.Run.NeedsFuture && len(record.Run.Warnings) == 0, spec)
	}
}

func TestCallSiteWarnsOfATraceWithoutStacks(t *testing.T) {
	assert.Contains(t, simtest.Run(t, "call-site", "alloc a 1KiB", tinyDevice(units.MiB)).Run.Warnings[0], "no call stacks")
}
