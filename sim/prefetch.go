package sim

import (
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/trace"
)

// A run prefetches for prefetchWindow events at a time, if it has more than prefetchSlots slots.
// With fewer, its tables fit a core's own cache.
const (
	prefetchWindow = 64
	prefetchSlots  = 1 << 14
)

type prefetcher struct {
	frees [prefetchWindow]trace.Slot
	sum   prefetch.Sum
}

func (r *replay) prefetch(events []trace.Event) {
	p, count := &r.prefetcher, 0
	for i := range events {
		// Storing first lets the test compile to no branch, which would be a toss-up.
		p.frees[count%prefetchWindow] = events[i].Slot
		if events[i].Op == trace.Free {
			count++
		}
	}
	for _, slot := range p.frees[:count] {
		p.sum += prefetch.Sum(r.blocks[slot].address)
	}
	if policy, ok := r.policy.(prefetch.Policy); ok {
		p.sum += policy.Prefetch(p.frees[:count])
	}
}
