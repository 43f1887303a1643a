package torch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/units"
)

// An expandable segment is a range of addresses, larger than the device, cut into blocks like any
// segment. Its unmapped blocks begin and end on pages, which count from the base of the range.

func (t *allocator) page(c *cache) units.Bytes {
	if c.class == smallClass {
		return t.SmallSegment.RoundUp(t.env.PageSize)
	}
	return t.largePage.RoundUp(t.env.PageSize)
}

func (t *allocator) rangeSize(c *cache) units.Bytes {
	size := (t.env.DeviceBytes + t.env.DeviceBytes/8).RoundUp(t.page(c))
	if most := t.env.MaxRegionSize; most > 0 && size > most {
		return most.RoundDown(t.page(c))
	}
	return size
}

// passOverExpandable moves on from a best fit that is expandable. PyTorch adds to a block's size
// the unmapped addresses after it, so it prefers a hole inside a range to the block at its end,
// but stops at the first block that is no smaller. With the option off, it skips expandable blocks.
func (t *allocator) passOverExpandable(c *cache, entry blockindex.Handle) blockindex.Handle {
	for entry != blockindex.None {
		b := t.blocks.At(c.free.Value(entry))
		// The blocks that follow are no smaller, so none beats one without unmapped addresses.
		if !b.Data.expandable || t.expands(c) && t.blocks.At(b.Next).Data.state != stateUnmapped {
			break
		}
		next := c.free.Next(entry)
		if t.expands(c) && (next == blockindex.None || t.sizeWithUnmapped(c.free.Value(next)) >= t.sizeWithUnmapped(c.free.Value(entry))) {
			break
		}
		entry = next
	}
	return entry
}

func (t *allocator) sizeWithUnmapped(id chunks.ID) units.Bytes {
	b := t.blocks.At(id)
	if next := t.blocks.At(b.Next); next.Data.state == stateUnmapped {
		return b.Size + next.Size
	}
	return b.Size
}

// expand maps pages until a free block has size bytes, and takes it out of the index. Pages that
// were mapped before a failure stay.
func (t *allocator) expand(c *cache, size units.Bytes) (id chunks.ID, err error) {
	if id = t.findRoom(c, size); id == chunks.None {
		if id, err = t.reserveRange(c, size); err != nil {
			return chunks.None, err
		}
	}
	if t.blocks.At(id).Data.state == stateUnmapped {
		unused := id
		// PyTorch keeps an empty range for the next request. A new one does as well, and lets a
		// recording tell its base, which shows only when pages are mapped.
		if id, err = t.mapPages(c, id, size); err != nil && t.blocks.At(unused).Whole() {
			t.removeUnmapped(c, unused)
			t.dropRange(c, unused)
		}
	}
	for err == nil && t.blocks.At(id).Size < size {
		b := t.blocks.At(id)
		id, err = t.mapPages(c, b.Next, size-b.Size)
	}
	if err != nil {
		return chunks.None, err
	}
	c.free.Remove(t.blocks.At(id).Data.entry)
	return id, nil
}

// findRoom returns the start of the lowest run of free and unmapped blocks that has size bytes
// and is not all mapped.
func (t *allocator) findRoom(c *cache, size units.Bytes) chunks.ID {
	for _, start := range c.unmapped {
		if prev := t.blocks.At(start).Prev; t.blocks.At(prev).Data.state == stateFree {
			start = prev
		}
		room := units.Bytes(0)
		for b := t.blocks.At(start); b.Data.state != stateLive; b = t.blocks.At(b.Next) {
			if room += b.Size; room >= size {
				return start
			}
		}
	}
	return chunks.None
}

func (t *allocator) reserveRange(c *cache, request units.Bytes) (chunks.ID, error) {
	size := t.rangeSize(c)
	if request > size {
		return chunks.None, fmt.Errorf("%w: %v exceeds an expandable segment's range of %v", hw.ErrOutOfMemory, request, size)
	}
	base, err := t.env.Driver.Reserve(size)
	if err != nil {
		return chunks.None, err
	}
	id := t.addSegment(c, units.Extent{Address: base, Size: size}, true)
	t.addUnmapped(c, id)
	return id, nil
}

