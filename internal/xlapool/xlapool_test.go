package xlapool

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/units"
)

const mib = units.MiB

func TestBackOffIsInSinglePrecision(t *testing.T) {
	g := NewGrowth(units.GiB, Granule, true)
	assert.Equal(t, []units.Bytes{1073741824, 966367744, 869731072, 782758144}, slices.Collect(g.Sizes(750_000_000)))
	assert.EqualValues(t, 52183851008, backOff(57982058496))
	assert.EqualValues(t, 1792, backOff(2048), "a step that rounds back up takes a granule off")
}

func TestARefusedRegionStillRaisesTheTarget(t *testing.T) {
	g := NewGrowth(units.GiB, 2*mib, false)
	assert.Equal(t, []units.Bytes{32 * mib, 30 * mib}, slices.Collect(g.Sizes(28*mib)), "28.8 MiB is delivered as 30")
	assert.Equal(t, 32*mib, slices.Collect(g.Sizes(mib))[0])
	assert.Empty(t, slices.Collect(g.Sizes(2*units.GiB)))
}
