package snapshot

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// region is an ordinary segment, or the address range reserved for an expandable one, from when it
// is obtained until it is released. An address that comes back later belongs to a new region.
// Region 0 stands for an unknown one.
type region struct {
	base   units.Address
	held   units.Bytes // at the entry that rebuildLayout has reached
	stream model.Stream
	pool   model.Pool
	stack  int32 // of the request that it was obtained for
	// initial says that it was there before the first entry.
	initial, expandable bool
	// small says that it serves small requests; classKnown, that something has shown whether it does.
	small, classKnown bool
	// poolKnown says that the file names the pool: in the final segments, or in the entries.
	poolKnown bool
}

// isOrdinaryLarge reports whether the region is a large segment that is not expandable. Only those
// are collected as garbage, and only there can a block have slack.
func (r *region) isOrdinaryLarge() bool { return !r.small && !r.expandable }

// mayInclude reports whether part may belong to this expandable segment, from what is known of both.
func (r *region) mayInclude(part *region) bool {
	return r.expandable && r.stream == part.stream &&
		(!r.classKnown || !part.classKnown || r.small == part.small) && (!r.poolKnown || !part.poolKnown || r.pool == part.pool)
}

// placedHistory is a history after rebuildLayout, when each entry's Region is an index into regions.
type placedHistory struct {
	dump.History
	settings *dump.Settings
	regions  []region
	// places has the alloc entries that are tied to a place, by index.
	places map[int]model.Place
}

func (h *placedHistory) regionOf(e *dump.Entry) *region { return &h.regions[e.Region] }

// pageOf returns the size of an expandable region's pages.
func (h *placedHistory) pageOf(r *region) units.Bytes {
	if r.small {
		return torchconf.SmallSegment
	}
	return h.settings.LargeSegment.RoundUp(torchconf.SmallSegment)
}

// roundedSize returns the size of the block that a request needs. An oom entry records that size.
func roundedSize(settings *dump.Settings, request *dump.Entry) units.Bytes {
	if request.Action == dump.OOM {
		return request.Size
	}
	return settings.Round(request.Size)
}

func isSmall(rounded units.Bytes) bool { return rounded <= torchconf.LargestSmall }

// layout is what rebuildLayout finds.
type layout struct {
	regions []region
	// start is the memory held before the first entry, and peak the most that was held at once.
	start spanSet
	peak  units.Bytes
	// conflict is the first way in which the history contradicts the final segments, if any.
	conflict string
	// allocations counts the alloc entries, and outside those that lie in no segment.
	allocations, outside int
}

type layoutBuilder struct {
	layout
	history  *dump.History
	settings *dump.Settings
	held     spanSet
	// mapped are the expandable regions that have pages mapped.
	mapped       []int32
	regionOfSlot []int32
	// rangeLength is a lower bound on the address range of an expandable segment, which PyTorch
	// makes 9/8 of the device's memory. Addresses are only taken to share a range if they are closer.
	rangeLength units.Bytes
}

// rebuildLayout finds the starting segments by undoing the history from the final ones. Then it
// goes forward, and gives every initial block and every entry its region.
func rebuildLayout(history *dump.History, settings *dump.Settings, final []dump.Segment, initial []initialBlock) *layout {
	b := &layoutBuilder{history: history, settings: settings, layout: layout{regions: []region{{poolKnown: true}}}}
	b.rewind(final)
	b.groupStartingSpans()
	b.start, b.peak = spanSet{spans: slices.Clone(b.held.spans), total: b.held.total}, b.held.total
	for i := range initial {
		block := &initial[i]
		block.region = b.place(units.Extent{Address: block.Address, Size: block.Size})
		b.regionOfSlot = append(b.regionOfSlot, block.region)
	}
	for i, e := range history.All() {
		b.follow(i, e)
		b.peak = max(b.peak, b.held.total)
	}
	for _, segment := range final {
		if held := b.held.holding(segment.Extent); held != nil {
			b.regions[held.region].pool, b.regions[held.region].poolKnown = segment.Pool, true
		}
	}
	return &b.layout
}

func (b *layoutBuilder) noteConflict(format string, args ...any) {
	if b.conflict == "" {
		b.conflict = fmt.Sprintf(format, args...)
	}
}

func (b *layoutBuilder) addRegion(r region) int32 {
	b.regions = append(b.regions, r)
	return int32(len(b.regions) - 1)
}

// describe returns what a segment's entry tells of its region. The entry's Region must still be its pool.
func (b *layoutBuilder) describe(e *dump.Entry) region {
	expandable := e.Action == dump.SegmentMap || e.Action == dump.SegmentUnmap
	small := e.Size == torchconf.SmallSegment || expandable && e.Size%b.settings.LargeSegment != 0
	return region{
		base: e.Address, stream: b.history.StreamOf(e), stack: e.Stack, expandable: expandable, small: small, classKnown: small || !expandable,
		pool: model.Pool(e.Region), poolKnown: e.HasPool,
	}
}

// rewind leaves in held the memory from before the first entry, each span as a region of its own.
func (b *layoutBuilder) rewind(final []dump.Segment) {
	for _, s := range final {
		index := b.addRegion(region{
			base: s.Address, stream: s.Stream, pool: s.Pool, expandable: s.Expandable, small: s.Small, classKnown: true, poolKnown: true,
		})
		if !b.held.add(span{Extent: s.Extent, region: index}) {
			b.noteConflict("the final segment at %v overlaps another, or is one too many", s.Address)
		}
	}
	peak := b.held.total
	for i := b.history.Len() - 1; i >= 0; i-- {
		switch e := b.history.At(i); e.Action {
		case dump.SegmentAlloc, dump.SegmentMap:
			// It may be missing: PyTorch copies the segments and the history under separate locks.
			b.held.remove(e.Extent())
		case dump.SegmentFree, dump.SegmentUnmap:
			if !b.held.add(span{Extent: e.Extent(), region: b.addRegion(b.describe(e))}) {
				b.noteConflict("entry %d releases memory at %v that is still held afterwards", i, e.Address)
			}
			peak = max(peak, b.held.total)
		}
	}
	const shortestRange = 12 * units.GiB
	b.rangeLength = max(peak+peak/8, shortestRange)
}

