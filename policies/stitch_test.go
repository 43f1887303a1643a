package policies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// twoHoles leaves 20 MiB free on either side of a live block, then asks for 50 MiB.
const twoHoles = `alloc all 60MiB; free all
	alloc a 20MiB; alloc b 20MiB; alloc c 20MiB; free a; free c; alloc d 50MiB`

func TestStitchJoinsHolesWithoutCopying(t *testing.T) {
	run := simtest.Run(t, "stitch:grow_step=20MiB", twoHoles, sim.Config{}).Run
	assert.EqualValues(t, 70*units.MiB, run.PeakPoolBytes)
	assert.JSONEq(t, `{"stitches": 1, "bytes_remapped": 41943040}`, *run.PolicyStats)
	assert.Zero(t, run.BytesMoved)
	assert.False(t, run.MovesData)
}

func TestStitchTakesNewMemoryForSmallRequestsWhileThereIsAny(t *testing.T) {
	const spec = "stitch:min_stitch_size=1GiB"
	assert.EqualValues(t, 110*units.MiB, simtest.Run(t, spec, twoHoles, sim.Config{}).Run.PeakPoolBytes)
	assert.Equal(t, result.StatusOK, simtest.Run(t, spec, twoHoles, sim.Config{Capacity: 70 * units.MiB}).Run.Status)
}

func TestStitchPaysForEachHandle(t *testing.T) {
	small := simtest.Run(t, "stitch:grow_step=2MiB", twoHoles, sim.Config{}).Run
	large := simtest.Run(t, "stitch:grow_step=10MiB", twoHoles, sim.Config{}).Run
	assert.Greater(t, small.StallNs, 2*large.StallNs)
}

func TestStitchStrandsPartOfAHandleOnlyWithMemoryToSpare(t *testing.T) {
	assert.EqualValues(t, 110*units.MiB, simtest.Run(t, "stitch", twoHoles, sim.Config{}).Run.PeakPoolBytes)
	assert.Equal(t, result.StatusOK, simtest.Run(t, "stitch", twoHoles, sim.Config{Capacity: 70 * units.MiB}).Run.Status)
}

func TestStitchLeavesSmallBlocksToItsFallback(t *testing.T) {
	assert.EqualValues(t, 3*units.MiB, simtest.Run(t, "stitch", "alloc a 3MiB", sim.Config{}).Run.BytesInUse)
	assert.EqualValues(t, 4*units.MiB, simtest.Run(t, "stitch:min_block_size=1MiB", "alloc a 3MiB", sim.Config{}).Run.BytesInUse)
}
