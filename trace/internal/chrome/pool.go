package chrome

import (
	"cmp"
	"fmt"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/allocator"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// pool works out what PyTorch's allocator asked of its driver. A Chrome trace shows that only
// as steps in "Total Reserved", and as the calls of cudaMalloc and cudaFree between memory events.
type pool struct {
	memory []memoryEvent
	// usable is about what the device can give to one process, or 0 if its size is unknown.
	usable units.Bytes
	peak   units.Bytes
	// failure is the last request that failed, or nil.
	failure *memoryEvent
	// expandable says that the steps are those of expandable_segments.
	expandable bool
	// initial is what was reserved before the first event.
	initial units.Bytes
	steps   []poolStep
}

// poolStep is what happened to the pool between a memory event and the one before.
type poolStep struct {
	event           int
	released, added units.Bytes
	calls           driverCalls
	// refused is a size that the pool tried to reach and could not, or 0.
	refused units.Bytes
}

// emptied reports whether memory was released by empty_cache, rather than to make room for a request.
func (s *poolStep) emptied() bool {
	return s.released > 0 && (s.refused == 0 || s.calls[freeOutside] > 0)
}

// driverCalls counts calls by their kind.
type driverCalls [freeOutside + 1]int

// contextBytes is a generous guess at what CUDA keeps for itself on a device.
const contextBytes = units.GiB

// segmentSize is the size of the segment that PyTorch's defaults take for a block.
func segmentSize(block units.Bytes) units.Bytes {
	defaults := torchconf.DefaultSizes()
	return defaults.Segment(block)
}

func newPool(memory []memoryEvent, calls []runtimeCall, totals bool, deviceBytes units.Bytes) *pool {
	p := &pool{memory: memory, usable: max(0, min(deviceBytes, units.MaxBytes)-contextBytes)}
	for i := range memory {
		if totals {
			p.peak = max(p.peak, memory[i].Reserved)
		}
		if memory[i].Kind == ledger.Failure {
			p.failure = &memory[i]
		}
	}
	if !totals {
		return p
	}
	p.expandable, p.initial = p.looksExpandable(), memory[0].Reserved
	if first := &memory[0]; first.Kind == ledger.Alloc && first.Total == first.Held && first.Reserved == p.firstGrowth(first.Held) {
		p.initial = 0
	}
	reserved := p.initial
	for i := range memory {
		var between driverCalls
		for ; len(calls) > 0 && calls[0].End <= memory[i].Time; calls = calls[1:] {
			if i > 0 {
				between[calls[0].Kind]++
			}
		}
		step := p.stepAt(i, memory[i].Reserved-reserved, between)
		if step.released > 0 || step.added > 0 || step.refused > 0 {
			p.steps = append(p.steps, step)
		}
		reserved = memory[i].Reserved
	}
	return p
}

// firstGrowth is what an empty pool reserves for a block.
func (p *pool) firstGrowth(block units.Bytes) units.Bytes {
	if p.expandable && block > torchconf.LargestSmall {
		return block.RoundUp(torchconf.DefaultLargeSegment)
	}
	return segmentSize(block)
}

// looksExpandable counts the steps that only one of the two kinds of segment explains.
func (p *pool) looksExpandable() bool {
	votes := 0
	var reserved units.Bytes
	for i := range p.memory {
		m := &p.memory[i]
		if step := m.Reserved - reserved; m.Kind == ledger.Alloc && step > 0 && (i > 0 || m.Total == m.Held) {
			ordinary := step == segmentSize(m.Held)
			paged := step%torchconf.DefaultLargeSegment == 0 && step < m.Held+torchconf.DefaultLargeSegment
			if paged && !ordinary {
				votes++
			} else if ordinary && !paged && m.Held > torchconf.LargestSmall {
				votes--
			}
		}
		reserved = m.Reserved
	}
	return votes > 0
}

// stepAt splits a net change into a release and a growth, which may hide each other.
func (p *pool) stepAt(i int, change units.Bytes, calls driverCalls) poolStep {
	m := &p.memory[i]
	step := poolStep{event: i, added: max(0, change), calls: calls}
	// Libraries call cudaMalloc and cudaFree as they start, mostly inside operators, and change nothing
	// here. Where the total does not move, a new segment must at least have put the block on a page.
	onPage := m.Address.RoundUp(torchconf.SmallSegment) == m.Address
	regrew := calls[mallocCall] > 0 && (change < 0 || calls[freeOutside] > 0 && onPage)
	if m.Kind == ledger.Alloc && !p.expandable && (change > 0 || regrew) {
		step.added = max(change, min(segmentSize(m.Held), m.Reserved))
	}
	step.released = step.added - change
	wanted := m.Reserved - change + segmentSize(m.Held)
	outOfReach := p.usable > 0 && wanted > p.usable || p.failure != nil && wanted > p.peak
	underPressure := calls[freeOutside] == 0 && (calls[freeInOperator] > 0 || outOfReach)
	if m.Kind == ledger.Failure {
		step.refused = m.Reserved + segmentSize(m.Held)
	} else if m.Kind == ledger.Alloc && step.released > 0 && underPressure {
		step.refused = wanted
	}
	return step
}

// addSteps adds what came before memory event i. Call it for each in turn.
func (p *pool) addSteps(out *input.Batcher, i int) {
	if len(p.steps) == 0 || p.steps[0].event != i {
		return
	}
	step, m := p.steps[0], &p.memory[i]
	p.steps = p.steps[1:]
	// The segments' own sizes are unknown. What they cost goes mainly by their number and sum.
	parts := units.Bytes(max(1, step.calls[freeInOperator]+step.calls[freeOutside]))
	for left := step.released; left > 0; parts-- {
		size := min(left, max(1, left/parts).RoundUp(torchconf.SmallSegment))
		out.Add(p.segmentEvent(model.SegmentFree, model.SegmentUnmap, m.Time, size))
		left -= size
	}
	if step.emptied() {
		out.Add(model.Event{Op: model.EmptyCache, Time: m.Time})
	}
	if step.added > 0 {
		e := p.segmentEvent(model.SegmentAlloc, model.SegmentMap, m.Time, step.added)
		if m.Kind == ledger.Alloc && !p.expandable {
			e.Address = m.Address
		}
		out.Add(e)
	}
}

func (p *pool) segmentEvent(ordinary, expandable model.Op, time units.Nanos, size units.Bytes) model.Event {
	switch {
	case !p.expandable:
		return model.Event{Op: ordinary, Time: time, Size: size}
	case size < torchconf.DefaultLargeSegment:
		return model.Event{Op: expandable, Time: time, Size: size, Alignment: uint32(torchconf.SmallSegment)}
	}
	return model.Event{Op: expandable, Time: time, Size: size, Alignment: uint32(torchconf.DefaultLargeSegment)}
}

// describe returns what the steps show of the recorded allocator, and what had to be assumed.
func (p *pool) describe() (recorded model.Recorded, warnings []string) {
	if p.memory[0].CUDA {
		likelier := allocator.Torch{Sizes: torchconf.DefaultSizes(), Expandable: p.expandable}
		other := allocator.Torch{Sizes: likelier.Sizes, Expandable: !p.expandable}
		recorded.Policies = allocator.Specs(likelier, other)
		if p.expandable {
			warnings = append(warnings, "The pool grows in pages of 20 MiB, so expandable_segments is taken to have been on.")
		}
	}
	if recorded.PeakPoolBytes = p.peak; p.failure != nil {
		recorded.OOM = &model.OOM{Size: p.failure.Size, PoolBytes: p.failure.Reserved}
	}
	if p.initial > 0 {
		warnings = append(warnings, fmt.Sprintf("The profile starts mid-run, with %v reserved in a layout that it does not show.", p.initial))
	}
	calls := 0
	for _, step := range p.steps {
		if step.emptied() {
			calls++
		}
	}
	if calls > 0 {
		warnings = append(warnings, fmt.Sprintf("Falls in Total Reserved (%d) are replayed as calls of empty_cache.", calls))
	}
	// The pool could hold at least its peak, and less than it ever asked for in vain.
	switch refused, byDriver := p.leastRefused(); {
	case p.peak == 0 || refused <= p.peak: // never refused, or not by a fixed ceiling
	case byDriver || p.usable > 0 && refused > p.usable:
		if recorded.Capacity = p.peak; refused > p.usable {
			recorded.Capacity = max(p.peak, p.usable)
		}
		warnings = append(warnings, fmt.Sprintf("The device could not give %v. The profile does not tell how much it could, "+
			"so the capacity is taken as %v.", refused, recorded.Capacity))
	default:
		recorded.Limit, recorded.LimitBelow = p.peak, refused
		warnings = append(warnings, fmt.Sprintf("The pool reached %v and was refused %v, so its limit is taken as the lower figure.", p.peak, refused))
	}
	return recorded, warnings
}

// leastRefused returns the smallest size that the pool failed to reach, or 0, and whether the driver
// ever refused. Under a memory fraction, PyTorch refuses without asking the driver.
func (p *pool) leastRefused() (size units.Bytes, byDriver bool) {
	for _, step := range p.steps {
		if step.refused > 0 {
			size = min(cmp.Or(size, step.refused), step.refused)
			byDriver = byDriver || step.calls[mallocCall] > 1 || step.calls[mallocCall] == 1 && step.added == 0
		}
	}
	return size, byDriver
}
