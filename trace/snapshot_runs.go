package trace

import (
	"slices"

	"github.com/allocsim/allocsim/units"
)

// heldRun is a segment, or a mapped run of an expandable one.
type heldRun struct {
	units.Extent
	region int32
}

// heldRuns is the memory that an allocator holds at one moment.
type heldRuns struct {
	runs  []heldRun // by address; none overlap
	total units.Bytes
}

// after returns the index of the first run that ends above an address.
func (h *heldRuns) after(address units.Address) int {
	low, high := 0, len(h.runs)
	for low < high {
		if middle := (low + high) / 2; h.runs[middle].End() > address {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// holding returns the run that an extent lies in, or nil.
func (h *heldRuns) holding(extent units.Extent) *heldRun {
	if i := h.after(extent.Address); i < len(h.runs) && h.runs[i].Address <= extent.Address && extent.End() <= h.runs[i].End() {
		return &h.runs[i]
	}
	return nil
}

// largestGap returns the longest stretch of an extent in which nothing is held.
func (h *heldRuns) largestGap(extent units.Extent) (largest units.Bytes) {
	from := extent.Address
	for _, run := range h.runs[h.after(from):] {
		if run.Address >= extent.End() {
			break
		}
		largest, from = max(largest, max(from, run.Address).Sub(from)), min(run.End(), extent.End())
	}
	return max(largest, extent.End().Sub(from))
}

// add takes a run in, joined with neighbours of its region. It reports false if the run overlaps one,
// or is more than any device could hold; that bounds the time which an insertion takes.
func (h *heldRuns) add(run heldRun) bool {
	const mostRuns = 1 << 18
	first := h.after(run.Address)
	end := first
	if end < len(h.runs) && h.runs[end].Address < run.End() || h.total+run.Size > units.MaxBytes || len(h.runs) >= mostRuns {
		return false
	}
	h.total += run.Size
	if end < len(h.runs) && h.runs[end].region == run.region && h.runs[end].Address == run.End() {
		run.Size += h.runs[end].Size
		end++
	}
	if first > 0 && h.runs[first-1].region == run.region && h.runs[first-1].End() == run.Address {
		first--
		run.Address, run.Size = h.runs[first].Address, run.Size+h.runs[first].Size
	}
	h.runs = slices.Replace(h.runs, first, end, run)
	return true
}

// remove takes out whatever is held of an extent.
func (h *heldRuns) remove(extent units.Extent) {
	first := h.after(extent.Address)
	end := first
	var kept []heldRun
	for ; end < len(h.runs) && h.runs[end].Address < extent.End(); end++ {
		run := h.runs[end]
		from, to := max(run.Address, extent.Address), min(run.End(), extent.End())
		h.total -= to.Sub(from)
		if run.Address < from {
			kept = append(kept, heldRun{Extent: units.Extent{Address: run.Address, Size: from.Sub(run.Address)}, region: run.region})
		}
		if to < run.End() {
			kept = append(kept, heldRun{Extent: units.Extent{Address: to, Size: run.End().Sub(to)}, region: run.region})
		}
	}
	h.runs = slices.Replace(h.runs, first, end, kept...)
}
