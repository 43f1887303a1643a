// Package torch models the native caching allocator of PyTorch 2.11, and torch_npu's variant of it.
//
// A request is rounded and goes to the cache of its pool, size class and stream, which gives the
// best-fitting free block, split if the remainder is worth keeping. On a miss the cache grows by a
// segment, or by pages of an expandable range. If that fails, idle memory goes back to the driver
// and the growth is tried again; the cache is not searched again.
//
// Invariants: a segment keeps its cache for life; a block is in its cache's index exactly if it is
// free; no two free blocks, and no two unmapped ones, are neighbours. A hit and a free take the
// time of the index; releasing visits every free block.
//
// Departures: MemPool's use_on_oom and no_split are not modelled, since no trace shows them.
// PyTorch takes no alignment above 512; one is met by a larger search.
package torch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

type allocator struct {
	rules
	env api.Env
	// limit is the cap on held bytes, if capped.
	limit  units.Bytes
	capped bool

	blocks chunks.Table[block]
	bySlot []chunks.ID
	caches []*cache // by block.cache
	pools  []*pool  // by model.Pool
	// recent is the cache used last in each size class: nearly always the next one too.
	recent [2]*cache
	// ageKey is the sum of the sizes of all segments so far; see block.keyShift.
	ageKey uint64
	listed []chunks.ID // the result of freeBlocks
	// preferred is the place for the next request, if it has a size.
	preferred units.Extent
	// overridden says that settings applied by the program have replaced some that were in force.
	overridden bool

	retries, collected, oversizeFreed int64
}

type blockState uint8

const (
	stateLive blockState = iota // also the state of the missing neighbour at a segment's end
	stateFree
	stateUnmapped
)

type block struct {
	// keyShift is added to the address to break ties: 0, or what lines segments up by age.
	keyShift uint64
	cache    int32
	entry    blockindex.Handle
	// stamp is the pool's count of searches when the block last became free.
	stamp      uint32
	state      blockState
	expandable bool
}

type sizeClass int

const (
	largeClass sizeClass = iota
	smallClass
)

// pool is the default pool or a private one.
type pool struct {
	caches   [2][]*cache // by class, then in order of stream
	searches [2]uint32   // by class
	// released says that the program has let go of a private pool, so its idle memory can be freed.
	released bool
	// ordinary says that the pool has an allocator of its own, and so is never expandable.
	ordinary bool
}

// cache holds the blocks of one pool, size class and stream.
type cache struct {
	free     blockindex.BySize
	unmapped []chunks.ID     // by address
	ranges   []units.Address // the bases of its expandable segments, rising
	searches *uint32
	stream   model.Stream
	id       int32
	pool     model.Pool
	class    sizeClass
}

func newAllocator(env api.Env, r rules) *allocator {
	t := &allocator{rules: r, env: env, limit: env.Limit, capped: env.Limit > 0}
	if share := units.Bytes(r.fraction * float64(env.DeviceBytes)); r.fraction < 1 && (!t.capped || share < t.limit) {
		t.limit, t.capped = share, true
	}
	t.pool(0)
	return t
}

func (t *allocator) Alloc(r api.Request) (api.Placement, error) {
	size, slack := t.Round(r.Size), units.Bytes(0)
	if r.Alignment > min(t.Granule, torchconf.Granule) || r.Alignment&(r.Alignment-1) != 0 {
		slack = (r.Alignment - 1).RoundUp(t.Granule)
	}
	size += slack
	class := largeClass
	if size <= t.LargestSmall {
		class = smallClass
	}
	c := t.recent[class]
	if c == nil || c.stream != r.Stream || c.pool != r.Pool {
		c = t.cache(r.Pool, class, r.Stream)
		t.recent[class] = c
	}
	id := chunks.None
	if t.preferred.Size > 0 {
		id = t.takePreferred(c, size)
	}
	if id == chunks.None {
		if id = t.search(c, size); id == chunks.None {
			var err error
			if id, err = t.obtain(c, size); err != nil {
				return api.Placement{}, err
			}
		}
		id = t.cut(c, id, size)
	}
	*slots.At(&t.bySlot, r.Slot) = id
	b := t.blocks.At(id)
	if slack == 0 {
		return api.Placement{Address: b.Address, Size: b.Size, Pool: r.Pool}, nil
	}
	address := b.Address.RoundUp(r.Alignment)
	return api.Placement{Address: address, Size: b.End().Sub(address), Pool: r.Pool}, nil
}

func (t *allocator) Free(b api.Block) {
	id := t.bySlot[b.Slot]
	t.coalesce(t.caches[t.blocks.At(id).Data.cache], id)
}

func (t *allocator) Stats() api.Stats {
	stats := api.Stats{Retries: t.retries, Limit: t.limit, Other: map[string]float64{
		"segments_collected": float64(t.collected), "oversize_segments_freed": float64(t.oversizeFreed),
	}}
	if t.gcThreshold > 0 && !t.capped {
		stats.Warnings = []string{"garbage_collection_threshold had no effect: PyTorch collects garbage only under a memory fraction, which --limit stands for."}
	}
	if t.overridden {
		stats.Warnings = append(stats.Warnings, "The job applies allocator settings as it runs, which resets max_split_size_mb, "+
			"roundup_power2_divisions and garbage_collection_threshold: add them to that call too.")
	}
	return stats
}

func (t *allocator) pool(id model.Pool) *pool {
	for len(t.pools) <= int(id) {
		t.pools = append(t.pools, &pool{})
	}
	return t.pools[id]
}

