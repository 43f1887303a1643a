package xlapool

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/ledger"
	"github.com/allocsim/allocsim/units"
)

const (
	mib  = units.MiB
	base = units.Address(1 << 40)
)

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

func event(kind ledger.Kind, offset, size, total units.Bytes, fragmentation float64) Event {
	return Event{Entry: ledger.Entry{Kind: kind, Address: base.Add(offset), Size: size, Held: size, Total: total}, Fragmentation: fragmentation}
}

// withHole leaves a hole of 1 MiB under a block of 1 MiB, in one region of the given size.
func withHole(pool units.Bytes) []Event {
	return []Event{
		event(ledger.Alloc, 0, mib, mib, 0), event(ledger.Alloc, mib, mib, 2*mib, 0),
		event(ledger.Free, 0, mib, mib, float64(mib)/float64(pool-mib)),
	}
}

func TestRebuild(t *testing.T) {
	region := func(offset, size units.Bytes, event int) Region {
		return Region{Extent: units.Extent{Address: base.Add(offset), Size: size}, Event: event}
	}
	for name, c := range map[string]struct {
		events []Event
		want   Pool
	}{
		"preallocated": {withHole(100 * mib), Pool{Preallocated: true, Regions: []Region{region(0, 100*mib, 0)}}},
		"backed off":   {withHole(82 * mib), Pool{Preallocated: true, Regions: []Region{region(0, 82*mib, 0)}, Refused: true}},
		"growing into the addresses next door": {
			[]Event{event(ledger.Alloc, 0, 2*mib, 2*mib, math.NaN()), event(ledger.Alloc, 2*mib, mib, 3*mib, 0), event(ledger.Free, 0, 2*mib, mib, 0.4)},
			Pool{Regions: []Region{region(0, 2*mib, 0), region(2*mib, 4*mib, 1)}},
		},
		"one free chunk tells nothing": {withHole(100 * mib)[:1], Pool{Preallocated: true}},
	} {
		t.Run(name, func(t *testing.T) {
			pool, ok := Rebuild(c.events, 100*mib)
			require.True(t, ok)
			assert.Equal(t, c.want, pool)
		})
	}
	_, ok := Rebuild(withHole(96*mib), 100*mib)
	assert.False(t, ok, "XLA makes no region of that size")
}

func TestFillsLimit(t *testing.T) {
	// Holes of 10 MiB in all, and an allocation of 20 MiB from the top of a pool.
	events := func(pool float64) []Event {
		return []Event{event(ledger.Free, 0, mib, 30*mib, 10/(pool-30)), event(ledger.Alloc, 0, 20*mib, 50*mib, 10/(pool-50))}
	}
	assert.True(t, FillsLimit(events(100), 100*mib))
	assert.False(t, FillsLimit(events(90), 100*mib))
}
