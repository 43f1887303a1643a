package policies

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/steer"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/policies/internal/planner"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// planned reads the whole trace before the first request and gives every block its offset in one
// arena, as a compiler does. No program could run on it unless it knew its future, so it is a
// yardstick for the online policies. It treats all streams as one, and each private pool as one block.
//
// A request that would take the live bytes above all the memory there is gets no place, and fails.
// The others are planned with no regard to capacity, unless that plan turns out not to fit.
// Where blocks may spill from an SRAM, it chooses which do instead: see sramPlanned.
//
// Invariant: blocks whose lifetimes overlap have disjoint places, so a free that completes early or
// a request that is skipped harms no other. Once the plan is made, Alloc takes constant time.
// The arena is one allocation, made at the first request and kept to the end.
type planned struct {
	arena *heapcore.Arena
	// places is indexed by Request.Ordinal.
	places []plannedPlace
	// height is the top of the highest place that lies within the limit.
	height   units.Bytes
	stats    map[string]float64
	warnings []string
}

// plannedPlace is a request's part of the arena. Its offset is negative if it has none.
type plannedPlace struct{ offset, size units.Bytes }

type planOptions struct {
	Preallocate bool  `option:"preallocate" help:"take all available memory, instead of the plan's height"`
	Steps       int64 `option:"steps" min:"1" help:"the planner's budget; a billion steps take a few seconds" tune:"-"`
}

func init() {
	Register(Definition[planOptions]{
		Name:     "plan",
		Summary:  "offline placement with every lifetime known: the yardstick for the others",
		Defaults: planOptions{Steps: 250_000_000},
		New:      newPlanned,
		Traits:   func(planOptions) Traits { return Traits{NeedsFuture: true} },
		Variants: []string{"steps=1", "steps=1,preallocate=true"},
	})
}

func newPlanned(env Env, o planOptions) (Policy, error) {
	p, requests, err := newBlankPlan(env, o.Preallocate, planner.Requests)
	if err != nil {
		return nil, err
	}
	inPools, err := foldPools(env.Future, requests, p.arena.Span, o.Steps)
	if err != nil {
		return nil, err
	}
	host, mayChoose := env.Host.(sramHost)
	mayChoose = mayChoose && host.Spills() && len(inPools) == 0
	buffers, ordinals := p.admit(requests)
	if mayChoose && len(buffers) < len(requests) {
		return p.chooseForSRAM(env.Future, requests, host, o.Steps)
	}
	plan, err := p.solve(buffers, o.Steps)
	if err != nil {
		return nil, err
	}
	if mayChoose && plan.Height > p.arena.Limit {
		return p.chooseForSRAM(env.Future, requests, host, o.Steps)
	}
	p.adopt(buffers, plan.Offsets, ordinals, inPools)
	p.stats = map[string]float64{"height_bytes": float64(plan.Height), "lower_bound_bytes": float64(plan.LowerBound)}
	return p, nil
}

// newBlankPlan returns a plan that places nothing yet, and the requests with the sizes that they take on the device.
func newBlankPlan(env Env, preallocate bool, list func(*trace.Trace, units.Bytes) ([]planner.Buffer, error)) (*planned, []planner.Buffer, error) {
	if env.Future == nil {
		return nil, nil, errors.New("a plan needs the whole trace in advance")
	}
	h, err := heapcore.NewArena(env, heapcore.ArenaOptions{Preallocate: preallocate})
	if err != nil {
		return nil, nil, err
	}
	requests, err := list(env.Future, env.Alignment)
	p := &planned{arena: h, places: make([]plannedPlace, len(requests))}
	for i := range requests {
		r := &requests[i]
		if !h.Aligns(r.Alignment) {
			// No offset has such an address for certain, so the block gets room to find one.
			r.Size, r.Alignment = r.Size+r.Alignment-env.Alignment, env.Alignment
		}
		r.Size = r.Size.RoundUp(env.Alignment)
		p.places[i] = plannedPlace{offset: -1, size: r.Size}
	}
	return p, requests, err
}

