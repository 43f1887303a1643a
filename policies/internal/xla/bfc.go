// Package xla models XLA's "best fit with coalescing" allocator, as JAX 0.11.2 sets it up on a GPU.
//
// A request, rounded to 256 bytes, takes the low end of the smallest free chunk that holds it, the
// lowest of equals. The chunk is split only if the remainder is as large as the request or as the waste
// cap. If none fits, a region is added: the whole limit at once, or in doubling steps. XLA's bins
// do not affect placement, so there are none here.
//
// Invariants: chunks tile each region; no two free chunks are neighbours; every free chunk is in
// the index, except the free top of a partitioned pool (the gap), which is tried last.
// An operation takes constant time, or O(log n) among many free chunks of nearly one size or for a larger alignment.
//
// Departures: no request is for collective memory, which fills a partitioned pool from the top.
// Where XLA would abort on adding a second region to such a pool, the request fails. The wait for
// other threads' frees is a wait for pending frees. A device's alignment above 256 is the granule.
package xla

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/xlapool"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/units"
)

type bfc struct {
	driver api.Driver
	host   api.Host
	growth xlapool.Growth

	granule, wasteCap, maxRegion units.Bytes
	partitioned, collects        bool

	chunks  chunks.Table[chunkState]
	index   blockindex.BySize
	gap     chunks.ID
	regions []chunks.ID // the lowest chunk of each, which no merge removes
	bySlot  []chunks.ID

	frees, retries int64
	// refusal is the driver's last: the reason why a preallocated pool is smaller than its limit.
	refusal error
}

type chunkState struct {
	entry blockindex.Handle
	free  bool
}

// Options are the settings that JAX passes to the allocator.
type Options struct {
	Preallocate bool    `option:"preallocate" help:"take the whole limit at the first request (XLA_PYTHON_CLIENT_PREALLOCATE)"`
	MemFraction float64 `option:"mem_fraction" help:"the limit as a share of the device (XLA_CLIENT_MEM_FRACTION); 0 keeps the run's limit, or takes 0.75" min:"0" max:"1" tune:"0.5..1"`
	Partitioned bool    `option:"spatial_partitioning" help:"try the free top of a preallocated pool last, as XLA does since June 2026"`
	Collects    bool    `option:"garbage_collection" help:"return empty regions to the driver before failing" model:"only"`
	WasteShare  float64 `option:"fragmentation_fraction" help:"a rest of this share of the limit is always split off; 0 means 128MiB" min:"0" max:"1" tune:"0.00001..0.1" model:"only"`
}

const (
	defaultMemFraction = 0.75
	defaultWasteCap    = 128 * units.MiB
)

// BFC defines the policy bfc.
var BFC = api.Definition[Options]{
	Name:     "bfc",
	Summary:  "XLA's best-fit allocator, as JAX uses it",
	Defaults: Options{Preallocate: true, Partitioned: true},
	New:      newBFC,
	Traits:   func(Options) api.Traits { return api.Traits{OwnLimit: true} },
	Variants: []string{
		"preallocate=false", "spatial_partitioning=false,fragmentation_fraction=0.0001",
		"preallocate=false,garbage_collection=true",
	},
}

func newBFC(env api.Env, o Options) (api.Policy, error) {
	limit := env.Limit
	if limit == 0 || o.MemFraction > 0 {
		// The fraction reaches XLA in single precision.
		fraction := float64(float32(cmp.Or(o.MemFraction, defaultMemFraction)))
		limit = max(1, units.Bytes(float64(env.DeviceBytes)*fraction)).RoundUp(env.PageSize)
	}
	b := &bfc{
		driver: env.Driver, host: env.Host, growth: xlapool.NewGrowth(limit, env.PageSize, o.Preallocate),
		granule: max(xlapool.Granule, env.Alignment), wasteCap: defaultWasteCap, maxRegion: env.MaxRegionSize,
		partitioned: o.Preallocate && o.Partitioned, collects: o.Collects,
	}
	if o.WasteShare > 0 {
		b.wasteCap = max(1, units.Bytes(o.WasteShare*float64(limit)))
	}
	return b, nil
}

func (b *bfc) Alloc(r api.Request) (api.Placement, error) {
	size := r.Size.RoundUp(b.granule)
	id := b.find(size, r.Alignment)
	if id == chunks.None {
		var err error
		if id, err = b.makeRoom(size, r.Alignment); err != nil {
			return api.Placement{}, err
		}
	}
	b.withdraw(id)
	c := b.chunks.At(id)
	if pad := c.Padding(r.Alignment); pad > 0 {
		aligned := b.chunks.Split(id, pad)
		b.offer(id)
		id, c = aligned, b.chunks.At(aligned)
	}
	placed := api.Placement{Address: c.Address, Size: c.Size}
	if remainder := c.Size - size; remainder >= size || remainder >= b.wasteCap {
		b.offer(b.chunks.Split(id, size))
		placed.Size = size
	}
	*slots.At(&b.bySlot, r.Slot) = id
	return placed, nil
}