func (t *allocator) cache(id model.Pool, class sizeClass, stream model.Stream) *cache {
	pool := t.pool(id)
	pool.released = false
	i, found := slices.BinarySearchFunc(pool.caches[class], stream, func(c *cache, s model.Stream) int {
		return cmp.Compare(c.stream, s)
	})
	if !found {
		c := &cache{id: int32(len(t.caches)), pool: id, class: class, stream: stream, searches: &pool.searches[class]}
		t.caches, pool.caches[class] = append(t.caches, c), slices.Insert(pool.caches[class], i, c)
	}
	return pool.caches[class][i]
}

// search takes the best fit out of the index. Only that one block is tested against the oversize rules.
func (t *allocator) search(c *cache, size units.Bytes) chunks.ID {
	*c.searches++
	entry := c.free.Ceiling(size)
	if entry != blockindex.None && t.blocks.At(c.free.Value(entry)).Data.expandable {
		entry = t.passOverExpandable(c, entry)
	}
	if entry == blockindex.None || !t.Serves(c.free.Size(entry), size) {
		return chunks.None
	}
	id := c.free.Value(entry)
	c.free.Remove(entry)
	return id
}

// obtain gets a block from the driver, giving idle memory back in steps until it succeeds.
func (t *allocator) obtain(c *cache, size units.Bytes) (chunks.ID, error) {
	if t.gcThreshold > 0 && t.capped {
		t.collectGarbage()
	}
	id, err := t.grow(c, size)
	if errors.Is(err, hw.ErrOutOfMemory) && t.releaseOversize(c, size) {
		id, err = t.grow(c, size)
	}
	// A request for a private pool may come during a graph capture, when the device cannot be waited
	// for. No graph is captured on the default stream.
	if errors.Is(err, hw.ErrOutOfMemory) && (c.pool == 0 || t.retriesOnOthers || t.retriesOnDefault && c.stream == 0) {
		t.retries++
		t.env.Host.CompleteFrees()
		t.Trim(0)
		id, err = t.grow(c, size)
	}
	return id, err
}

// grow returns a new block of at least size bytes that is in no index.
func (t *allocator) grow(c *cache, size units.Bytes) (chunks.ID, error) {
	segment := t.Segment(size)
	if c.class == largeClass {
		segment = segment.RoundUp(t.largeGranule)
	}
	// PyTorch tests the nominal segment even where it is about to map more or less than that.
	if t.capped && t.env.Driver.Held()+segment > t.limit {
		return chunks.None, fmt.Errorf("%w: a segment of %v on top of %v would exceed the limit of %v",
			hw.ErrOutOfMemory, segment, t.env.Driver.Held(), t.limit)
	}
	if t.expands(c) {
		return t.expand(c, size)
	}
	base, err := t.env.Driver.Alloc(segment)
	if err != nil {
		return chunks.None, err
	}
	return t.addSegment(c, units.Extent{Address: base, Size: segment}, false), nil
}

// addSegment starts a segment or a range as one block that is in no index.
func (t *allocator) addSegment(c *cache, extent units.Extent, expandable bool) chunks.ID {
	data := block{cache: c.id, expandable: expandable}
	if t.oldestFirst {
		data.keyShift = t.ageKey - uint64(extent.Address)
		t.ageKey += uint64(extent.Size)
	}
	if expandable {
		i, _ := slices.BinarySearch(c.ranges, extent.Address)
		c.ranges = slices.Insert(c.ranges, i, extent.Address)
	}
	return t.blocks.Add(extent, data)
}

// cut makes a block live, and gives back what lies beyond size if that is worth keeping.
func (t *allocator) cut(c *cache, id chunks.ID, size units.Bytes) chunks.ID {
	if t.baseAlignment > 0 && t.expands(c) && size >= 2*units.MiB {
		id = t.alignBase(c, id, size)
	}
	b := t.blocks.At(id)
	b.Data.state = stateLive
	remainder := b.Size - size
	worthKeeping := remainder >= t.smallSplit
	if c.class == largeClass && !t.expands(c) {
		worthKeeping = remainder > t.largeSplit && size < t.MaxSplit
	}
	if worthKeeping {
		t.index(c, t.blocks.Split(id, size))
	}
	return id
}

// index makes a block free as it is.
func (t *allocator) index(c *cache, id chunks.ID) {
	b := t.blocks.At(id)
	b.Data.state, b.Data.stamp = stateFree, *c.searches
	b.Data.entry = c.free.Insert(b.Size, uint64(b.Address)+b.Data.keyShift, id)
}

// coalesce makes a block free together with its free neighbours, and returns the whole.
func (t *allocator) coalesce(c *cache, id chunks.ID) chunks.ID {
	b := t.blocks.At(id)
	if next := t.blocks.At(b.Next); next.Data.state == stateFree {
		c.free.Remove(next.Data.entry)
		t.blocks.Merge(id)
	}
	if prev := t.blocks.At(b.Prev); prev.Data.state == stateFree {
		c.free.Remove(prev.Data.entry)
		id = b.Prev
		t.blocks.Merge(id)
	}
	t.index(c, id)
	return id
}

func (t *allocator) Prefetch(frees prefetch.Frees) prefetch.Sum {
	return t.blocks.Prefetch(t.bySlot, frees, func(own, neighbour *block) prefetch.Sum {
		return t.caches[own.cache].free.Prefetch(neighbour.entry)
	})
}
