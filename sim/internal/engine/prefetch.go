package engine

import (
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/trace"
)

// A replay prefetches for PrefetchWindow events at a time, if it has more than prefetchSlots slots.
// With fewer, its tables fit a core's own cache.
const (
	PrefetchWindow = 64
	prefetchSlots  = 1 << 12
)

type prefetcher struct {
	frees [PrefetchWindow]trace.Slot
	sum   prefetch.Sum
}

// Prefetch loads the memory that the frees among the coming events will touch.
func (e *Engine) Prefetch(events []trace.Event) {
	if len(e.Blocks) <= prefetchSlots {
		return
	}
	p, count := &e.prefetcher, 0
	for i := range events {
		// Storing first lets the test compile to no branch, which the processor would often mispredict.
		p.frees[count%PrefetchWindow] = events[i].Slot
		if events[i].Op == trace.Free {
			count++
		}
	}
	for _, slot := range p.frees[:count] {
		p.sum += prefetch.Sum(e.Blocks[slot].Address)
	}
	if policy, ok := e.allocator.(prefetch.Policy); ok {
		p.sum += policy.Prefetch(p.frees[:count])
	}
}
