package policies_test

import (
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestBuddyByHand(t *testing.T) {
	record := simtest.Run(t, "buddy:preallocate=true", "alloc a 100", tinyDevice(1024))
	assert.Equal(t, map[string]float64{
		"splits": 2, "merges": 0, "frees": 0, "live_blocks": 1, "peak_live_blocks": 1,
		"free_blocks_of_256": 1, "free_blocks_of_512": 1, "mean_internal_fragmentation": 156.0 / 256,
	}, ownStats(t, record))
	assert.InDelta(t, 156.0/256, *record.Run.InternalFragmentation, 1e-12)

	stats := ownStats(t, simtest.Run(t, "buddy:preallocate=true", "alloc a 100; free a", tinyDevice(1024)))
	assert.Equal(t, [3]float64{2, 1, 0}, [3]float64{stats["merges"], stats["free_blocks_of_1024"], stats["free_blocks_of_256"]})
}

func TestBuddyPlacement(t *testing.T) {
	type at = map[string]units.Bytes
	const tail, pair = "alloc a 768; alloc b 256", "alloc a 256; alloc b 256; alloc c 512; free a; free b; alloc d 512"
	for _, c := range []struct {
		spec, text string
		want       at
	}{
		{"buddy", "alloc a 256; alloc b 1KiB; alloc c 512; alloc d 1", at{"a": 0, "b": 1024, "c": 512, "d": 256}},
		{"buddy", tail, at{"a": 0, "b": 768}},
		{"buddy:enable_split_optimization=false", tail, at{"a": 0, "b": 1024}},
		{"buddy:min_block_size=4KiB", tail, at{"a": 0, "b": 4096}},
		{"buddy", pair, at{"a": 0, "b": 256, "c": 512, "d": 0}},
		{"buddy:enable_coalescing=false", pair, at{"a": 0, "b": 256, "c": 512, "d": 1024}},
		{"buddy", "alloc a 256; alloc b 256 align=2048; alloc c 256", at{"a": 0, "b": 2048, "c": 256}},
	} {
		assert.Equal(t, c.want, simtest.Offsets(simtest.Run(t, c.spec, c.text, sim.Config{})), "%s: %s", c.spec, c.text)
	}
}

func TestBuddyOutcomes(t *testing.T) {
	const (
		emptied   = "alloc a 512; alloc b 512; free a; free b; alloc c 1KiB"
		scattered = "alloc a 256; alloc b 256; alloc c 256; alloc d 256; free b; free c; alloc e 512"
	)
	for _, c := range []struct {
		spec, text string
		capacity   units.Bytes
		want       result.Status
	}{
		{"buddy:enable_split_optimization=false", "alloc a 1KiB; alloc b 512; alloc c 256", 1792, result.StatusOK},
		{"buddy", "alloc a 139GiB", 139 * units.GiB, result.StatusOK},
		{"buddy:max_allocation_size=1000", "alloc a 1000", 2048, result.StatusOK},
		{"buddy:max_allocation_size=1000", "alloc a 1001", 2048, result.StatusRejected},
		{"buddy:enable_coalescing=false", emptied, 1024, result.StatusOOM},
		{"buddy:enable_coalescing=false,auto_defrag=true,defrag_threshold=1", emptied, 1024, result.StatusOK},
		{"buddy", scattered, 1024, result.StatusOOM},
		{"buddy:auto_defrag=true", scattered, 1024, result.StatusOK},
	} {
		assert.Equal(t, c.want, simtest.Run(t, c.spec, c.text, tinyDevice(c.capacity)).Run.Status, "%s: %s", c.spec, c.text)
	}
}

func TestBuddyThreshold(t *testing.T) {
	// Fragmentation is 1/2 after the second free, and 2/3 after the third.
	const text = "alloc a 256; alloc b 256; alloc c 256; alloc d 256; alloc e 256; alloc f 256; free a; free c; free e"
	for spec, moves := range map[string]int64{
		"buddy": 0, "buddy:defrag_threshold=0.1": 0, "buddy:auto_defrag=true": 3, "buddy:defrag=compact": 0,
		"buddy:auto_defrag=true,defrag_threshold=0.7": 0, "buddy:auto_defrag=true,defrag_threshold=0.4": 4,
		"buddy:defrag=compact,defrag_threshold=0.5": 3,
	} {
		assert.Equal(t, moves, simtest.Run(t, spec, text, tinyDevice(units.MiB)).Run.Moves, spec)
	}
	assert.EqualValues(t, 2, ownStats(t, simtest.Run(t, "buddy:defrag_threshold=0.1", text, tinyDevice(units.MiB)))["frees_above_threshold"])
	assert.Len(t, simtest.Spec(t, "buddy:defrag_threshold=0.1").Notes(), 1)
}

func TestADryRunStaysOneWhenItsSpecIsReadBack(t *testing.T) {
	spec := simtest.Spec(t, "buddy:defrag=compact,auto_defrag=false,defrag_threshold=0.3")
	assert.JSONEq(t, spec.OptionsJSON(), simtest.Spec(t, spec.String()).OptionsJSON())
}

func TestBuddyTrackingAndAccessAnalysis(t *testing.T) {
	const text = "alloc a 256; wait 1ms; compute k uses=a; wait 2ms; free a"
	config := tinyDevice(units.MiB)
	config.Hardware.Costs = hw.Costs{}
	assert.Empty(t, ownStats(t, simtest.Run(t, "buddy:enable_tracking=false", text, config)))
	assert.Equal(t, map[string]float64{"accesses": 2, "mean_lifetime_ns": 3e6, "mean_idle_ns": 2e6},
		ownStats(t, simtest.Run(t, "buddy:enable_tracking=false,enable_access_analysis=true", text, config)))
}

func TestAccessAnalysisMovesIdleBlocksFirst(t *testing.T) {
	// One hole, which either the idle block or the busy one above it can take.
	const text = "alloc gone 512; alloc idle 512; alloc busy 256; compute k uses=busy; free gone; wait 1s"
	const spec = "buddy:defrag=incremental,defrag_period=900ms,enable_access_analysis="
	assert.EqualValues(t, 256, simtest.Run(t, spec+"false", text+"; sync", tinyDevice(units.MiB)).Run.BytesMoved)
	assert.EqualValues(t, 512, simtest.Run(t, spec+"true", text+"; sync", tinyDevice(units.MiB)).Run.BytesMoved)
}

// textbookBuddy keeps every free block by itself.
type textbookBuddy struct {
	free           map[units.Bytes]units.Bytes // size by offset
	splits, merges float64
}

func (b *textbookBuddy) alloc(size units.Bytes) (offset units.Bytes, ok bool) {
	for at, has := range b.free {
		if has >= size && (!ok || at < offset) {
			offset, ok = at, true
		}
	}
	if ok {
		for half := b.free[offset] / 2; half >= size; half /= 2 {
			b.free[offset+half] = half
			b.splits++
		}
		delete(b.free, offset)
	}
	return offset, ok
}

func (b *textbookBuddy) release(offset, size units.Bytes, coalesce bool) {
	for ; coalesce && b.free[offset^size] == size; size *= 2 {
		delete(b.free, offset^size)
		offset &^= size
		b.merges++
	}
	b.free[offset] = size
}

func TestBuddyAgreesWithTheTextbook(t *testing.T) {
	const capacity = 352 * units.KiB
	for spec, coalesce := range map[string]bool{"enable_coalescing=true": true, "enable_coalescing=false": false} {
		policy := startAlone(t, "buddy:enable_split_optimization=false,"+spec, tinyDevice(0).Hardware, capacity)
		twin := textbookBuddy{free: map[units.Bytes]units.Bytes{0: 256 << 10, 256 << 10: 64 << 10, 320 << 10: 32 << 10}}
		random, live, failures := rand.New(rand.NewPCG(1, 2)), map[trace.Slot][2]units.Bytes{}, 0
		var base units.Address
		for step := range 20000 {
			slot := trace.Slot(random.IntN(150))
			if block, ok := live[slot]; ok {
				policy.Free(policies.Block{Slot: slot})
				twin.release(block[0], block[1], coalesce)
				delete(live, slot)
				continue
			}
			size := 1 + units.Bytes(random.IntN(256<<random.IntN(8)))
			rounded := max(256, units.Bytes(1)<<bits.Len64(uint64(size-1)))
			placement, err := policy.Alloc(policies.Request{Size: size, Alignment: 256, Slot: slot})
			offset, ok := twin.alloc(rounded)
			if require.Equal(t, ok, err == nil, "%s, step %d", spec, step); !ok {
				failures++
				continue
			}
			if step == 0 {
				base = placement.Address
			}
			require.Equal(t, policies.Placement{Address: base.Add(offset), Size: rounded}, placement, "%s, step %d", spec, step)
			live[slot] = [2]units.Bytes{offset, rounded}
		}
		stats := policy.(policies.Reporter).Stats().Other
		assert.Equal(t, [2]float64{twin.splits, twin.merges}, [2]float64{stats["splits"], stats["merges"]}, spec)
		assert.Positive(t, failures)
	}
}
