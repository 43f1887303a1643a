package capacity

import (
	"context"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// addressOrders is how many orders of the driver's addresses InAnyOrder tries.
const addressOrders = 16

// InAnyOrder returns the least memory, from safe up, in which the run also completes when the driver
// gives its addresses in other orders, and the number of probes that it took to find.
//
// An allocator takes the lowest of equal free blocks, so the order decides which segments stay in
// use, and with that how much it can release under pressure. The real order depends on whatever
// else the process maps, which no recording foretells.
func (s Search) InAnyOrder(ctx context.Context, safe units.Bytes) (_ units.Bytes, probes int, _ error) {
	if s.packs() {
		return safe, 0, nil
	}
	probers := make([]prober, addressOrders)
	for i := range probers {
		probers[i] = prober{Search: s, runs: map[units.Bytes]result.Run{}}
		probers[i].Config.AddressSeed = int64(i + 1)
	}
	if s.Config.Trace.Recorded.Segments { // A job tends to get the same order again.
		probers[0].Config.AddressSeed = sim.RecordedAddresses
	}
	// More memory can undo an earlier pass, so every order must pass at the last figure.
	for i, passed := 0, 0; passed < addressOrders; i, passed = (i+1)%addressOrders, passed+1 {
		p := &probers[i]
		failed, memory := units.Bytes(0), safe
		for step := (safe / 64).RoundUp(s.page()); !p.passes(ctx, memory); step *= 2 {
			if p.err != nil || !p.runs[memory].OOM || memory >= mostMemory {
				return safe, probes, p.err
			}
			failed, memory = memory, min(memory+step, mostMemory)
		}
		if failed > 0 {
			safe, passed = p.bisect(ctx, bracket{failed: failed, passed: memory}), 0
		}
	}
	for _, p := range probers {
		probes += len(p.runs)
	}
	return safe, probes, nil
}
