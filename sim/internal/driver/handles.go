package driver

import (
	"cmp"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/units"
)

// handles lists the physical handles that are mapped in a range, in address order. A real driver
// unmaps a handle only whole, and charges for each.
type handles []handleRow

// handleRow is handles of one size, side by side. The size is 0 for memory that was adopted from a
// recording, which does not tell it.
type handleRow struct {
	units.Extent
	size units.Bytes
}

func (h handles) firstEndingAfter(address units.Address) int {
	return sort.Search(len(h), func(i int) bool { return h[i].End() > address })
}

// add enters a row that overlaps no other.
func (h *handles) add(row handleRow) {
	i := h.firstEndingAfter(row.Address)
	if i > 0 && (*h)[i-1].End() == row.Address && (*h)[i-1].size == row.size {
		(*h)[i-1].Size += row.Size
		return
	}
	*h = slices.Insert(*h, i, row)
}

// take removes and returns the handles behind an extent that is all mapped. Those of unknown size
// are taken to have the size that the caller gives.
func (h *handles) take(extent units.Extent, assumed units.Bytes) []handleRow {
	from := h.splitAt(extent.Address)
	to := h.splitAt(extent.End())
	taken := slices.Clone((*h)[from:to])
	for i := range taken {
		taken[i].size = cmp.Or(taken[i].size, assumed)
	}
	*h = slices.Delete(*h, from, to)
	return taken
}

// splitAt makes sure that no row crosses an address, and returns the index of the first row after it.
func (h *handles) splitAt(address units.Address) int {
	i := h.firstEndingAfter(address)
	if i == len(*h) || (*h)[i].Address >= address {
		return i
	}
	row := (*h)[i]
	head := address.Sub(row.Address)
	if row.size > 0 && head%row.size != 0 {
		fault("%v is inside a physical handle of %v, which can only be unmapped whole", address, row.size)
	}
	(*h)[i].Size = head
	*h = slices.Insert(*h, i+1, handleRow{Extent: units.Extent{Address: address, Size: row.Size - head}, size: row.size})
	return i + 1
}
