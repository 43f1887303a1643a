package driver

import (
	"slices"
	"sort"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/units"
)

// space is a region or a range. Its runs are the parts with memory behind them: in address order,
// and never touching one another.
type space struct {
	units.Extent
	runs    []units.Extent
	handles handles
	mapped  units.Bytes
	serial  int64
	// slack is what rounding to pages added to a region.
	slack units.Bytes
	// piece is the space in the layout, if that placed it.
	piece   chunks.ID
	virtual bool
	// clipped marks a range that is shorter than its owner believes.
	clipped bool
}

func (s *space) clip(end units.Address) { s.Size, s.clipped = end.Sub(s.Address), true }

func (s *space) mappedEnd() units.Address {
	if len(s.runs) == 0 {
		return s.Address
	}
	return s.runs[len(s.runs)-1].End()
}

// firstEndingAfter returns the index of the first run that ends after address.
func (s *space) firstEndingAfter(address units.Address) int {
	return sort.Search(len(s.runs), func(i int) bool { return s.runs[i].End() > address })
}

// runHolding returns the index of the run that holds all of extent, or -1.
func (s *space) runHolding(extent units.Extent) int {
	i := s.firstEndingAfter(extent.Address)
	if i == len(s.runs) || s.runs[i].Address > extent.Address || s.runs[i].End().Sub(extent.Address) < extent.Size {
		return -1
	}
	return i
}

func (s *space) add(extent units.Extent) {
	from := s.firstEndingAfter(extent.Address)
	if extent.Address < s.Address || extent.End() > s.End() {
		fault("%v reaches outside its range %v", extent, s.Extent)
	}
	if from < len(s.runs) && s.runs[from].Address < extent.End() {
		fault("%v is already mapped, at %v", extent, s.runs[from])
	}
	s.mapped += extent.Size
	to := from
	if to < len(s.runs) && s.runs[to].Address == extent.End() {
		extent.Size += s.runs[to].Size
		to++
	}
	if from > 0 && s.runs[from-1].End() == extent.Address {
		from--
		extent = units.Extent{Address: s.runs[from].Address, Size: s.runs[from].Size + extent.Size}
	}
	s.runs = slices.Replace(s.runs, from, to, extent)
}

func (s *space) remove(extent units.Extent) {
	i := s.runHolding(extent)
	if i < 0 {
		fault("%v is not all mapped", extent)
	}
	s.mapped -= extent.Size
	run, kept := s.runs[i], make([]units.Extent, 0, 2)
	if run.Address < extent.Address {
		kept = append(kept, units.Extent{Address: run.Address, Size: extent.Address.Sub(run.Address)})
	}
	if extent.End() < run.End() {
		kept = append(kept, units.Extent{Address: extent.End(), Size: run.End().Sub(extent.End())})
	}
	s.runs = slices.Replace(s.runs, i, i+1, kept...)
}
