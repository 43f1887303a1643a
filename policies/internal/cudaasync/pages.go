package cudaasync

import (
	"fmt"
	"iter"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/units"
)

// pages is the memory behind the pool's range. Pages are numbered from its base.
type pages struct {
	driver api.Driver
	base   units.Address
	size   units.Bytes
	// limit is the most that they may hold, or 0.
	limit  units.Bytes
	mapped []bool
}

// touched returns the numbers of the pages that an extent touches, end excluded.
func (p *pages) touched(e units.Extent) (first, end int) {
	return int(e.Address.Sub(p.base) / p.size), int(e.End().Sub(p.base).RoundUp(p.size) / p.size)
}

func (p *pages) extent(first, count int) units.Extent {
	return units.Extent{Address: p.base.Add(units.Bytes(first) * p.size), Size: units.Bytes(count) * p.size}
}

func (p *pages) allMapped(e units.Extent) bool {
	first, end := p.touched(e)
	return end <= len(p.mapped) && !slices.Contains(p.mapped[first:end], false)
}

// idle yields the mapped pages that lie wholly in holes, from the top of each.
func (p *pages) idle(holes iter.Seq[units.Extent]) iter.Seq[int] {
	return func(yield func(int) bool) {
		for free := range holes {
			first, end := int(free.Address.Sub(p.base).RoundUp(p.size)/p.size), int(free.End().Sub(p.base)/p.size)
			for page := min(end, len(p.mapped)) - 1; page >= first; page-- {
				if p.mapped[page] && !yield(page) {
					return
				}
			}
		}
	}
}

// provide puts memory behind a block: the idle pages of the holes while they last, then new ones.
func (p *pages) provide(block units.Extent, holes iter.Seq[units.Extent]) error {
	if most := p.driver.Held() + p.driver.Available(); block.Size > most {
		return fmt.Errorf("%w: a block of %v is above the %v that the pool can have", hw.ErrOutOfMemory, block.Size, most)
	}
	if err := heapcore.CheckPieces(block.End().Sub(p.base), p.size, "the pool's pages"); err != nil {
		return err
	}
	first, end := p.touched(block)
	p.mapped = append(p.mapped, make([]bool, max(end-len(p.mapped), 0))...)
	// lacking moves first on to the block's next page without memory, if there is one.
	lacking := func() bool {
		for first < end && p.mapped[first] {
			first++
		}
		return first < end
	}
	if !lacking() {
		return nil
	}
	for page := range p.idle(holes) {
		p.driver.Remap(p.extent(page, 1), p.extent(first, 1).Address, p.size)
		if p.mapped[page], p.mapped[first] = false, true; !lacking() {
			break
		}
	}
	for lacking() {
		count := slices.Index(p.mapped[first:end], true)
		if count < 0 {
			count = end - first
		}
		if err := p.grow(first, count); err != nil {
			return err
		}
	}
	return nil
}

func (p *pages) grow(first, count int) error {
	run := p.extent(first, count)
	if need := p.driver.Held() + run.Size; p.limit > 0 && need > p.limit {
		return fmt.Errorf("%w: the pool would need %v, and its memory fraction allows %v", hw.ErrOutOfMemory, need, p.limit)
	}
	if err := p.driver.Map(run, p.size); err != nil {
		return err
	}
	for page := range count {
		p.mapped[first+page] = true
	}
	return nil
}

// release gives the idle pages of the holes back to the driver.
func (p *pages) release(holes iter.Seq[units.Extent]) {
	for page := range p.idle(holes) {
		p.driver.Unmap(p.extent(page, 1), p.size)
		p.mapped[page] = false
	}
}
