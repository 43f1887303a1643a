package planner

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// item is a buffer with its lifetime counted in sections. A section is a moment just before some
// buffer ends at which the set of live buffers has stopped growing. Two buffers are live together
// exactly if they share a section.
type item struct {
	// first and end are the half-open range of sections.
	first, end int
	// size includes pad: the bytes after the buffer at which alignment lets no other begin.
	size, pad units.Bytes
	alignment units.Bytes
	// buffer is the index in the caller's list.
	buffer int
}

func (it item) length() int           { return it.end - it.first }
func (it item) padded() units.Bytes   { return it.size }
func (it item) unpadded() units.Bytes { return it.size - it.pad }

// itemsOf returns the buffers that can collide, ordered by first section, then longest, then largest.
func itemsOf(buffers []Buffer) []item {
	items := make([]item, 0, len(buffers))
	var common units.Bytes
	for i, b := range buffers {
		if b.Size > 0 && b.Lower < b.Upper {
			items = append(items, item{alignment: max(b.Alignment, 1), buffer: i})
			common = gcd(common, max(b.Alignment, 1))
		}
	}
	moments := sectionMoments(buffers, items)
	for i := range items {
		it, b := &items[i], buffers[items[i].buffer]
		it.first, _ = slices.BinarySearch(moments, b.Lower)
		it.end, _ = slices.BinarySearch(moments, b.Upper)
		it.size = b.Size.RoundUp(common)
		it.pad = it.size - b.Size
	}
	slices.SortFunc(items, func(a, b item) int {
		if a.first != b.first {
			return a.first - b.first
		}
		return cmp.Or(b.end-a.end, cmp.Compare(b.size, a.size), a.buffer-b.buffer)
	})
	return items
}

// sectionMoments returns the time of each section: the last beginning before each ending.
func sectionMoments(buffers []Buffer, items []item) []int64 {
	lowers, uppers := make([]int64, len(items)), make([]int64, len(items))
	for i, it := range items {
		lowers[i], uppers[i] = buffers[it.buffer].Lower, buffers[it.buffer].Upper
	}
	slices.Sort(lowers)
	slices.Sort(uppers)
	var moments []int64
	begun := 0
	for _, upper := range uppers {
		before := begun
		for begun < len(lowers) && lowers[begun] < upper {
			begun++
		}
		if begun > before {
			moments = append(moments, lowers[begun-1])
		}
	}
	return moments
}

func sectionCount(items []item) int {
	count := 0
	for _, it := range items {
		count = max(count, it.end)
	}
	return count
}

// loads returns the live bytes of each section.
func loads(items []item, size func(item) units.Bytes) []units.Bytes {
	load := make([]units.Bytes, sectionCount(items)+1)
	for _, it := range items {
		load[it.first] += size(it)
		load[it.end] -= size(it)
	}
	for s := 1; s < len(load); s++ {
		load[s] += load[s-1]
	}
	return load
}

func peakLive(items []item, size func(item) units.Bytes) units.Bytes {
	return slices.Max(loads(items, size))
}

func heightOf(items []item, offsets []units.Bytes) units.Bytes {
	var height units.Bytes
	for i, it := range items {
		height = max(height, offsets[i]+it.unpadded())
	}
	return height
}

func gcd(a, b units.Bytes) units.Bytes {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// CommonMultiple returns the least alignment that meets two others.
func CommonMultiple(a, b units.Bytes) units.Bytes { return a / gcd(a, b) * b }

// logOne is the value of log2 for a factor of two.
const logOne = 1 << 10

// log2 approximates the logarithm of a positive number in fixed point. Floating point would round
// differently from one processor to the next, and so change plans.
func log2(n int64) int64 {
	whole := bits.Len64(uint64(n)) - 1
	fraction := uint64(n) << (64 - whole) >> (64 - 10)
	return int64(whole)*logOne + int64(fraction)
}

// identity returns 0, 1, ... n-1.
func identity(n int) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	return order
}
