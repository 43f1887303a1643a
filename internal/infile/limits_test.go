package infile

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/units"
)

// A few compressed kilobytes must not be able to claim what a gigabyte snapshot may.
func TestDefaultLimitsFollowTheFileSize(t *testing.T) {
	for size, want := range map[units.Bytes]Limits{
		30_000:    {Decompressed: units.GiB, PickleMemo: 20_000_000},
		500_000:   {Decompressed: units.GiB, PickleMemo: 100_000_000},
		units.GiB: {Decompressed: 200 * units.GiB, PickleMemo: 200_000_000},
	} {
		want.Nesting, want.Expansion = 200, 100
		assert.Equal(t, want, Limits{}.withDefaults(size))
	}
	assert.Equal(t, 7, Limits{PickleMemo: 7}.withDefaults(units.GiB).PickleMemo)
}
