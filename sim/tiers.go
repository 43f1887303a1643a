package sim

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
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

func (t *tiers) placed(slot trace.Slot, b *block) {
	rank := slots.At(&t.ranks, slot)
	*rank = victim{}
	if b.spilled {
		t.admit(b.requested)
		return
	}
	if b.pinned {
		t.pinned += b.held
	}
	if b.pinned || t.rule == SpillNone || t.rule == SpillDRAM {
		return
	}
	t.ticks++
	*rank = victim{tick: t.ticks, slot: slot}
	if t.rule == SpillLargest {
		rank.size = b.requested
	}
	t.victims.Set(*rank)
}

func (t *tiers) admit(size units.Bytes) {
	t.outside += size
	t.spilled += size
}

func (t *tiers) touch(slot trace.Slot) {
	if rank := &t.ranks[slot]; t.rule == SpillLRU && rank.tick != 0 {
		t.victims.Delete(*rank)
		t.ticks++
		rank.tick = t.ticks
		t.victims.Set(*rank)
	}
}

func (t *tiers) freed(slot trace.Slot, b *block) {
	switch {
	case b.spilled:
		t.outside -= b.requested
	case b.pinned:
		t.pinned -= b.held
	default:
		t.victims.Delete(t.ranks[slot])
	}
}

// spill serves a request that the policy has refused: by evicting others, or in main memory.
func (r *replay) spill(request *policies.Request, reserve bool, refusal error) (_ policies.Placement, spilled bool, _ error) {
	t := r.tiers
	if t.rule == SpillNone {
		return policies.Placement{}, false, refusal
	}
	room := min(r.Capacity, cmp.Or(r.Limit, r.Capacity)) - t.pinned
	couldFit := !errors.Is(refusal, policies.ErrNoPlace) && request.Size <= room &&
		(r.hardware.MaxRegionSize == 0 || request.Size <= r.hardware.MaxRegionSize)
	for couldFit {
		next, found := t.victims.Min()
		if !found || t.outside+r.blocks[next.slot].requested > r.hardware.Capacity {
			break
		}
		t.victims.Delete(next)
		r.evict(next.slot)
		if placement, err := r.ask(request, reserve); !errors.Is(err, hw.ErrOutOfMemory) {
			return placement, false, err
		}
	}
	if t.outside+request.Size > r.hardware.Capacity {
		return policies.Placement{}, false, fmt.Errorf("%w: the SRAM is full, and %v more on top of the %v spilled would pass the main memory's capacity of %v",
			hw.ErrOutOfMemory, request.Size, t.outside, r.hardware.Capacity)
	}
	return policies.Placement{}, true, nil
}

// evict copies a block out to main memory while the host waits. A reservation has nothing to copy.
func (r *replay) evict(slot trace.Slot) {
	b := &r.blocks[slot]
	if b.state != reserved {
		size := float64(b.requested)
		busy := demand{sram: timeAt(size, r.hardware.SRAM.Bandwidth), memory: timeAt(size, r.hardware.AchievedBandwidth)}
		r.meterCopy(r.clock.copyStopped(toNanos(busy.length())), busy)
	}
	b.spilled = true
	r.giveBack(slot, b.state)
	b.held = 0
	r.tiers.admit(b.requested)
}

// spilledShare returns how much of some buffers, by size, lies in main memory. Work that names no
// buffers is taken to touch all live blocks alike.
func (r *replay) spilledShare(buffers []trace.Slot) float64 {
	outside, all := r.tiers.outside, r.requested
	if len(buffers) > 0 {
		outside, all = 0, 0
	}
	for _, slot := range buffers {
		if b := &r.blocks[slot]; b.state != vacant {
			all += b.requested
			if b.spilled {
				outside += b.requested
			}
		}
	}
	if all == 0 {
		return 0
	}
	return float64(outside) / float64(all)
}
