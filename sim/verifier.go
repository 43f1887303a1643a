package sim

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/sim/internal/driver"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/internal/replay"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// contextLength is how many events a Divergence shows.
const contextLength = 8

// verifier feeds an engine as a player does, and follows the recording's evidence meanwhile: it
// answers for the driver, and compares each placement with the recorded one.
type verifier struct {
	player      *replay.Player
	hasSegments bool
	// refuses makes the driver refuse whatever the recorded one did not grant.
	refuses bool
	// bound is the limit or capacity that the run is known to have had, or 0.
	bound units.Bytes
	// held is what the recorded allocator held, and grants what it got for the coming request.
	held    units.Bytes
	grants  []grant
	request trace.Event

	allocations, matching, holes int64
	first                        *Divergence
	recent                       [contextLength]trace.Event
	tiling                       tiling
	seen                         int
}

// tiling follows the holes and restored blocks that cover one segment in a row. The recorded allocator
// counts its holes as allocated until the row ends, which can set its peak.
type tiling struct {
	covered          units.Extent
	holes, peakInUse units.Bytes
}

func (v *verifier) tile(extent units.Extent, hole units.Bytes) {
	t := &v.tiling
	if t.covered.Size += extent.Size; t.covered.End() != extent.End() || !v.player.Driver.Holds(t.covered) {
		t.covered, t.holes = extent, 0
	}
	t.holes += hole
	t.peakInUse = max(t.peakInUse, v.player.InUse+t.holes)
}

// grant is a region or a mapping that the recorded driver gave while heldBefore was held.
type grant struct {
	address    units.Address
	heldBefore units.Bytes
}

// roomFor returns a capacity that holds whatever the recording held: the default device must not
// refuse what a larger one gave.
func roomFor(t *trace.Trace) units.Bytes {
	need := max(t.Recorded.PeakPoolBytes, t.Recorded.Limit, t.Summary.PeakRequested)
	if need <= hw.Default().Capacity {
		return hw.Default().Capacity
	}
	return min(2*need, units.MaxBytes)
}

// Feed implements replay.Feeder.
func (v *verifier) Feed(events []trace.Event) {
	for i := 0; i < len(events) && !v.player.Stopped; i++ {
		e := &events[i]
		v.see(e)
		switch {
		case e.Op == trace.Alloc || e.Op == trace.Reserve:
			v.request = *e
			v.player.Reach(e)
			served := v.player.Ask(e) == nil
			v.grants = v.grants[:0]
			if e.Op == trace.Alloc {
				v.compare(e, served)
			}
			if served {
				v.player.Accept(e)
			}
			v.player.Next()
		case e.Op == trace.Hole:
			v.compareHole(e)
			v.player.Feed(events[i : i+1])
		case e.Op == trace.EmptyCache && v.bound > 0 && e.Size > v.bound:
			// This empty_cache was inferred from releases that the known bound explains, so the model
			// must make them by itself.
			v.player.Reach(e)
			v.player.Next()
		default:
			v.player.Feed(events[i : i+1])
		}
	}
}

// see keeps an event as context, and follows what the recorded driver did.
func (v *verifier) see(e *trace.Event) {
	recent := &v.recent[v.seen%contextLength]
	*recent = *e
	v.seen++
	switch e.Op {
	case trace.Free, trace.FreeRequest, trace.FreeComplete:
		// Up to the first divergence, the model's block is the recorded one.
		recent.Address, recent.Size = v.player.Blocks[e.Slot].Address, v.player.Blocks[e.Slot].Requested
	case trace.EmptyCache:
		recent.Size = 0
	case trace.SegmentAlloc, trace.SegmentMap:
		v.grants = append(v.grants, grant{address: e.Address, heldBefore: v.held})
		v.held += e.Size
	case trace.SegmentFree, trace.SegmentUnmap:
		v.held -= e.Size
	}
}

