// Package rmm models the pool_memory_resource of RAPIDS' RMM 26.08, modelled from its source alone.
//
// Each stream has a free list. A request, rounded to 256 bytes, takes exactly that much from the
// low end of the best fit, the lowest of equals: in its own list, else in the first other list that
// has one, else in its own after absorbing the others one by one, else in a new region. A free
// merges with its neighbours in its stream's list. Nothing ever goes back to the driver.
//
// Invariants: chunks tile each region; a free chunk is in one list, and no neighbour of it is in
// the same. A hit in the stream's own list takes constant time, or O(log n) among many free chunks
// of nearly one size or for a larger alignment, where RMM scans the list.
//
// Departures: other lists are visited in order of first use, not by the address of a CUDA event.
// Taking from one costs no wait. A block is freed on the stream that it was allocated on. An
// alignment above 256 is honoured. The initial region is taken at the first request.
package rmm

import (
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

type resource struct {
	driver                 api.Driver
	granule                units.Bytes
	initial, maximum, pool units.Bytes

	chunks   chunks.Table[chunkState]
	lists    []*freeList // lists[0] is the default stream's
	byStream map[model.Stream]*freeList
	bySlot   []chunks.ID
}

type freeList struct {
	id    int32 // from 1
	index blockindex.BySize
}

type chunkState struct {
	list  int32 // 0 while in use
	entry blockindex.Handle
}

const leastGranule units.Bytes = 256

// Options are the arguments of RMM's constructor.
type Options struct {
	InitialSize units.Bytes `option:"initial_size" help:"size of the first region; RMM's Python default is half of the free memory" tune:"0..64GiB"`
	MaximumSize units.Bytes `option:"maximum_size" help:"the most that the pool may hold; 0 keeps the run's limit, if any" tune:"-"`
}

// Validate refuses what RMM refuses.
func (o *Options) Validate() error {
	if o.InitialSize%leastGranule != 0 || o.MaximumSize%leastGranule != 0 {
		return fmt.Errorf("initial_size and maximum_size must be multiples of %v", leastGranule)
	}
	if o.MaximumSize > 0 && o.InitialSize > o.MaximumSize {
		return fmt.Errorf("initial_size, %v, is above maximum_size, %v", o.InitialSize, o.MaximumSize)
	}
	return nil
}

// Pool defines the policy rmm-pool.
var Pool = api.Definition[Options]{
	Name:     "rmm-pool",
	Summary:  "the pool of RAPIDS' RMM, with a free list per stream",
	New:      newResource,
	Variants: []string{"initial_size=4MiB", "initial_size=2MiB,maximum_size=64GiB"},
}

func newResource(env api.Env, o Options) (api.Policy, error) {
	p := &resource{
		driver: env.Driver, granule: max(leastGranule, env.Alignment), initial: o.InitialSize, maximum: o.MaximumSize,
		lists: []*freeList{{id: 1}}, byStream: map[model.Stream]*freeList{},
	}
	if env.Limit > 0 && (p.maximum == 0 || env.Limit < p.maximum) {
		p.maximum = env.Limit
	}
	return p, nil
}

func (p *resource) Alloc(r api.Request) (api.Placement, error) {
	size, list := r.Size.RoundUp(p.granule), p.listOf(r.Stream)
	id := p.find(list, size, r.Alignment)
	if id == chunks.None {
		var err error
		if list, id, err = p.findElsewhere(list, size, r.Alignment); err != nil {
			return api.Placement{}, err
		}
	}
	p.withdraw(list, id)
	if pad := p.chunks.At(id).Padding(r.Alignment); pad > 0 {
		aligned := p.chunks.Split(id, pad)
		p.offer(list, id)
		id = aligned
	}
	if p.chunks.At(id).Size > size {
		p.offer(list, p.chunks.Split(id, size))
	}
	*slots.At(&p.bySlot, r.Slot) = id
	return api.Placement{Address: p.chunks.At(id).Address, Size: size}, nil
}

func (p *resource) Free(b api.Block) { p.merge(p.listOf(b.Stream), p.bySlot[b.Slot]) }

func (p *resource) Stats() api.Stats { return api.Stats{Limit: p.maximum} }

func (p *resource) listOf(stream model.Stream) *freeList {
	if stream == 0 {
		return p.lists[0]
	}
	list := p.byStream[stream]
	if list == nil {
		list = &freeList{id: int32(len(p.lists) + 1)}
		p.lists, p.byStream[stream] = append(p.lists, list), list
	}
	return list
}

func (p *resource) find(list *freeList, size, alignment units.Bytes) chunks.ID {
	if entry := list.index.CeilingAligned(size, alignment); entry != blockindex.None {
		return list.index.Value(entry)
	}
	return chunks.None
}

// findElsewhere serves a request that its own list cannot, and says which list has the chunk.
func (p *resource) findElsewhere(own *freeList, size, alignment units.Bytes) (*freeList, chunks.ID, error) {
	if p.pool == 0 && p.initial > 0 {
		if err := p.addRegion(p.lists[0], p.initial); err != nil {
			return nil, chunks.None, fmt.Errorf("taking initial_size: %w", err)
		}
	}
	for _, list := range p.lists {
		if id := p.find(list, size, alignment); id != chunks.None {
			return list, id, nil
		}
	}
	for _, other := range p.lists {
		if other == own {
			continue
		}
		for other.index.Len() > 0 {
			id := other.index.Value(other.index.Smallest())
			p.withdraw(other, id)
			p.merge(own, id)
		}
		if id := p.find(own, size, alignment); id != chunks.None {
			return own, id, nil
		}
	}
	least := size
	if p.granule%alignment != 0 {
		least += alignment
	}
	err := p.grow(own, least)
	return own, p.find(own, size, alignment), err
}

// grow doubles the pool, or takes half of what the maximum leaves; refused, it asks for half as much.
func (p *resource) grow(list *freeList, least units.Bytes) error {
	size := p.pool
	if p.maximum > 0 {
		if least > p.maximum-p.pool {
			return fmt.Errorf("%w: no free block holds %v, and the pool has %v of its maximum of %v",
				hw.ErrOutOfMemory, least, p.pool, p.maximum)
		}
		size = (p.maximum - p.pool) / 2
	}
	for ; ; size /= 2 {
		if err := p.addRegion(list, max(size, least)); !errors.Is(err, hw.ErrOutOfMemory) || size <= least {
			return err
		}
	}
}

func (p *resource) addRegion(list *freeList, size units.Bytes) error {
	base, err := p.driver.Alloc(size)
	if err == nil {
		p.pool += size
		p.offer(list, p.chunks.Add(units.Extent{Address: base, Size: size}, chunkState{}))
	}
	return err
}

// merge adds a chunk to a list, joined with those of its neighbours that are in the list.
func (p *resource) merge(list *freeList, id chunks.ID) {
	c := p.chunks.At(id)
	joinsNext, joinsPrev := p.chunks.At(c.Next).Data.list == list.id, p.chunks.At(c.Prev).Data.list == list.id
	if joinsNext {
		p.withdraw(list, c.Next)
		p.chunks.Merge(id)
	}
	if joinsPrev {
		id = c.Prev
		p.withdraw(list, id)
		p.chunks.Merge(id)
	}
	p.offer(list, id)
}

func (p *resource) offer(list *freeList, id chunks.ID) {
	c := p.chunks.At(id)
	c.Data = chunkState{list: list.id, entry: list.index.Insert(c.Size, uint64(c.Address), id)}
}

func (p *resource) withdraw(list *freeList, id chunks.ID) {
	c := p.chunks.At(id)
	list.index.Remove(c.Data.entry)
	c.Data = chunkState{}
}

func (p *resource) Prefetch(frees prefetch.Frees) prefetch.Sum {
	return p.chunks.Prefetch(p.bySlot, frees, func(_, neighbour *chunkState) prefetch.Sum {
		return p.lists[max(neighbour.list, 1)-1].index.Prefetch(neighbour.entry)
	})
}
