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

func newVerifier(t *trace.Trace, refuses bool) *verifier {
	return &verifier{hasSegments: t.Recorded.Segments, refuses: refuses, held: t.Start.PoolBytes}
}

// roomFor returns a capacity that holds whatever the recording held, or 0 if the default does.
func roomFor(t *trace.Trace) units.Bytes {
	need := max(t.Recorded.PeakPoolBytes, t.Recorded.Limit, t.Summary.PeakRequested)
	if need <= hw.Default().Capacity {
		return 0
	}
	return min(2*need, units.MaxBytes)
}

// see is called before each event is replayed.
func (v *verifier) see(e *trace.Event) {
	v.recent[v.seen%contextLength] = *e
	v.seen++
	switch e.Op {
	case trace.SegmentAlloc, trace.SegmentMap:
		v.grants = append(v.grants, grant{address: e.Address, heldBefore: v.held})
		v.held += e.Size
	case trace.SegmentFree, trace.SegmentUnmap:
		v.held -= e.Size
	case trace.Alloc, trace.Reserve:
		v.request = *e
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
		lines = append(lines, line)
	}
	return lines
}