// Answer implements driver.Script.
func (v *verifier) Answer(call driver.Call, _, held units.Bytes) (units.Address, bool) {
	refuses := v.refuses && call != driver.CallReserve
	if !v.hasSegments {
		// A new region begins with the block that it was made for.
		return v.request.Address, !refuses || !v.request.Failed
	}
	if len(v.grants) == 0 {
		return 0, !refuses || !v.request.Failed
	}
	next := v.grants[0]
	if refuses && held > next.heldBefore && v.first == nil {
		return 0, false // the recorded allocator had to release memory first
	}
	if call != driver.CallReserve { // a range begins where its first pages are mapped
		v.grants = v.grants[1:]
	}
	return next.address, true
}

// compare tests the model's answer to an allocation against the recorded one.
func (v *verifier) compare(e *trace.Event, served bool) {
	b := &v.player.Blocks[e.Slot]
	matches := served && !e.Failed && b.Address == e.Address
	if !matches && (served || !e.Failed) && v.first == nil {
		v.first = v.diverge(e, b)
	}
	if matches {
		v.matching++
	}
	if matches && e.Place == model.Restored {
		v.tile(units.Extent{Address: b.Address, Size: b.Held}, 0)
	}
	if !e.Failed {
		v.allocations++
	}
}

// compareHole tests an allocation that the recorded allocator made up: the model must hold that memory, and have it free.
func (v *verifier) compareHole(e *trace.Event) {
	hole := units.Extent{Address: e.Address, Size: e.Size}
	overlaps := func(b engine.Block) bool {
		return b.Live() && b.Address < hole.End() && hole.Address < b.Address.Add(b.Held)
	}
	if v.player.Driver.Holds(hole) && !slices.ContainsFunc(v.player.Blocks, overlaps) {
		v.matching++
	} else if v.first == nil {
		v.first = &Divergence{
			Event: v.player.Event, Allocation: v.allocations, Size: e.Size, Stream: uint64(e.Stream), RecordedAddress: new(e.Address),
			Reason: fmt.Sprintf("the recorded allocator had %v free, and the model has not", hole), Context: v.context(),
		}
	}
	v.allocations++
	v.holes++
	v.tile(hole, hole.Size)
}

func (v *verifier) diverge(e *trace.Event, b *engine.Block) *Divergence {
	d := &Divergence{Event: v.player.Event, Allocation: v.allocations, ID: v.player.LastID(), Size: e.Size, Stream: uint64(e.Stream), Context: v.context()}
	recorded, modelled := "ran out of memory", "ran out of memory"
	if !e.Failed {
		d.RecordedAddress, recorded = new(e.Address), fmt.Sprintf("put it at %v", e.Address)
	}
	if b.Live() {
		d.ModelAddress, modelled = new(b.Address), fmt.Sprintf("put it at %v", b.Address)
	}
	if v.hasSegments {
		recorded += fmt.Sprintf(" and held %v", v.held)
		modelled += fmt.Sprintf(" and held %v", v.player.Driver.Held())
	}
	d.Reason = fmt.Sprintf("asked for %v, the recorded allocator %s; the model %s", e.Size, recorded, modelled)
	return d
}

func (v *verifier) context() []string {
	lines := []string{}
	for i := max(v.seen-contextLength, 0); i < v.seen; i++ {
		e := &v.recent[i%contextLength]
		line := fmt.Sprintf("event %d: %v", i, e.Op)
		if e.Size > 0 {
			line += fmt.Sprintf(" %d B", int64(e.Size))
		}
		if e.Address != 0 {
			line += fmt.Sprintf(" at %v", e.Address)
		}
		if e.Stream != 0 {
			line += fmt.Sprintf(" on stream %d", e.Stream)
		}
		if e.Pool != 0 {
			line += fmt.Sprintf(" in private pool %d", e.Pool)
		}
		if e.Failed {
			line += ", which ran out of memory"
		}
		lines = append(lines, line)
	}
	return lines
}
