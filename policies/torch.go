package policies

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/fitindex"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// torch models the native caching allocator of PyTorch 2.11, and torch_npu's variant of it.
//
// A request is rounded and goes to the cache of its pool, size class and stream, which gives the
// best-fitting free block, split if the rest is worth keeping. On a miss the cache grows by a
// segment, or by pages of an expandable range. If that fails, idle memory goes back to the driver
// and the growth is tried again; the cache is not searched again.
//
// Invariants: a segment keeps its cache for life; a block is in its cache's index exactly if it is
// free; no two free blocks, and no two unmapped ones, are neighbours. A hit and a free take the
// time of the index; releasing visits every free block.
//
// Departures: MemPool's use_on_oom and no_split, and checkpoint restores, are not modelled, since
// no trace shows them. PyTorch takes no alignment above 512; one is met by a larger search.
type torch struct {
	torchRules
	env Env
	// limit is the cap on held bytes, if capped.
	limit  units.Bytes
	capped bool

	blocks chunks.Table[torchBlock]
	bySlot []chunks.ID
	caches []*torchCache // by torchBlock.cache
	pools  []*torchPool  // by trace.Pool
	// recent is the cache used last in each size class: nearly always the next one too.
	recent [2]*torchCache
	// ageKey is the sum of the sizes of all segments so far; see torchBlock.keyShift.
	ageKey uint64
	listed []chunks.ID // the result of freeBlocks

	retries, collected, oversizeFreed int64
}

type torchState uint8

const (
	torchLive torchState = iota // also the state of the missing neighbour at a segment's end
	torchFree
	torchUnmapped
)

type torchBlock struct {
	// keyShift is added to the address to break ties: 0, or what lines segments up by age.
	keyShift uint64
	cache    int32
	entry    fitindex.Handle
	// stamp is the pool's count of searches when the block last became free.
	stamp      uint32
	state      torchState
	expandable bool
}

type torchClass int

const (
	torchLarge torchClass = iota
	torchSmall
)

// torchPool is the default pool or a private one.
type torchPool struct {
	caches   [2][]*torchCache // by class, then in order of stream
	searches [2]uint32        // by class
	// released says that the program has let go of a private pool, so its idle memory can be freed.
	released bool
}

// torchCache holds the blocks of one pool, size class and stream.
type torchCache struct {
	free     fitindex.Index[chunks.ID]
	unmapped []chunks.ID     // by address
	ranges   []units.Address // the bases of its expandable segments, rising
	searches *uint32
	stream   trace.Stream
	id       int32
	pool     trace.Pool
	class    torchClass
}

func newTorch(env Env, rules torchRules) *torch {
	t := &torch{torchRules: rules, env: env, limit: env.Limit, capped: env.Limit > 0}
	if share := units.Bytes(rules.fraction * float64(env.DeviceBytes)); rules.fraction < 1 && (!t.capped || share < t.limit) {
		t.limit, t.capped = share, true
	}
	t.pool(0)
	return t
}

func (t *torch) Alloc(r Request) (Placement, error) {
	size, slack := t.Round(r.Size), units.Bytes(0)
	if r.Alignment > torchconf.Granule || r.Alignment&(r.Alignment-1) != 0 {
		slack = (r.Alignment - 1).RoundUp(torchconf.Granule)
	}
	size += slack
	class := torchLarge
	if size <= torchconf.LargestSmall {
		class = torchSmall
	}
	c := t.recent[class]
	if c == nil || c.stream != r.Stream || c.pool != r.Pool {
		c = t.cache(r.Pool, class, r.Stream)
		t.recent[class] = c
	}
	id := t.search(c, size)
	if id == chunks.None {
		var err error
		if id, err = t.obtain(c, size); err != nil {
			return Placement{}, err
		}
	}
	id = t.cut(c, id, size)
	*slots.At(&t.bySlot, r.Slot) = id
	b := t.blocks.At(id)
	if slack == 0 {
		return Placement{Address: b.Address, Size: b.Size}, nil
	}
	address := b.Address.RoundUp(r.Alignment)
	return Placement{Address: address, Size: b.End().Sub(address)}, nil
}

func (t *torch) Free(b Block) {
	id := t.bySlot[b.Slot]
	t.coalesce(t.caches[t.blocks.At(id).Data.cache], id)
}

func (t *torch) Stats() Stats {
	stats := Stats{Retries: t.retries, Limit: t.limit, Other: map[string]float64{
		"segments_collected": float64(t.collected), "oversize_segments_freed": float64(t.oversizeFreed),
	}}
	if t.gcThreshold > 0 && !t.capped {
		stats.Warnings = []string{"garbage_collection_threshold had no effect: PyTorch collects garbage only under a memory fraction, which --limit stands for."}
	}
	return stats
}

func (t *torch) pool(id trace.Pool) *torchPool {
	for len(t.pools) <= int(id) {
		t.pools = append(t.pools, &torchPool{})
	}
	return t.pools[id]
}

