package policies

import (
	"fmt"
	"math/bits"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// buddyTracker keeps the statistics of enable_tracking.
type buddyTracker struct {
	// end is where the last top-level block ends.
	end                units.Bytes
	splits, merges     int
	allocations, frees int
	peakLive           int
	// waste sums each allocation's unused share of its block.
	waste float64
}

func (t *buddyTracker) allocated(requested units.Bytes, block, hole freelist.Interval) {
	t.splits += t.cuts(block, hole)
	t.allocations++
	t.peakLive = max(t.peakLive, t.allocations-t.frees)
	if requested != block.Size {
		t.waste += float64(block.Size-requested) / float64(block.Size)
	}
}

func (t *buddyTracker) freed(block, hole freelist.Interval) {
	t.merges += t.cuts(block, hole)
	t.frees++
}

// cuts returns the splits that part a block from the hole around it, which are also the merges
// that join it again: one for each buddy block of the hole, or half of one and so on, that has an
// end of the block inside it.
func (t *buddyTracker) cuts(block, hole freelist.Interval) int {
	below, above := uint64(hole.Offset)-1, uint64(min(hole.End(), t.end))
	start, end := uint64(block.Offset), uint64(block.End())
	// Two offsets share their buddy blocks of 1<<n bytes from the highest bit in which they differ on.
	atStart := bits.Len64(min(start^below, start^end)) - 1 - bits.TrailingZeros64(start)
	atEnd := bits.Len64(min(end^below, end^above)) - 1 - bits.TrailingZeros64(end)
	return max(atStart, 0) + max(atEnd, 0)
}

func (t *buddyTracker) report(stats Stats, list *freelist.List, mapped units.Bytes) {
	stats.Other["splits"] = float64(t.splits)
	stats.Other["merges"] = float64(t.merges)
	stats.Other["frees"] = float64(t.frees)
	stats.Other["live_blocks"] = float64(t.allocations - t.frees)
	stats.Other["peak_live_blocks"] = float64(t.peakLive)
	setMean(stats, "mean_internal_fragmentation", t.waste, t.allocations)

	var free [64]int // by order
	count := func(hole freelist.Interval) {
		rising, falling := hole.BuddyBlocks()
		for order := range free {
			free[order] += int(rising>>order&1 + falling>>order&1)
		}
	}
	for hole := range list.Holes() {
		count(hole)
	}
	count(freelist.Interval{Offset: list.Top(), Size: max(min(mapped, t.end)-list.Top(), 0)})
	for order, blocks := range free {
		if blocks > 0 {
			stats.Other[fmt.Sprintf("free_blocks_of_%d", uint64(1)<<order)] = float64(blocks)
		}
	}
}

// setMean leaves out a mean of nothing.
func setMean(stats Stats, key string, sum float64, count int) {
	if count > 0 {
		stats.Other[key] = sum / float64(count)
	}
}

// watchedBuddy is a buddy with enable_access_analysis. Allocating a block counts as an access.
type watchedBuddy struct {
	*buddy
	host     Host
	lives    []blockLife // by slot
	accesses int
	// lifetime and idle are sums over the ended lives; idle is the time from last access to free.
	lifetime, idle float64
	ended          int
}

type blockLife struct{ born, lastUse units.Nanos }

func (w *watchedBuddy) Alloc(r Request) (Placement, error) {
	placement, err := w.buddy.Alloc(r)
	if err == nil {
		slots.At(&w.lives, r.Slot).born = w.host.Now()
		w.Touch(r.Slot)
	}
	return placement, err
}

func (w *watchedBuddy) Touch(slot trace.Slot) {
	w.accesses++
	w.lives[slot].lastUse = w.host.Now()
	if w.Mover != nil {
		w.Mover.Touch(slot)
	}
}

func (w *watchedBuddy) Free(b Block) {
	life, now := w.lives[b.Slot], w.host.Now()
	w.lifetime += float64(now - life.born)
	w.idle += float64(now - life.lastUse)
	w.ended++
	w.buddy.Free(b)
}

func (w *watchedBuddy) Stats() Stats {
	stats := w.buddy.Stats()
	stats.Other["accesses"] = float64(w.accesses)
	setMean(stats, "mean_lifetime_ns", w.lifetime, w.ended)
	setMean(stats, "mean_idle_ns", w.idle, w.ended)
	return stats
}
