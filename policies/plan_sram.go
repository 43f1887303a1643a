package policies

import (
	"github.com/allocsim/allocsim/policies/internal/planner"
	"github.com/allocsim/allocsim/trace"
)

// sramHost is what the simulator's Host offers, besides its public methods, to a plan that chooses
// what stays in an SRAM.
type sramHost interface {
	planner.Tiers
	// Spills reports whether a block that gets no place goes to main memory.
	Spills() bool
	// Evict moves a live block to main memory, if that has room.
	Evict(trace.Slot) bool
}

// sramPlanned replays a plan in which some blocks leave the SRAM before they end.
type sramPlanned struct {
	*planned
	host      sramHost
	evictions map[int64][]int
	// slotOf and ordinalIn pair the requests whose blocks are in the SRAM with their slots.
	slotOf    map[int]trace.Slot
	ordinalIn map[trace.Slot]int
	// stuck says that main memory had no room for an eviction, so the later places are not free.
	stuck bool
}

// chooseForSRAM completes a plan whose requests do not all fit.
func (p *planned) chooseForSRAM(t *trace.Trace, requests []planner.Buffer, host sramHost, steps int64) (Policy, error) {
	plan, err := planner.PlanSRAM(t, requests, planner.SRAM{Tiers: host, Capacity: p.arena.Limit, Span: p.arena.Span, Steps: steps})
	if err != nil {
		return nil, err
	}
	for ordinal, offset := range plan.Offsets {
		p.setOffset(ordinal, offset, requests[ordinal].Size)
	}
	p.stats = map[string]float64{"height_bytes": float64(p.height)}
	return &sramPlanned{planned: p, host: host, evictions: plan.Evictions, slotOf: map[int]trace.Slot{}, ordinalIn: map[trace.Slot]int{}}, nil
}

func (p *sramPlanned) Alloc(r Request) (Placement, error) {
	for _, ordinal := range p.evictions[r.Ordinal] {
		// The block is gone if its free has completed early.
		if slot, live := p.slotOf[ordinal]; live && !p.host.Evict(slot) {
			p.stuck = true
		}
	}
	if p.stuck {
		return Placement{}, p.noPlace()
	}
	placement, err := p.planned.Alloc(r)
	if err == nil {
		p.slotOf[int(r.Ordinal)], p.ordinalIn[r.Slot] = r.Slot, int(r.Ordinal)
	}
	return placement, err
}

func (p *sramPlanned) Free(b Block) {
	delete(p.slotOf, p.ordinalIn[b.Slot])
	delete(p.ordinalIn, b.Slot)
}