// adopt gives offsets to the requests with these ordinals, and then to those within private pools.
func (p *planned) adopt(buffers []planner.Buffer, offsets []units.Bytes, ordinals []int, inPools map[int]nested) {
	for i, ordinal := range ordinals {
		p.setOffset(ordinal, offsets[i], buffers[i].Size)
	}
	bases := slices.Clone(p.places)
	for ordinal, in := range inPools {
		if base := bases[in.first].offset; base >= 0 {
			p.places[ordinal].offset = base + in.offset
		}
	}
}

// setOffset places a request, which takes size bytes with those of its pool.
func (p *planned) setOffset(ordinal int, offset, size units.Bytes) {
	if p.places[ordinal].offset = offset; offset >= 0 && offset+size <= p.arena.Limit {
		p.height = max(p.height, offset+size)
	}
}

func (p *planned) outgrowsRegion(size units.Bytes) bool {
	return size > p.arena.Span && p.arena.Span < p.arena.Limit
}

func (p *planned) noPlace() error {
	return fmt.Errorf("%w: %w within %v (%s)", hw.ErrOutOfMemory, steer.ErrNoPlace, p.arena.Limit, p.arena.LimitName)
}

// admit keeps the requests that some placement might serve, and returns them with their ordinals.
// Planning for the others would only make earlier ones fail.
func (p *planned) admit(requests []planner.Buffer) (buffers []planner.Buffer, ordinals []int) {
	buffers = make([]planner.Buffer, 0, len(requests))
	ending := map[int64]units.Bytes{}
	var live units.Bytes
	var now int64
	for ordinal, r := range requests {
		for ; now <= r.Lower; now++ {
			live -= ending[now]
			delete(ending, now)
		}
		if r.Size > 0 && r.Size <= p.arena.Span && live+r.Size <= p.arena.Limit {
			live += r.Size
			ending[r.Upper] += r.Size
			buffers, ordinals = append(buffers, r), append(ordinals, ordinal)
		}
	}
	return buffers, ordinals
}

func (p *planned) solve(buffers []planner.Buffer, steps int64) (*planner.Solution, error) {
	var best *planner.Solution
	for _, capacity := range []units.Bytes{0, p.arena.Limit} {
		plan, err := planner.Solve(context.Background(), buffers, planner.Options{Capacity: capacity, Steps: steps})
		if err != nil {
			return nil, err
		}
		if p.arena.Span < p.arena.Limit {
			plan.KeepWithinRegions(buffers, p.arena.Span)
		}
		if best == nil || plan.Height < best.Height {
			best = plan
		}
		if best.Height <= p.arena.Limit {
			break
		}
	}
	return best, nil
}

func (p *planned) Alloc(r Request) (Placement, error) {
	if r.Ordinal < 0 || r.Ordinal >= int64(len(p.places)) || r.Size > p.places[r.Ordinal].size {
		return Placement{}, fmt.Errorf("request %d, for %v, is not in the trace that was planned", r.Ordinal, r.Size)
	}
	place := p.places[r.Ordinal]
	if p.outgrowsRegion(place.size) {
		return Placement{}, fmt.Errorf("%w: the device's max_region_size allows a block of at most %v", ErrRejected, p.arena.Span)
	}
	top := place.offset + place.size
	if place.offset < 0 || top > p.arena.Limit {
		return Placement{}, p.noPlace()
	}
	// As a fallback, the plan shares the driver and may get less than its height.
	if p.arena.Grow(max(p.height, top)) != nil {
		if err := p.arena.Grow(top); err != nil {
			return Placement{}, err
		}
	}
	start := p.arena.Address(place.offset)
	address := start.RoundUp(r.Alignment)
	return Placement{Address: address, Size: place.size - address.Sub(start), Pool: r.Pool}, nil
}

func (p *planned) Free(Block) {}

func (p *planned) Stats() Stats { return Stats{Other: p.stats, Warnings: p.warnings} }
