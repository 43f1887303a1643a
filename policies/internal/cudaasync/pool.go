// Package cudaasync models the driver's pool behind cudaMallocAsync, with no release threshold. Its
// rules are not published: these were worked out from the addresses that driver 580 returned.
//
// Blocks lie in one range of addresses, with pages of 32 MiB behind them. A freed block waits in a
// list of its stream, where it merges only with that list's other holes. A request, rounded to 512
// bytes, takes the low end of the best fit, the oldest of equals:
//
//  1. in its stream's list;
//  2. else among the shared holes that have all their pages;
//  3. else, after every stream's list has joined the shared holes, last freed first, among all of those.
//
// Pages that the block lacks are moved from the highest idle ones, and the pool grows only by the rest.
//
// Invariants: live blocks and holes tile the range; live blocks and the streams' holes have all their
// pages. Step 1 takes O(log n) in the number of holes, and the others at worst visit each hole.
//
// Departures: a real synchronisation lets the driver share a stream's holes early, and traces do not
// show those. Several streams, a limit and a trim were not recorded. An alignment above 512 is honoured.
package cudaasync

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Name is the policy's name, for the frameworks that can switch to it.
const Name = "cuda-async"

// Options are those that a framework adds to the driver's pool.
type Options struct {
	Fraction float64 `option:"per_process_memory_fraction" help:"limit as a share of the device's memory; 1 for none" min:"0" max:"1" tune:"-"`
}

// Tuning says how the limit is set. The pool itself has nothing to tune.
func (Options) Tuning(model.Job) api.Tuning {
	return api.Tuning{LiftLimit: []api.Setting{{Key: "per_process_memory_fraction"}}, RaiseLimit: "raise the memory fraction"}
}

// Pool defines the policy.
var Pool = api.Definition[Options]{
	Name:     Name,
	Summary:  "the CUDA driver's pool behind cudaMallocAsync, as PyTorch, JAX and RMM offer it; an estimate",
	Defaults: Options{Fraction: 1},
	New:      newPool,
	Traits:   func(Options) api.Traits { return api.Traits{Approximate: true} },
	Variants: []string{"per_process_memory_fraction=0.9"},
}

const (
	granule  units.Bytes = 512
	pageSize             = 32 * units.MiB
	// addressesPerByte makes the range so long that memory runs out before addresses do.
	addressesPerByte = 8
)

type pool struct {
	pages  pages
	shared *holes
	// waiting are the streams' lists, in the order of the streams' first use.
	waiting []*holes
	streams []model.Stream
	bySlot  []units.Extent
}

func newPool(env api.Env, o Options) (api.Policy, error) {
	page := pageSize.RoundUp(env.PageSize)
	length := min(env.Capacity, units.MaxBytes/(2*addressesPerByte)) * addressesPerByte
	if length = length.RoundUp(page); env.MaxRegionSize > 0 {
		length = min(length, env.MaxRegionSize)
	}
	base, err := env.Driver.Reserve(length)
	p := &pool{pages: pages{driver: env.Driver, base: base, size: page}, shared: newHoles()}
	if o.Fraction < 1 {
		p.pages.limit = max(units.Bytes(o.Fraction*float64(env.DeviceBytes)), 1)
	}
	p.shared.add(units.Extent{Address: base, Size: length.RoundDown(page)})
	return p, err
}

func (p *pool) Alloc(r api.Request) (api.Placement, error) {
	size := r.Size
	if granule%r.Alignment != 0 {
		size += r.Alignment - 1
	}
	block, err := p.take(size.RoundUp(granule), p.listOf(r.Stream))
	if err != nil {
		return api.Placement{}, err
	}
	*slots.At(&p.bySlot, r.Slot) = block
	address := block.Address.RoundUp(r.Alignment)
	return api.Placement{Address: address, Size: block.End().Sub(address)}, nil
}

func (p *pool) take(size units.Bytes, own *holes) (units.Extent, error) {
	if best, ok := own.bestFit(size, nil); ok {
		return own.cut(best, size), nil
	}
	if best, ok := p.shared.bestFit(size, p.pages.allMapped); ok {
		return p.shared.cut(best, size), nil
	}
	p.shareAll()
	best, ok := p.shared.bestFit(size, nil)
	if !ok {
		return units.Extent{}, fmt.Errorf("%w: the pool's range of addresses has no hole of %v", hw.ErrOutOfMemory, size)
	}
	block := p.shared.cut(best, size)
	err := p.pages.provide(block, p.shared.fromTheTop)
	if err != nil {
		p.shared.add(block)
	}
	return block, err
}

func (p *pool) Free(b api.Block) { p.listOf(b.Stream).add(p.bySlot[b.Slot]) }

// Trim gives every idle page back.
func (p *pool) Trim(model.Pool) {
	p.shareAll()
	p.pages.release(p.shared.fromTheTop)
}

func (p *pool) Stats() api.Stats { return api.Stats{Limit: p.pages.limit} }

func (p *pool) listOf(stream model.Stream) *holes {
	i := slices.Index(p.streams, stream)
	if i < 0 {
		i, p.streams, p.waiting = len(p.streams), append(p.streams, stream), append(p.waiting, newHoles())
	}
	return p.waiting[i]
}

func (p *pool) shareAll() {
	for _, list := range p.waiting {
		list.moveTo(p.shared)
	}
}
