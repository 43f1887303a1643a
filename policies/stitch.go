package policies

import (
	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type stitchOptions struct {
	MinBlockSize  units.Bytes `option:"min_block_size" min:"1" help:"smaller requests go to the fallback"`
	MinStitchSize units.Bytes `option:"min_stitch_size" help:"a smaller request takes new memory rather than stitch, while there is any"`
	PageSize      units.Bytes `option:"page_size" min:"1" max:"1GiB" help:"size of a physical page, rounded up to the device's"`
	fallbackOptions
}

func (o *stitchOptions) Validate() error { return o.resolve() }

// stitcher serves large requests in whole physical pages, after GMLake (ASPLOS 2024). It takes the
// best fit if there is one. Otherwise it reserves a new range and remaps free pages into it, from
// the largest free blocks first, with new pages only for the shortfall. No live byte moves and
// nothing is copied; the price is the driver's unmap and map for each page.
//
// Invariants: chunks tile each range, and each is live, free (mapped) or gone (unmapped); no two
// neighbours are both free or both gone; a range that is all gone is given back. free indexes the
// free chunks. A request costs one index operation for each block that it stitches.
//
// Departure: GMLake maps a page into several ranges at once and caches the stitched ones. Here a
// page is in one range at a time, and stays in the last.
type stitcher struct {
	env      Env
	options  stitchOptions
	page     units.Bytes
	chunks   chunks.Table[stitchChunk]
	free     blockindex.BySize
	idle     units.Bytes
	live     []chunks.ID // by slot; None for a block of the fallback's
	fallback fallback

	stitches int64
	remapped units.Bytes
}

type stitchState uint8

const (
	stitchLive stitchState = iota
	stitchFree
	stitchGone
)

type stitchChunk struct {
	state stitchState
	entry blockindex.Handle
}

func init() {
	Register(Definition[stitchOptions]{
		Name:    "stitch",
		Summary: "remaps free pages into one new range with no copy, after GMLake",
		Defaults: stitchOptions{
			MinBlockSize: 8 * units.MiB, MinStitchSize: 32 * units.MiB, PageSize: 2 * units.MiB,
			fallbackOptions: fallbackOptions{Fallback: "best-fit"},
		},
		Variants: []string{"min_block_size=4KiB,min_stitch_size=0,page_size=1KiB", "page_size=6MiB,fallback=tlsf"},
		Traits:   func(o stitchOptions) Traits { return o.traits() },
		New: func(env Env, o stitchOptions) (Policy, error) {
			inner, err := newFallback(env, o.fallbackOptions)
			return &stitcher{env: env, options: o, page: o.PageSize.RoundUp(env.PageSize), fallback: inner}, err
		},
	})
}

func (s *stitcher) Alloc(r Request) (Placement, error) {
	*slots.At(&s.live, r.Slot) = chunks.None
	size := r.Size.RoundUp(s.page)
	tooLong := s.env.MaxRegionSize > 0 && size > s.env.MaxRegionSize
	if r.Size < s.options.MinBlockSize || s.env.PageSize%r.Alignment != 0 || tooLong {
		return s.fallback.alloc(r, s.unmapFree)
	}
	id, err := s.allocPages(size)
	if held := s.env.Driver.Held(); isOutOfMemory(err) {
		if s.fallback.trim(0); s.env.Driver.Held() < held {
			s.fallback.retries++
			id, err = s.allocPages(size)
		}
	}
	if err != nil {
		return Placement{}, err
	}
	s.live[r.Slot] = id
	return Placement{Address: s.chunks.At(id).Address, Size: size}, nil
}

func (s *stitcher) allocPages(size units.Bytes) (chunks.ID, error) {
	if fit := s.free.Ceiling(size); fit != blockindex.None {
		return s.take(fit, size), nil
	}
	var reused units.Bytes
	if size >= s.options.MinStitchSize || size > s.env.Driver.Available() {
		reused = min(s.idle, size)
	}
	base, err := s.env.Driver.Reserve(size)
	if err != nil {
		return chunks.None, err
	}
	// The new pages come first: only they can be refused, and nothing has to be undone.
	if reused < size {
		if err := s.env.Driver.Map(units.Extent{Address: base.Add(reused), Size: size - reused}, s.page); err != nil {
			s.env.Driver.Unreserve(base)
			return chunks.None, err
		}
	}
	if reused > 0 {
		s.gather(units.Extent{Address: base, Size: reused})
	}
	return s.chunks.Add(units.Extent{Address: base, Size: size}, stitchChunk{}), nil
}

// gather fills an extent with free pages.
func (s *stitcher) gather(into units.Extent) {
	s.stitches++
	s.remapped += into.Size
	for at := into.Address; at < into.End(); {
		largest := s.free.Largest()
		id := s.take(largest, min(s.free.Size(largest), into.End().Sub(at)))
		from := s.chunks.At(id).Extent()
		s.env.Driver.Remap(from, at, s.page)
		s.settle(id, stitchGone)
		at = at.Add(from.Size)
	}
}

// take makes the low end of a free chunk live.
func (s *stitcher) take(entry blockindex.Handle, size units.Bytes) chunks.ID {
	id := s.free.Value(entry)
	s.unindex(id)
	s.chunks.At(id).Data.state = stitchLive
	if s.chunks.At(id).Size > size {
		s.settle(s.chunks.Split(id, size), stitchFree)
	}
	return id
}

// settle makes a live chunk free or gone, and merges it with neighbours in that state.
func (s *stitcher) settle(id chunks.ID, state stitchState) {
	if next := s.chunks.At(id).Next; s.chunks.At(next).Data.state == state {
		s.unindex(next)
		s.chunks.Merge(id)
	}
	if prev := s.chunks.At(id).Prev; s.chunks.At(prev).Data.state == state {
		s.unindex(prev)
		s.chunks.Merge(prev)
		id = prev
	}
	c := s.chunks.At(id)
	c.Data.state = state
	if state == stitchFree {
		c.Data.entry = s.free.Insert(c.Size, uint64(c.Address), id)
		s.idle += c.Size
	} else if c.Whole() {
		s.env.Driver.Unreserve(c.Address)
		s.chunks.Remove(id)
	}
}

func (s *stitcher) unindex(id chunks.ID) {
	if c := s.chunks.At(id); c.Data.state == stitchFree {
		s.free.Remove(c.Data.entry)
		s.idle -= c.Size
	}
}

func (s *stitcher) Free(b Block) {
	if id := s.live[b.Slot]; id != chunks.None {
		s.settle(id, stitchFree)
	} else {
		s.fallback.policy.Free(b)
	}
}

// unmapFree returns every free page to the driver, and says whether there was any.
func (s *stitcher) unmapFree() bool {
	released := s.idle > 0
	for s.idle > 0 {
		largest := s.free.Largest()
		id := s.take(largest, s.free.Size(largest))
		s.env.Driver.Unmap(s.chunks.At(id).Extent(), s.page)
		s.settle(id, stitchGone)
	}
	return released
}

func (s *stitcher) Trim(pool trace.Pool) {
	s.unmapFree()
	s.fallback.trim(pool)
}

func (s *stitcher) Touch(slot trace.Slot) {
	if s.live[slot] == chunks.None {
		s.fallback.touch(slot)
	}
}

func (s *stitcher) Stats() Stats {
	stats := s.fallback.stats()
	stats.Other = map[string]float64{"stitches": float64(s.stitches), "bytes_remapped": float64(s.remapped)}
	return stats
}

func (s *stitcher) Prefetch(frees prefetch.Frees) prefetch.Sum {
	return s.fallback.prefetch(frees) + s.chunks.Prefetch(s.live, frees, func(_, neighbour *stitchChunk) prefetch.Sum {
		return s.free.Prefetch(neighbour.entry)
	})
}
