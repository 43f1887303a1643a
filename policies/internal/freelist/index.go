package freelist

import (
	"iter"
	"math/bits"

	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/units"
)

// Index is a placement rule: it holds the holes of a List and chooses among them.
type Index interface {
	Insert(size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle
	// Replace does what Remove and Insert would, for a hole that overlaps the old one.
	Replace(entry blockindex.Handle, size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle
	Remove(entry blockindex.Handle)
	// Find returns a hole of at least size bytes, or None.
	Find(size units.Bytes) chunks.ID
	Prefetch(entry blockindex.Handle) prefetch.Sum
}

// Lowest is an Index that chooses the lowest hole, and can drop all its holes at once.
type Lowest interface {
	Index
	Clear()
}

// BestFit chooses the smallest hole that fits, the lowest among equals.
func BestFit() Index { return new(bestFit) }

type bestFit struct{ blockindex.BySize }

func (x *bestFit) Find(size units.Bytes) chunks.ID {
	if entry := x.Ceiling(size); entry != blockindex.None {
		return x.Value(entry)
	}
	return chunks.None
}

func (x *bestFit) largest() units.Bytes {
	if entry := x.Largest(); entry != blockindex.None {
		return x.Size(entry)
	}
	return 0
}

// WorstFit chooses the largest hole, the lowest among equals.
func WorstFit() Index { return new(worstFit) }

type worstFit struct{ bestFit }

func (x *worstFit) Find(size units.Bytes) chunks.ID { return x.bestFit.Find(max(size, x.largest())) }

// FirstFit chooses the lowest hole that fits.
func FirstFit() Lowest { return new(blockindex.ByAddress) }

// GoodFit chooses as TLSF does, with 1<<fineness classes for each power of two.
func GoodFit(fineness uint) Index { return blockindex.NewByClass(fineness) }

// Gauge is an Index that also orders its holes by size.
type Gauge struct {
	Index
	bySize bestFit
	twins  []blockindex.Handle // the entries of bySize, by those of Index
}

// Largest returns the size of the largest hole, or 0.
func (g *Gauge) Largest() units.Bytes { return g.bySize.largest() }

// From yields holes from the smallest up and the lowest first among equals, starting with the first
// that has size bytes at a multiple of alignment.
func (g *Gauge) From(size, alignment units.Bytes) iter.Seq[chunks.ID] {
	return func(yield func(chunks.ID) bool) {
		for entry := g.bySize.CeilingAligned(size, alignment); entry != blockindex.None && yield(g.bySize.Value(entry)); {
			entry = g.bySize.Next(entry)
		}
	}
}

// Insert implements Index.
func (g *Gauge) Insert(size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle {
	entry := g.Index.Insert(size, offset, hole)
	*slots.At(&g.twins, entry) = g.bySize.Insert(size, offset, hole)
	return entry
}

// Replace implements Index.
func (g *Gauge) Replace(old blockindex.Handle, size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle {
	twin := g.bySize.Replace(g.twins[old], size, offset, hole)
	entry := g.Index.Replace(old, size, offset, hole)
	*slots.At(&g.twins, entry) = twin
	return entry
}

// Remove implements Index.
func (g *Gauge) Remove(entry blockindex.Handle) {
	g.bySize.Remove(g.twins[entry])
	g.Index.Remove(entry)
}

// newHoles is an Index that also lists, once each, the chunks that have become holes.
type newHoles struct {
	Index
	ids    []chunks.ID
	listed []bool // by ID
}

func (x *newHoles) Insert(size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle {
	x.note(hole)
	return x.Index.Insert(size, offset, hole)
}

func (x *newHoles) Replace(entry blockindex.Handle, size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle {
	x.note(hole)
	return x.Index.Replace(entry, size, offset, hole)
}

func (x *newHoles) note(hole chunks.ID) {
	if listed := slots.At(&x.listed, hole); !*listed {
		*listed, x.ids = true, append(x.ids, hole)
	}
}

// drain empties the list and returns it. It is good until the next hole comes.
func (x *newHoles) drain() (ids []chunks.ID) {
	ids, x.ids = x.ids, x.ids[:0]
	for _, id := range ids {
		x.listed[id] = false
	}
	return ids
}

// A buddy block is a power of two in size and lies at a multiple of its size. An interval divides
// into the fewest buddy blocks in just one way: they grow up to its pivot, the offset above its
// start with the most trailing zeros, and shrink from there on. So one hole stands for all its free
// buddy blocks, and a request takes one step however many blocks it splits.

// BuddyFit chooses the lowest hole with room for a block at a multiple of BuddyAlignment(size).
func BuddyFit() Lowest { return new(buddyFit) }

type buddyFit struct{ blockindex.ByAddress }

func (x *buddyFit) Insert(size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle {
	return x.ByAddress.Insert(Interval{Offset: units.Bytes(offset), Size: size}.BuddyRoom(), offset, hole)
}

func (x *buddyFit) Replace(entry blockindex.Handle, size units.Bytes, offset uint64, hole chunks.ID) blockindex.Handle {
	return x.ByAddress.Replace(entry, Interval{Offset: units.Bytes(offset), Size: size}.BuddyRoom(), offset, hole)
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

// BuddyRoom returns the largest size that fits the interval at a multiple of its BuddyAlignment.
func (r Interval) BuddyRoom() units.Bytes {
	if uint64(r.Offset^(r.Offset-1))>>1 >= uint64(r.Size-1) {
		return r.Size // The offset is aligned to at least the size.
	}
	rising, falling := r.BuddyBlocks()
	return units.Bytes(max(falling, 1<<(bits.Len64(rising>>1)&63)))
}