func (b *bfc) Free(block api.Block) {
	b.frees++
	id := b.bySlot[block.Slot]
	c := b.chunks.At(id)
	// Both neighbours are read first, so that their cache misses overlap.
	joinsNext, joinsPrev := b.chunks.At(c.Next).Data.free, b.chunks.At(c.Prev).Data.free
	if joinsNext {
		b.withdraw(c.Next)
		b.chunks.Merge(id)
	}
	if joinsPrev {
		id = c.Prev
		b.withdraw(id)
		b.chunks.Merge(id)
	}
	b.offer(id)
}

func (b *bfc) Stats() api.Stats {
	return api.Stats{Retries: b.retries, Reservations: &api.ReservationStats{}, Limit: b.growth.Limit}
}

func (b *bfc) find(size, alignment units.Bytes) chunks.ID {
	if entry := b.index.CeilingAligned(size, alignment); entry != blockindex.None {
		return b.index.Value(entry)
	}
	if b.gap != chunks.None && b.chunks.At(b.gap).Fits(size, alignment) {
		return b.gap
	}
	return chunks.None
}

// offer makes a chunk free and withdraw takes it back.
func (b *bfc) offer(id chunks.ID) {
	c := b.chunks.At(id)
	c.Data.free = true
	if b.partitioned && c.Next == chunks.None {
		b.gap = id
	} else {
		c.Data.entry = b.index.Insert(c.Size, uint64(c.Address), id)
	}
}

func (b *bfc) withdraw(id chunks.ID) {
	c := b.chunks.At(id)
	c.Data.free = false
	if id == b.gap {
		b.gap = chunks.None
	} else {
		b.index.Remove(c.Data.entry)
	}
}

// makeRoom goes through XLA's remedies in order until a chunk fits. A new region may not be
// enough, since it leaves no room for alignment; XLA then tries again as well. Garbage is
// collected only once, or such a region would be returned and added for ever.
func (b *bfc) makeRoom(size, alignment units.Bytes) (chunks.ID, error) {
	for mayCollect := b.collects; ; {
		err := b.extend(size)
		if errors.Is(err, hw.ErrOutOfMemory) && mayCollect && b.collect(size) {
			mayCollect = false
			b.retries++
			err = b.extend(size)
		}
		if err != nil && (!errors.Is(err, hw.ErrOutOfMemory) || !b.awaitFrees()) {
			return chunks.None, err
		}
		if id := b.find(size, alignment); id != chunks.None {
			return id, nil
		}
	}
}

func (b *bfc) extend(request units.Bytes) error {
	if request > b.growth.Room() {
		return fmt.Errorf("%w: no free chunk holds %v, and the pool has %v of its limit of %v",
			hw.ErrOutOfMemory, request, b.growth.Pool, b.growth.Limit)
	}
	if b.partitioned && len(b.regions) > 0 {
		return fmt.Errorf("%w; so the pool got only %v of its limit of %v, no free chunk holds %v, "+
			"and a partitioned pool cannot have a second region", b.refusal, b.growth.Pool, b.growth.Limit, request)
	}
	err := errors.New("no region size was tried")
	for size := range b.growth.Sizes(request) {
		if b.maxRegion > 0 && size/4 > max(b.maxRegion, request) {
			continue // The driver would refuse it at no cost, and the next size too.
		}
		var base units.Address
		if base, err = b.driver.Alloc(size); err == nil {
			b.growth.Add(size)
			id := b.chunks.Add(units.Extent{Address: base, Size: size}, chunkState{})
			b.regions = append(b.regions, id)
			b.offer(id)
		}
		if !errors.Is(err, hw.ErrOutOfMemory) {
			break
		}
		b.refusal = err
	}
	return err
}

// collect returns every empty region, unless the request could not be served even then.
func (b *bfc) collect(request units.Bytes) bool {
	isEmpty := func(id chunks.ID) bool { return b.chunks.At(id).Data.free && b.chunks.At(id).Whole() }
	var empty units.Bytes
	for _, id := range b.regions {
		if isEmpty(id) {
			empty += b.chunks.At(id).Size
		}
	}
	if empty == 0 || request > b.growth.Room()+empty {
		return false
	}
	kept := b.regions[:0]
	for _, id := range b.regions {
		if !isEmpty(id) {
			kept = append(kept, id)
			continue
		}
		b.withdraw(id)
		b.driver.Free(b.chunks.At(id).Address)
		b.chunks.Remove(id)
	}
	b.regions = kept
	b.growth.Pool -= empty
	return true
}

func (b *bfc) awaitFrees() bool {
	before := b.frees
	if b.host.CompleteFrees(); b.frees == before {
		return false
	}
	b.retries++
	return true
}

func (b *bfc) Prefetch(frees prefetch.Frees) prefetch.Sum {
	return b.chunks.Prefetch(b.bySlot, frees, func(_, neighbour *chunkState) prefetch.Sum { return b.index.Prefetch(neighbour.entry) })
}
