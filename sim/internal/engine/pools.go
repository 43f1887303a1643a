package engine

import (
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// privatePools keeps the memory of each private pool to that pool, for every policy. A CUDA graph
// uses the addresses that it captured whenever it is replayed, long after their blocks were freed.
//
// So a pool borrows: what the policy places for it stays, to the policy, a live and pinned block
// until the pool is let go. Meanwhile the engine serves the pool's later requests from what is idle
// in those loans, by best fit. A policy that keeps pools apart itself says so in Placement.Pool, and
// gets such a block back when it is freed.
type privatePools struct {
	pools   []*privatePool // by trace.Pool
	members []poolMember   // by slot
	// loanSlots numbers what the policy is asked for, from the end of the feeder's slots: a loan outlives its block's slot.
	loanSlots slots.Pool[trace.Slot]
}

type privatePool struct {
	loans []loan
	idle  holes
	// live counts the blocks that lie in loans.
	live int
	// letGo says that the program is done with the pool, and paged that a loan came in pieces.
	letGo, paged bool
}

// loan is a block as the policy knows it or, with noSlot, a region of the driver's.
type loan struct {
	policies.Block
	extents []units.Extent
}

// poolMember is a block that was requested for a private pool. For any other, pool is nil.
type poolMember struct {
	pool *privatePool
	// policySlot is the policy's name for a block that it keeps in the pool itself, or noSlot.
	policySlot trace.Slot
}

// memberAt returns what is known of a pool's block, or nil. Such blocks are pinned, which spares the others the lookup.
func (e *Engine) memberAt(slot trace.Slot) *poolMember {
	if !e.Blocks[slot].pinned || int(slot) >= len(e.members) || e.members[slot].pool == nil {
		return nil
	}
	return &e.members[slot]
}

// askForPool places a request of a private pool.
func (e *Engine) askForPool(request *policies.Request) (policies.Placement, error) {
	entry := slots.At(&e.pools, int32(request.Pool))
	if *entry == nil {
		*entry = &privatePool{idle: newHoles(e.Driver.Holds)}
	}
	pool := *entry
	pool.letGo = false
	member := poolMember{pool: pool, policySlot: noSlot}
	placement, found := e.reuse(pool, request)
	if !found {
		var err error
		if placement, member.policySlot, err = e.borrow(pool, *request); err != nil {
			return placement, err
		}
	}
	if member.policySlot == noSlot {
		pool.live++
	}
	*slots.At(&e.members, request.Slot) = member
	return placement, nil
}

// reuse serves a request from the pool's idle memory: in one piece, or in several if the policy's blocks are paged.
func (e *Engine) reuse(pool *privatePool, request *policies.Request) (_ policies.Placement, found bool) {
	size := request.Size.RoundUp(e.Hardware.Alignment)
	if address, found := pool.idle.takeBestFit(size, request.Alignment); found {
		return policies.Placement{Address: address, Size: size}, true
	}
	if !pool.paged || request.Alignment != e.Hardware.Alignment || pool.idle.bytes < size {
		return policies.Placement{}, false
	}
	extents := pool.idle.takePieces(size)
	return policies.Placement{Address: extents[0].Address, Size: size, Extents: extents}, true
}

// borrow gets new memory for a pool. It also returns the policy's slot, if the policy keeps the block in the pool itself.
func (e *Engine) borrow(pool *privatePool, request policies.Request) (policies.Placement, trace.Slot, error) {
	// A policy that reads the trace ahead relies on the trace's slots and lifetimes, so it cannot lend.
	lends := !e.Policy.Traits().NeedsFuture
	if lends {
		request.Slot = trace.Slot(len(e.Blocks)) + e.loanSlots.Take()
	}
	placement, err := e.policy.Alloc(request)
	if err != nil {
		e.retireSlot(request.Slot)
		return placement, noSlot, err
	}
	if placement.Pool == request.Pool {
		return placement, request.Slot, nil
	}
	block := policies.Block{Address: placement.Address, Size: placement.Size, Stream: request.Stream, Slot: request.Slot}
	if !lends {
		e.policy.Free(block)
		placement, err = e.borrowRegion(pool, &request)
		return placement, noSlot, err
	}
	extents := placement.Extents
	if extents == nil {
		extents = []units.Extent{{Address: placement.Address, Size: placement.Size}}
	}
	pool.loans, pool.paged = append(pool.loans, loan{Block: block, extents: extents}), pool.paged || len(extents) > 1
	return placement, noSlot, nil
}

// borrowRegion gets a pool's new memory straight from the driver.
func (e *Engine) borrowRegion(pool *privatePool, request *policies.Request) (policies.Placement, error) {
	size := request.Size.RoundUp(e.Hardware.Alignment)
	region := units.Extent{Size: size.RoundUp(e.Hardware.PageSize)}
	if e.Hardware.PageSize%request.Alignment != 0 {
		region.Size = (size + request.Alignment).RoundUp(e.Hardware.PageSize)
	}
	var err error
	if region.Address, err = e.Driver.Alloc(region.Size); err != nil {
		return policies.Placement{}, err
	}
	pool.loans = append(pool.loans, loan{Block: policies.Block{Address: region.Address, Slot: noSlot}, extents: []units.Extent{region}})
	pool.idle.add(region)
	placement, _ := e.reuse(pool, request)
	return placement, nil
}

func (e *Engine) retireSlot(policySlot trace.Slot) {
	if number := policySlot - trace.Slot(len(e.Blocks)); number >= 0 {
		e.loanSlots.Give(number)
	}
}

// giveBackToPool takes back the place of a pool's block.
func (e *Engine) giveBackToPool(slot trace.Slot) {
	member := e.members[slot]
	e.members[slot] = poolMember{}
	if member.policySlot != noSlot {
		block := e.view(slot)
		block.Slot = member.policySlot
		e.policy.Free(block)
		e.retireSlot(block.Slot)
		return
	}
	pool := member.pool
	for extent := range e.extentsOf(slot) {
		pool.idle.add(extent)
	}
	if pool.live--; pool.live == 0 {
		e.repay(pool)
	}
}

// letGo ends a private pool's claim on its memory. A later request revives the pool.
func (e *Engine) letGo(id trace.Pool) {
	for _, ended := range e.OnPoolEnds {
		ended(id)
	}
	if int(id) < len(e.pools) && e.pools[id] != nil {
		e.pools[id].letGo = true
	}
}

// repayAll returns the idle loans of all the pools that were let go, and reports whether there was any.
func (e *Engine) repayAll() (repaid bool) {
	for _, pool := range e.pools {
		if pool != nil && e.repay(pool) {
			repaid = true
		}
	}
	return repaid
}

func (e *Engine) repay(pool *privatePool) (repaid bool) {
	if !pool.letGo {
		return false
	}
	pool.loans = slices.DeleteFunc(pool.loans, func(l loan) bool {
		if slices.ContainsFunc(l.extents, func(extent units.Extent) bool { return !pool.idle.holds(extent) }) {
			return false
		}
		for _, extent := range l.extents {
			pool.idle.take(extent)
		}
		if l.Slot == noSlot {
			e.Driver.Free(l.Address)
		} else {
			e.policy.Free(l.Block)
			e.retireSlot(l.Slot)
		}
		repaid = true
		return true
	})
	return repaid
}
