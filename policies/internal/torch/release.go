package torch

import (
	"slices"

	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Trim is empty_cache. It leaves a private pool alone until the program has let go of that pool.
func (t *allocator) Trim(id model.Pool) {
	if id != 0 {
		t.pool(id).released = true
		t.recent = [2]*cache{} // so that a later request revives the pool
		t.releaseIdle(t.pools[id], smallClass, largeClass)
		return
	}
	t.releaseIdle(t.pools[0], largeClass, smallClass)
	for _, pool := range t.pools {
		if pool.released {
			t.releaseIdle(pool, smallClass, largeClass)
		}
	}
}

// releaseIdle frees the idle segments of each class, and then unmaps its idle pages.
func (t *allocator) releaseIdle(p *pool, classes ...sizeClass) {
	for _, class := range classes {
		blocks := t.freeBlocks(p.caches[class], func(b *chunks.Chunk[block]) bool { return b.Data.expandable || b.Whole() })
		expandable := blocks[:0]
		for _, id := range blocks {
			if t.blocks.At(id).Data.expandable {
				expandable = append(expandable, id)
			} else {
				t.freeSegment(id)
			}
		}
		for _, id := range expandable {
			t.unmap(t.caches[t.blocks.At(id).Data.cache], id)
		}
	}
}

// freeBlocks lists free blocks by stream, size and tie-break. The list is good until the next call.
func (t *allocator) freeBlocks(caches []*cache, want func(*chunks.Chunk[block]) bool) []chunks.ID {
	t.listed = t.listed[:0]
	for _, c := range caches {
		for entry := c.free.Smallest(); entry != blockindex.None; entry = c.free.Next(entry) {
			if id := c.free.Value(entry); want(t.blocks.At(id)) {
				t.listed = append(t.listed, id)
			}
		}
	}
	return t.listed
}

// freeSegment gives a segment that is one free block to the driver, and returns its size.
func (t *allocator) freeSegment(id chunks.ID) units.Bytes {
	b := *t.blocks.At(id)
	t.caches[b.Data.cache].free.Remove(b.Data.entry)
	t.blocks.Remove(id)
	t.env.Driver.Free(b.Address)
	return b.Size
}

func isIdleSegment(b *chunks.Chunk[block]) bool { return b.Whole() && !b.Data.expandable }

// releaseOversize frees one oversize block that is as large as the request or, failing that,
// smaller ones from the largest down. It reports whether they made up the request.
func (t *allocator) releaseOversize(c *cache, size units.Bytes) bool {
	wanted := max(size, t.MaxSplit)
	entry := c.free.Ceiling(wanted)
	switch {
	case entry == blockindex.None:
		entry = c.free.Largest()
	case !isIdleSegment(t.blocks.At(c.free.Value(entry))):
		entry = c.free.Prev(entry)
	}
	for wanted > 0 && entry != blockindex.None && c.free.Size(entry) >= t.MaxSplit {
		id := c.free.Value(entry)
		if entry = c.free.Prev(entry); isIdleSegment(t.blocks.At(id)) {
			wanted -= t.freeSegment(id)
			t.oversizeFreed++
		}
	}
	return wanted <= 0
}

// collectGarbage frees idle large segments while more than the threshold's share of the limit is
// held. Each pass takes all that have been passed over by at least the mean number of searches.
func (t *allocator) collectGarbage() {
	excess := t.env.Driver.Held() - units.Bytes(t.gcThreshold*float64(t.limit))
	if excess <= 0 {
		return
	}
	pool := t.pools[0]
	age := func(id chunks.ID) float64 {
		return float64(int32(pool.searches[largeClass] - t.blocks.At(id).Data.stamp))
	}
	idle := t.freeBlocks(pool.caches[largeClass], isIdleSegment)
	for excess > 0 && len(idle) > 0 {
		total := 0.0
		for _, id := range idle {
			total += age(id)
		}
		mean := total / float64(len(idle))
		idle = slices.DeleteFunc(idle, func(id chunks.ID) bool {
			old := age(id) >= mean
			if old {
				excess -= t.freeSegment(id)
				t.collected++
			}
			return old
		})
	}
}