// groupStartingSpans makes one region of the spans that belong to one expandable segment, and
// drops the regions that rewind made and that are no part of the start.
func (b *layoutBuilder) groupStartingSpans() {
	parts, spans := b.regions, b.held.spans
	b.regions, b.held = slices.Clone(parts[:1]), spanSet{}
	for i, s := range spans {
		part, last := parts[s.region], &b.regions[len(b.regions)-1]
		if i > 0 && part.expandable && last.mayInclude(&part) && s.Address.Sub(spans[i-1].End()) < b.rangeLength {
			if part.classKnown {
				last.small, last.classKnown = part.small, true
			}
			if part.poolKnown {
				last.pool, last.poolKnown = part.pool, true
			}
		} else {
			part.base, part.initial = s.Address, true
			if index := b.addRegion(part); part.expandable {
				b.mapped = append(b.mapped, index)
			}
		}
		s.region = int32(len(b.regions) - 1)
		b.regions[s.region].held += s.Size
		b.held.add(s)
	}
}

// place returns the region that a block lies in. The block's size shows whether that is a small one.
func (b *layoutBuilder) place(block units.Extent) int32 {
	held := b.held.holding(block)
	if held == nil {
		b.noteConflict("the block at %v lies outside the segments", block.Address)
		return 0
	}
	if r := &b.regions[held.region]; !r.classKnown {
		r.small, r.classKnown = isSmall(b.settings.Round(block.Size)), true
	}
	return held.region
}

// follow applies an entry to the held memory, and sets its Region.
func (b *layoutBuilder) follow(i int, e *dump.Entry) {
	pool, index := model.Pool(e.Region), int32(0)
	switch e.Action {
	case dump.Alloc:
		b.allocations++
		if index = b.place(e.Extent()); index == 0 {
			b.outside++
		}
		*slots.At(&b.regionOfSlot, e.Slot) = index
	case dump.Free, dump.FreeRequested, dump.FreeCompleted:
		index = b.regionOfSlot[e.Slot]
	case dump.SegmentAlloc, dump.SegmentMap:
		index = b.grow(i, e)
	case dump.SegmentFree, dump.SegmentUnmap:
		index = b.shrink(i, e)
	case dump.OOM: // A failed request gets a region without memory, to carry its pool.
		index = b.addRegion(region{stream: b.history.StreamOf(e)})
	}
	if e.Region = index; e.HasPool && index != 0 {
		b.regions[index].pool, b.regions[index].poolKnown = pool, true
	}
}

func (b *layoutBuilder) grow(i int, e *dump.Entry) int32 {
	part, index := b.describe(e), int32(0)
	if part.expandable {
		if request := nextRequest(b.history, i); request != nil {
			part.small, part.classKnown = isSmall(roundedSize(b.settings, request)), true
		}
		index = b.regionForPages(&part)
	}
	if index == 0 {
		if index = b.addRegion(part); part.expandable {
			b.mapped = append(b.mapped, index)
		}
	}
	grown := &b.regions[index]
	grown.base, grown.held = min(grown.base, e.Address), grown.held+e.Size
	if !b.held.add(span{Extent: e.Extent(), region: index}) {
		b.noteConflict("entry %d obtains memory at %v that is already held, or too much", i, e.Address)
	}
	return index
}

// nextRequest returns the request that entry i obtained memory for, or nil.
func nextRequest(history *dump.History, i int) *dump.Entry {
	const lookAhead = 1 << 12 // It bounds the time that a history of nothing but maps can take.
	for end := min(i+lookAhead, history.Len()); i < end; i++ {
		if e := history.At(i); e.IsRequest() {
			return e
		}
	}
	return nil
}

// regionForPages returns the expandable segment that newly mapped pages belong to, or 0 for a new
// one. PyTorch maps pages at the start of a gap: right after mapped ones, or at the segment's base.
// The base of an initial segment may lie below all of it that has been seen so far.
func (b *layoutBuilder) regionForPages(pages *region) int32 {
	if before := b.held.holding(units.Extent{Address: pages.base - 1, Size: 1}); before != nil && b.regions[before.region].mayInclude(pages) {
		return before.region
	}
	best := int32(0)
	for _, index := range b.mapped {
		r := &b.regions[index]
		mayBeBase := r.base == pages.base || r.initial && r.base > pages.base && r.base.Sub(pages.base) < b.rangeLength
		if mayBeBase && r.mayInclude(pages) && (best == 0 || r.base < b.regions[best].base) {
			best = index
		}
	}
	return best
}

func (b *layoutBuilder) shrink(i int, e *dump.Entry) int32 {
	defer b.held.remove(e.Extent())
	held := b.held.holding(e.Extent())
	if held == nil || b.regions[held.region].expandable != (e.Action == dump.SegmentUnmap) ||
		e.Action == dump.SegmentFree && held.Extent != e.Extent() {
		b.noteConflict("entry %d releases memory at %v that is not held", i, e.Address)
		return 0
	}
	if b.regions[held.region].held -= e.Size; b.regions[held.region].held == 0 {
		b.mapped = slices.DeleteFunc(b.mapped, func(index int32) bool { return index == held.region })
	}
	return held.region
}
