package xplane

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/units"
)

const (
	mib  = units.MiB
	base = units.Address(1 << 40)
)

func event(kind ledger.Kind, offset, size, total units.Bytes, fragmentation float64) memoryEvent {
	return memoryEvent{Entry: ledger.Entry{Kind: kind, Address: base.Add(offset), Size: size, Held: size, Total: total}, Fragmentation: fragmentation}
}

// withHole leaves a hole of 1 MiB under a block of 1 MiB, in one region of the given size.
func withHole(pool units.Bytes) []memoryEvent {
	return []memoryEvent{
		event(ledger.Alloc, 0, mib, mib, 0), event(ledger.Alloc, mib, mib, 2*mib, 0),
		event(ledger.Free, 0, mib, mib, float64(mib)/float64(pool-mib)),
	}
}

func TestRebuild(t *testing.T) {
	region := func(offset, size units.Bytes, event int) poolRegion {
		return poolRegion{Extent: units.Extent{Address: base.Add(offset), Size: size}, Event: event}
	}
	for name, c := range map[string]struct {
		events []memoryEvent
		want   rebuiltPool
	}{
		"preallocated": {withHole(100 * mib), rebuiltPool{Preallocated: true, Regions: []poolRegion{region(0, 100*mib, 0)}}},
		"backed off":   {withHole(82 * mib), rebuiltPool{Preallocated: true, Regions: []poolRegion{region(0, 82*mib, 0)}, Refused: true}},
		"growing into the addresses next door": {
			[]memoryEvent{event(ledger.Alloc, 0, 2*mib, 2*mib, math.NaN()), event(ledger.Alloc, 2*mib, mib, 3*mib, 0), event(ledger.Free, 0, 2*mib, mib, 0.4)},
			rebuiltPool{Regions: []poolRegion{region(0, 2*mib, 0), region(2*mib, 4*mib, 1)}},
		},
		"one free chunk tells nothing": {withHole(100 * mib)[:1], rebuiltPool{Preallocated: true}},
	} {
		t.Run(name, func(t *testing.T) {
			pool, ok := rebuildPool(c.events, 100*mib)
			require.True(t, ok)
			assert.Equal(t, c.want, pool)
		})
	}
	_, ok := rebuildPool(withHole(96*mib), 100*mib)
	assert.False(t, ok, "XLA makes no region of that size")
}

func TestFillsLimit(t *testing.T) {
	// Holes of 10 MiB in all, and an allocation of 20 MiB from the top of a pool.
	events := func(pool float64) []memoryEvent {
		return []memoryEvent{event(ledger.Free, 0, mib, 30*mib, 10/(pool-30)), event(ledger.Alloc, 0, 20*mib, 50*mib, 10/(pool-50))}
	}
	assert.True(t, fillsLimit(events(100), 100*mib))
	assert.False(t, fillsLimit(events(90), 100*mib))
}