func (t *torch) cache(id trace.Pool, class torchClass, stream trace.Stream) *torchCache {
	pool := t.pool(id)
	pool.released = false
	i, found := slices.BinarySearchFunc(pool.caches[class], stream, func(c *torchCache, s trace.Stream) int {
		return cmp.Compare(c.stream, s)
	})
	if !found {
		c := &torchCache{id: int32(len(t.caches)), pool: id, class: class, stream: stream, searches: &pool.searches[class]}
		t.caches, pool.caches[class] = append(t.caches, c), slices.Insert(pool.caches[class], i, c)
	}
	return pool.caches[class][i]
}

// search takes the best fit out of the index. Only that one block is tested against the oversize rules.
func (t *torch) search(c *torchCache, size units.Bytes) chunks.ID {
	*c.searches++
	entry := c.free.Ceiling(size)
	if entry != fitindex.None && t.blocks.At(c.free.Value(entry)).Data.expandable {
		entry = t.passOverExpandable(c, entry)
	}
	if entry == fitindex.None || !t.Serves(c.free.Size(entry), size) {
		return chunks.None
	}
	id := c.free.Value(entry)
	c.free.Remove(entry)
	return id
}

// obtain gets a block from the driver, giving idle memory back in steps until it succeeds.
func (t *torch) obtain(c *torchCache, size units.Bytes) (chunks.ID, error) {
	if t.gcThreshold > 0 && t.capped {
		t.collectGarbage()
	}
	id, err := t.grow(c, size)
	if isOutOfMemory(err) && t.releaseOversize(c, size) {
		id, err = t.grow(c, size)
	}
	// A request for a private pool comes during a graph capture, when the device cannot be waited for.
	if isOutOfMemory(err) && c.pool == 0 {
		t.retries++
		t.env.Host.CompleteFrees()
		t.Trim(0)
		id, err = t.grow(c, size)
	}
	return id, err
}

// grow returns a new block of at least size bytes that is in no index.
func (t *torch) grow(c *torchCache, size units.Bytes) (chunks.ID, error) {
	segment := t.Segment(size)
	if c.class == torchLarge {
		segment = segment.RoundUp(t.largeGranule)
	}
	// PyTorch tests the nominal segment even where it is about to map more or less than that.
	if t.capped && t.env.Driver.Held()+segment > t.limit {
		return chunks.None, fmt.Errorf("%w: a segment of %v on top of %v would exceed the limit of %v",
			hw.ErrOutOfMemory, segment, t.env.Driver.Held(), t.limit)
	}
	if t.expandable {
		return t.expand(c, size)
	}
	base, err := t.env.Driver.Alloc(segment)
	if err != nil {
		return chunks.None, err
	}
	return t.addSegment(c, units.Extent{Address: base, Size: segment}, false), nil
}

// addSegment starts a segment or a range as one block that is in no index.
func (t *torch) addSegment(c *torchCache, extent units.Extent, expandable bool) chunks.ID {
	data := torchBlock{cache: c.id, expandable: expandable}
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
func (t *torch) cut(c *torchCache, id chunks.ID, size units.Bytes) chunks.ID {
	if t.baseAlignment > 0 && t.expandable && size >= 2*units.MiB {
		id = t.alignBase(c, id, size)
	}
	b := t.blocks.At(id)
	b.Data.state = torchLive
	rest := b.Size - size
	if rest >= torchconf.Granule && (c.class == torchSmall || t.expandable || rest > torchconf.LargestSmall && size < t.MaxSplit) {
		t.index(c, t.blocks.Split(id, size))
	}
	return id
}

// index makes a block free as it is.
func (t *torch) index(c *torchCache, id chunks.ID) {
	b := t.blocks.At(id)
	b.Data.state, b.Data.stamp = torchFree, *c.searches
	b.Data.entry = c.free.Insert(b.Size, uint64(b.Address)+b.Data.keyShift, id)
}

// coalesce makes a block free together with its free neighbours, and returns the whole.
func (t *torch) coalesce(c *torchCache, id chunks.ID) chunks.ID {
	b := t.blocks.At(id)
	if next := t.blocks.At(b.Next); next.Data.state == torchFree {
		c.free.Remove(next.Data.entry)
		t.blocks.Merge(id)
	}
	if prev := t.blocks.At(b.Prev); prev.Data.state == torchFree {
		c.free.Remove(prev.Data.entry)
		id = b.Prev
		t.blocks.Merge(id)
	}
	t.index(c, id)
	return id
}

func (t *torch) Prefetch(frees prefetch.Frees) prefetch.Sum {
	return t.blocks.Prefetch(t.bySlot, frees, func(own, neighbour *torchBlock) prefetch.Sum {
		return t.caches[own.cache].free.Prefetch(neighbour.entry)
	})
}
