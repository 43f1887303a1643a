package sim

import (
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/driver"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// contextLength is how many events a Divergence shows.
const contextLength = 8

// verifier follows a recording's evidence beside a replay: it answers for the driver, and compares
// each placement with the recorded one.
type verifier struct {
	hasSegments bool
	// refuses makes the driver refuse whatever the recorded one did not grant.
	refuses bool
	// bound is the limit or capacity that the run is known to have had, or 0.
	bound units.Bytes
	// held is what the recorded allocator held, and grants what it got for the coming request.
	held    units.Bytes
	grants  []grant
	request trace.Event

	allocations, matching int64
	first                 *Divergence
	recent                [contextLength]trace.Event
	seen                  int
}

// grant is a region or a mapping that the recorded driver gave while heldBefore was held.
type grant struct {
	address    units.Address
	heldBefore units.Bytes
}

func newVerifier(t *trace.Trace, bound units.Bytes) *verifier {
	return &verifier{hasSegments: t.Recorded.Segments, refuses: bound == 0, bound: bound, held: t.Start.PoolBytes}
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

// see is called before each event is replayed.
func (v *verifier) see(r *replay, e *trace.Event) {
	recent := &v.recent[v.seen%contextLength]
	*recent = *e
	v.seen++
	switch e.Op {
	case trace.Free, trace.FreeRequest, trace.FreeComplete:
		// Up to the first divergence, the model's block is the recorded one.
		recent.Address, recent.Size = r.blocks[e.Slot].address, r.blocks[e.Slot].requested
	case trace.EmptyCache:
		recent.Size = 0
	case trace.SegmentAlloc, trace.SegmentMap:
		v.grants = append(v.grants, grant{address: e.Address, heldBefore: v.held})
		v.held += e.Size
	case trace.SegmentFree, trace.SegmentUnmap:
		v.held -= e.Size
	case trace.Alloc, trace.Reserve:
		v.request = *e
	}
}

// wasPressure reports whether the known bound explains the releases from which an empty_cache was
// inferred. The model must then make them by itself.
func (v *verifier) wasPressure(e *trace.Event) bool { return v.bound > 0 && e.Size > v.bound }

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

// compare is called after each request, served or not.
func (v *verifier) compare(r *replay, e *trace.Event) {
	v.grants = v.grants[:0]
	b := &r.blocks[e.Slot]
	served := b.state != vacant
	if e.Op != trace.Alloc {
		return
	}
	matches := served && !e.Failed && b.address == e.Address
	if !matches && (served || !e.Failed) && v.first == nil {
		v.first = v.diverge(r, e, b)
	}
	if matches {
		v.matching++
	}
	if !e.Failed {
		v.allocations++
	}
}

func (v *verifier) diverge(r *replay, e *trace.Event, b *block) *Divergence {
	d := &Divergence{Event: r.event, Allocation: v.allocations, ID: r.currentID(), Size: e.Size, Stream: uint64(e.Stream), Context: v.context()}
	recorded, modelled := "ran out of memory", "ran out of memory"
	if !e.Failed {
		d.RecordedAddress, recorded = new(e.Address), fmt.Sprintf("put it at %v", e.Address)
	}
	if b.state != vacant {
		d.ModelAddress, modelled = new(b.address), fmt.Sprintf("put it at %v", b.address)
	}
	if v.hasSegments {
		recorded += fmt.Sprintf(" and held %v", v.held)
		modelled += fmt.Sprintf(" and held %v", r.driver.Held())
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
