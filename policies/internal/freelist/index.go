package freelist

import (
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
func FirstFit() Index { return new(blockindex.ByAddress) }

// GoodFit chooses as TLSF does, with 1<<fineness classes for each power of two.
func GoodFit(fineness uint) Index { return blockindex.NewByClass(fineness) }

// Gauge is an Index that also knows the size of its largest hole.
type Gauge struct {
	Index
	bySize bestFit
	twins  []blockindex.Handle // the entries of bySize, by those of Index
}

// Largest returns the size of the largest hole, or 0.
func (g *Gauge) Largest() units.Bytes { return g.bySize.largest() }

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
