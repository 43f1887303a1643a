package engine

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/steer"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Spill is a rule for blocks that do not fit the SRAM. Package sim describes each.
type Spill string

// The rules. Any other evicts the blocks that were placed first.
const (
	SpillNone    Spill = "none"
	SpillDRAM    Spill = "dram"
	SpillLRU     Spill = "lru"
	SpillLargest Spill = "largest"
)

// tiers follows which blocks lie in the SRAM, which the policy manages, and which in the main
// memory behind it, which is only counted. A block that has left the SRAM never comes back.
type tiers struct {
	rule Spill
	// outside is the requested bytes now in main memory, and spilled all that ever went there.
	outside, spilled units.Bytes
	// pinned is the bytes of the SRAM that no eviction can free.
	pinned units.Bytes
	// victims holds the blocks that may be evicted, first to go first; ranks finds them by slot.
	victims *btree.BTreeG[victim]
	ranks   []victim
	ticks   int64
}

type victim struct {
	// size is 0 unless the largest go first.
	size units.Bytes
	tick int64
	slot trace.Slot
}

func newTiers(rule Spill) *tiers {
	before := func(a, b victim) bool { return a.size > b.size || a.size == b.size && a.tick < b.tick }
	return &tiers{rule: rule, victims: btree.NewBTreeGOptions(before, btree.Options{NoLocks: true})}
}

func (t *tiers) placed(slot trace.Slot, b *Block) {
	rank := slots.At(&t.ranks, slot)
	*rank = victim{}
	if b.spilled {
		t.admit(b.Requested)
		return
	}
	if b.pinned {
		t.pinned += b.Held
	}
	if b.pinned || t.rule == SpillNone || t.rule == SpillDRAM {
		return
	}
	t.ticks++
	*rank = victim{tick: t.ticks, slot: slot}
	if t.rule == SpillLargest {
		rank.size = b.Requested
	}
	t.victims.Set(*rank)
}

func (t *tiers) admit(size units.Bytes) {
	t.outside += size
	addTo(&t.spilled, size, "bytes_spilled")
}

func (t *tiers) touch(slot trace.Slot) {
	if rank := &t.ranks[slot]; t.rule == SpillLRU && rank.tick != 0 {
		t.victims.Delete(*rank)
		t.ticks++
		rank.tick = t.ticks
		t.victims.Set(*rank)
	}
}

func (t *tiers) freed(slot trace.Slot, b *Block) {
	switch {
	case b.spilled:
		t.outside -= b.Requested
	case b.pinned:
		t.pinned -= b.Held
	default:
		t.victims.Delete(t.ranks[slot])
	}
}

// spill serves a request that the policy has refused: by evicting others, or in main memory.
func (e *Engine) spill(request *policies.Request, reserve bool, refusal error) (_ policies.Placement, spilled bool, _ error) {
	t := e.tiers
	if t.rule == SpillNone {
		return policies.Placement{}, false, refusal
	}
	room := min(e.Capacity, cmp.Or(e.Limit, e.Capacity)) - t.pinned
	couldFit := !errors.Is(refusal, steer.ErrNoPlace) && request.Size <= room &&
		(e.Hardware.MaxRegionSize == 0 || request.Size <= e.Hardware.MaxRegionSize)
	for couldFit {
		next, found := t.victims.Min()
		if !found || !(host{e}).Evict(next.slot) {
			break
		}
		if placement, err := e.ask(request, reserve); !errors.Is(err, hw.ErrOutOfMemory) {
			return placement, false, err
		}
	}
	if t.outside+request.Size > e.Hardware.Capacity {
		return policies.Placement{}, false, fmt.Errorf("%w: the SRAM is full, and %v more on top of the %v spilled would pass the main memory's capacity of %v",
			hw.ErrOutOfMemory, request.Size, t.outside, e.Hardware.Capacity)
	}
	return policies.Placement{}, true, nil
}

// evict copies a block out to main memory while the host waits. A reservation has nothing to copy.
func (e *Engine) evict(slot trace.Slot) {
	b := &e.Blocks[slot]
	if b.state != reserved {
		busy := e.evictionDemand(b.Requested)
		e.meterCopy(e.clock.copyStopped(toNanos(busy.length())), busy)
	}
	b.spilled = true
	e.giveBack(slot, b.state)
	b.Held = 0
	e.tiers.admit(b.Requested)
}

func (e *Engine) evictionDemand(size units.Bytes) demand {
	return demand{sram: timeAt(float64(size), e.Hardware.SRAM.Bandwidth), memory: timeAt(float64(size), e.Hardware.AchievedBandwidth)}
}

// spilledShare returns how much of some buffers, by size, lies in main memory. Work that names no
// buffers is taken to touch all live blocks alike.
func (e *Engine) spilledShare(buffers []trace.Slot) float64 {
	outside, all := e.tiers.outside, e.Requested
	if len(buffers) > 0 {
		outside, all = 0, 0
	}
	for _, slot := range buffers {
		if b := &e.Blocks[slot]; b.state != vacant {
			all += b.Requested
			if b.spilled {
				outside += b.Requested
			}
		}
	}
	if all == 0 {
		return 0
	}
	return float64(outside) / float64(all)
}

// The methods below let an offline policy choose what stays in the SRAM. They are no part of policies.Host.

// Spills reports whether a block that gets no place goes to main memory.
func (h host) Spills() bool { return h.tiers != nil && h.tiers.rule != SpillNone }

// Price returns how long work takes if this share of its buffers lies in main memory.
func (h host) Price(work *trace.Work, spilled float64) units.Nanos {
	work = withCounts(work, h.Hardware)
	length := demandOf(h.Hardware, work, spilled).length()
	if work.Duration != 0 && length > 0 {
		length = float64(work.Duration) * length / demandOf(h.Hardware, work, 0).length()
	}
	return toNanos(length)
}

// EvictionTime returns how long it takes to copy a block out, and whether the rule allows that.
func (h host) EvictionTime(size units.Bytes) (units.Nanos, bool) {
	return toNanos(h.evictionDemand(size).length()), h.tiers.rule != SpillDRAM
}

// Evict moves a live block to main memory, which calls the policy's Free. It reports whether there was room.
func (h host) Evict(slot trace.Slot) bool {
	if h.tiers.outside+h.Blocks[slot].Requested > h.Hardware.Capacity {
		return false
	}
	h.tiers.victims.Delete(h.tiers.ranks[slot])
	h.evict(slot)
	return true
}