// mapPages maps up to size bytes, in whole pages, at the start of an unmapped block. It returns
// the free block that they become part of.
func (t *allocator) mapPages(c *cache, id chunks.ID, size units.Bytes) (chunks.ID, error) {
	b := *t.blocks.At(id)
	size = min(size.RoundUp(t.page(c)), b.Size)
	if err := t.env.Driver.Map(units.Extent{Address: b.Address, Size: size}, t.page(c)); err != nil {
		return chunks.None, err
	}
	t.removeUnmapped(c, id)
	if size < b.Size {
		t.addUnmapped(c, t.blocks.Split(id, size))
	}
	return t.coalesce(c, id), nil
}

// unmap gives back the whole pages of a free block, and the range if nothing else is left of it.
func (t *allocator) unmap(c *cache, id chunks.ID) {
	b, page := *t.blocks.At(id), t.page(c)
	head := t.offsetInRange(c, b.Address)
	head = head.RoundUp(page) - head
	if b.Size < head+page {
		return
	}
	size := (b.Size - head).RoundDown(page)
	t.env.Driver.Unmap(units.Extent{Address: b.Address.Add(head), Size: size}, page)
	c.free.Remove(b.Data.entry)
	if head > 0 {
		low := id
		id = t.blocks.Split(low, head)
		t.index(c, low)
	}
	if head+size < b.Size {
		t.index(c, t.blocks.Split(id, size))
	}
	if next := t.blocks.At(id).Next; t.blocks.At(next).Data.state == stateUnmapped {
		t.removeUnmapped(c, next)
		t.blocks.Merge(id)
	}
	if prev := t.blocks.At(id).Prev; t.blocks.At(prev).Data.state == stateUnmapped {
		t.removeUnmapped(c, prev)
		t.blocks.Merge(prev)
		id = prev
	}
	if t.blocks.At(id).Whole() {
		t.dropRange(c, id)
	} else {
		t.addUnmapped(c, id)
	}
}

// dropRange gives back a range that is one unmapped block, which is in no index.
func (t *allocator) dropRange(c *cache, id chunks.ID) {
	base := t.blocks.At(id).Address
	t.env.Driver.Unreserve(base)
	c.ranges = slices.DeleteFunc(c.ranges, func(other units.Address) bool { return other == base })
	t.blocks.Remove(id)
}

func (t *allocator) offsetInRange(c *cache, address units.Address) units.Bytes {
	i, isBase := slices.BinarySearch(c.ranges, address)
	if isBase {
		return 0
	}
	return address.Sub(c.ranges[i-1])
}

func (t *allocator) addUnmapped(c *cache, id chunks.ID) {
	t.blocks.At(id).Data.state = stateUnmapped
	c.unmapped = slices.Insert(c.unmapped, t.placeOfUnmapped(c, id), id)
}

func (t *allocator) removeUnmapped(c *cache, id chunks.ID) {
	i := t.placeOfUnmapped(c, id)
	c.unmapped = slices.Delete(c.unmapped, i, i+1)
}

func (t *allocator) placeOfUnmapped(c *cache, id chunks.ID) int {
	i, _ := slices.BinarySearchFunc(c.unmapped, id, func(a, b chunks.ID) int {
		return cmp.Or(cmp.Compare(t.blocks.At(a).Address, t.blocks.At(b).Address), cmp.Compare(a, b))
	})
	return i
}

// alignBase frees the bytes of a block below torch_npu's alignment, if the request still fits above.
func (t *allocator) alignBase(c *cache, id chunks.ID, size units.Bytes) chunks.ID {
	b := t.blocks.At(id)
	skip := b.Padding(t.baseAlignment)
	if skip == 0 || skip+size > b.Size {
		return id
	}
	aligned := t.blocks.Split(id, skip)
	t.index(c, id)
	return aligned
}
