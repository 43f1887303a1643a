package freelist

import (
	"math/bits"

	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/units"
)

// A buddy block is a power of two in size and lies at a multiple of its size. An interval divides
// into the fewest buddy blocks in just one way: they grow up to its pivot, the offset above its
// start with the most trailing zeros, and shrink from there on. So one hole stands for all its free
// buddy blocks, and a request takes one step however many blocks it splits.

// BuddyFit chooses the lowest hole with room for a block at a multiple of BuddyAlignment(size).
func BuddyFit() Index { return new(buddyFit) }

type buddyFit struct{ blockindex.ByAddress }

func (x *buddyFit) Insert(size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle {
	return x.ByAddress.Insert(Interval{Offset: units.Bytes(offset), Size: size}.buddyRoom(), offset, hole)
}

func (x *buddyFit) Replace(entry blockindex.Handle, size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle {
	return x.ByAddress.Replace(entry, Interval{Offset: units.Bytes(offset), Size: size}.buddyRoom(), offset, hole)
}

// BuddyAlignment returns the size of the smallest buddy block that holds size bytes.
func BuddyAlignment(size units.Bytes) units.Bytes { return 1 << (bits.Len64(uint64(size-1)) & 63) }

// BuddyBlocks returns the sizes of the buddy blocks below and above the interval's pivot, as the set
// bits of two numbers.
func (r Interval) BuddyBlocks() (rising, falling uint64) {
	start, end := uint64(r.Offset), uint64(r.End())
	// The pivot is the end without the bits below the highest in which it differs from the start.
	falling = end & (1<<(bits.Len64((start^end)>>1)&63) - 1)
	return end - falling - start, falling
}

// buddyRoom returns the largest size that fits the interval at a multiple of its BuddyAlignment.
func (r Interval) buddyRoom() units.Bytes {
	if uint64(r.Offset^(r.Offset-1))>>1 >= uint64(r.Size-1) {
		return r.Size // The offset is aligned to at least the size.
	}
	rising, falling := r.BuddyBlocks()
	return units.Bytes(max(falling, 1<<(bits.Len64(rising>>1)&63)))
}
