package policies

import (
	"cmp"
	"fmt"
	"math"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type stitchOptions struct {
	MinBlockSize  units.Bytes `option:"min_block_size" min:"1" help:"smaller requests go to the fallback" tune:"1MiB..256MiB"`
	MinStitchSize units.Bytes `option:"min_stitch_size" help:"a smaller request takes new memory rather than stitch, while there is any" tune:"1MiB..1GiB"`
	PageSize      units.Bytes `option:"page_size" min:"1" max:"1GiB" help:"blocks are whole pages of this size, rounded up to the device's" tune:"2MiB..64MiB"`
	GrowStep      units.Bytes `option:"grow_step" min:"1" help:"most memory in one physical handle, rounded up to whole pages; only whole handles can be remapped" tune:"2MiB..1GiB"`
	fallbackOptions
}

func (o *stitchOptions) Validate() error { return o.resolve() }

// stitcher serves large requests in whole physical pages, after GMLake (ASPLOS 2024). It takes the
// best fit if there is one. Otherwise it reserves a new range and remaps idle physical handles into
// it, from the largest free blocks first, with new ones only for the shortfall. No live byte moves
// and nothing is copied; the price is the driver's unmap and map for each handle.
//
// Large handles are cheap, but a block that ends inside one strands the rest of it. So once a quarter
// of the memory is taken, such a handle is first exchanged for two.
//
// Invariants: chunks tile each range, and each is live, free (mapped) or gone (unmapped); no two
// neighbours are both free or both gone; a range that is all gone is given back. free indexes the
// free chunks, and handles tile all that is mapped. A stitch may visit every free chunk.
//
// Departure: GMLake maps a page into several ranges at once and caches the stitched ones. Here a
// page is in one range at a time, and stays in the last.
type stitcher struct {
	env        Env
	options    stitchOptions
	page, step units.Bytes
	handles    btree.Map[units.Address, units.Bytes]
	chunks     chunks.Table[stitchChunk]
	free       blockindex.BySize
	live       []chunks.ID // by slot; None for a block of the fallback's
	fallback   fallback

	// reserved is the size of all ranges so far.
	reserved uint64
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
	// rank, added to an address of the chunk's range, orders chunks of one size: the newest range first.
	// The addresses alone are the driver's choice, and a real one would break ties differently from the model.
	rank  uint64
	entry blockindex.Handle
}

func init() {
	Register(Definition[stitchOptions]{
		Name:    "stitch",
		Summary: "remaps free pages into one new range with no copy, after GMLake",
		Defaults: stitchOptions{
			MinBlockSize: 8 * units.MiB, MinStitchSize: 32 * units.MiB, PageSize: 2 * units.MiB, GrowStep: 64 * units.MiB,
			fallbackOptions: fallbackOptions{Fallback: "best-fit"},
		},
		Variants: []string{"min_block_size=4KiB,min_stitch_size=0,page_size=1KiB", "page_size=6MiB,grow_step=8MiB,fallback=tlsf"},
		Traits:   func(o stitchOptions) Traits { return o.traits() },
		New: func(env Env, o stitchOptions) (Policy, error) {
			inner, err := newFallback(env, o.fallbackOptions)
			page := o.PageSize.RoundUp(env.PageSize)
			return &stitcher{env: env, options: o, page: page, step: o.GrowStep.RoundUp(page), fallback: inner}, err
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
	if isOutOfMemory(err) {
		// The fallback may have room in memory that it could not give back.
		if placement, refusal := s.fallback.policy.Alloc(r); refusal == nil {
			return placement, nil
		}
	}
	if err != nil {
		return Placement{}, err
	}
	s.live[r.Slot] = id
	return Placement{Address: s.chunks.At(id).Address, Size: size}, nil
}

func (s *stitcher) allocPages(size units.Bytes) (chunks.ID, error) {
	if s.free.Ceiling(size) == blockindex.None {
		if err := s.assemble(size); err != nil {
			return chunks.None, err
		}
	}
	fit := s.free.Ceiling(size)
	if driver := s.env.Driver; driver.Available() < 3*driver.Held() {
		chunk := s.chunks.At(s.free.Value(fit)).Extent()
		if err := s.cutHandle(chunk, chunk.Address.Add(size)); err != nil {
			return chunks.None, err
		}
	}
	return s.take(fit, size), nil
}

// assemble makes a new range that is one free chunk of at least size bytes.
func (s *stitcher) assemble(size units.Bytes) error {
	var runs []idleRun
	var reused units.Bytes
	if size >= s.options.MinStitchSize || size > s.env.Driver.Available() {
		runs, reused = s.idleRuns(size, cmp.Or(s.env.MaxRegionSize, math.MaxInt64))
	}
	size = max(size, reused)
	base, err := s.env.Driver.Reserve(size)
	if err != nil {
		return err
	}
	// The new pages come first: only they can be refused, and nothing has to be undone.
	if err := s.mapNew(units.Extent{Address: base.Add(reused), Size: size - reused}); err != nil {
		s.env.Driver.Unreserve(base)
		return err
	}
	if reused > 0 {
		s.stitches++
		s.remapped += reused
	}
	at := base
	for _, run := range runs {
		s.vacate(run, func(handle units.Extent) {
			s.env.Driver.Remap(handle, at, handle.Size)
			s.handles.Set(at, handle.Size)
			at = at.Add(handle.Size)
		})
	}
	s.reserved += uint64(size)
	s.settle(s.chunks.Add(units.Extent{Address: base, Size: size}, stitchChunk{rank: math.MaxInt64 - s.reserved - uint64(base)}), stitchFree)
	return nil
}

// mapNew puts new memory behind all of an extent or none of it: whole steps, then one handle for the rest.
func (s *stitcher) mapNew(extent units.Extent) error {
	steps := units.Extent{Address: extent.Address, Size: extent.Size.RoundDown(s.step)}
	if extent.Size > s.env.Driver.Available() {
		steps.Size = 0 // so that the driver refuses all of it, in one call
	}
	if steps.Size > 0 {
		if err := heapcore.CheckPieces(s.env.Driver.Held()+steps.Size, s.step, "grow_step"); err != nil {
			return err
		}
		if err := s.env.Driver.Map(steps, s.step); err != nil {
			return err
		}
	}
	if rest := extent.Size - steps.Size; rest > 0 {
		if err := s.env.Driver.Map(units.Extent{Address: steps.End(), Size: rest}, rest); err != nil {
			if steps.Size > 0 {
				s.env.Driver.Unmap(steps, s.step)
			}
			return err
		}
		s.handles.Set(steps.End(), rest)
	}
	for at := steps.Address; at < steps.End(); at = at.Add(s.step) {
		s.handles.Set(at, s.step)
	}
	return nil
}

// cutHandle makes a handle end at an address, if the one there lies wholly in a free chunk.
func (s *stitcher) cutHandle(chunk units.Extent, at units.Address) error {
	var handle units.Extent
	s.handles.Descend(at-1, func(start units.Address, size units.Bytes) bool {
		handle = units.Extent{Address: start, Size: size}
		return false
	})
	if handle.End() == at || handle.Address < chunk.Address || handle.End() > chunk.End() {
		return nil
	}
	s.env.Driver.Unmap(handle, handle.Size)
	low, high := units.Extent{Address: handle.Address, Size: at.Sub(handle.Address)}, units.Extent{Address: at, Size: handle.End().Sub(at)}
	if err := cmp.Or(s.mapNew(low), s.mapNew(high)); err != nil {
		// This is a fault and no refusal, since the chunk has lost memory that it claims to have.
		return fmt.Errorf("the driver did not return the memory that it was just given: %s", err.Error())
	}
	return nil
}

// idleRun is a row of whole handles within a free chunk.
type idleRun struct {
	units.Extent
	chunk chunks.ID
}

// idleRuns finds idle handles, in the largest chunks first, until they hold want bytes. They never hold more than most.
func (s *stitcher) idleRuns(want, most units.Bytes) (runs []idleRun, total units.Bytes) {
	for entry := s.free.Largest(); entry != blockindex.None && total < want; entry = s.free.Prev(entry) {
		run := idleRun{chunk: s.free.Value(entry)}
		chunk := s.chunks.At(run.chunk).Extent()
		s.handles.Ascend(chunk.Address, func(start units.Address, size units.Bytes) bool {
			if start.Add(size) > chunk.End() || total+size > most {
				return false
			}
			run.Address, run.Size, total = cmp.Or(run.Address, start), run.Size+size, total+size
			return total < want
		})
		if run.Size > 0 {
			runs = append(runs, run)
		}
	}
	return runs, total
}

// vacate has each handle of a run taken away, and marks the run as gone.
func (s *stitcher) vacate(run idleRun, takeAway func(handle units.Extent)) {
	for at := run.Address; at < run.End(); {
		size, _ := s.handles.Delete(at)
		takeAway(units.Extent{Address: at, Size: size})
		at = at.Add(size)
	}
	id := run.chunk
	if head := run.Address.Sub(s.chunks.At(id).Address); head > 0 {
		low := s.take(s.chunks.At(id).Data.entry, head)
		id = s.take(s.chunks.At(s.chunks.At(low).Next).Data.entry, run.Size)
		s.settle(low, stitchFree)
	} else {
		s.take(s.chunks.At(id).Data.entry, run.Size)
	}
	s.settle(id, stitchGone)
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
		c.Data.entry = s.free.Insert(c.Size, c.Data.rank+uint64(c.Address), id)
	} else if c.Whole() {
		s.env.Driver.Unreserve(c.Address)
		s.chunks.Remove(id)
	}
}

func (s *stitcher) unindex(id chunks.ID) {
	if c := s.chunks.At(id); c.Data.state == stitchFree {
		s.free.Remove(c.Data.entry)
	}
}

func (s *stitcher) Free(b Block) {
	if id := s.live[b.Slot]; id != chunks.None {
		s.settle(id, stitchFree)
	} else {
		s.fallback.policy.Free(b)
	}
}

// unmapFree returns every idle handle to the driver, and says whether there was any.
func (s *stitcher) unmapFree() bool {
	runs, total := s.idleRuns(math.MaxInt64, math.MaxInt64)
	for _, run := range runs {
		s.vacate(run, func(handle units.Extent) { s.env.Driver.Unmap(handle, handle.Size) })
	}
	return total > 0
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

func (s *stitcher) FreeRequested(b Block) {
	if s.live[b.Slot] == chunks.None {
		s.fallback.freeRequested(b)
	}
}

func (s *stitcher) Synchronized() { s.fallback.synchronized() }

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
