package snapshot

import (
	"slices"
	"sort"

	"github.com/allocsim/allocsim/units"
)

// span is a segment, or a stretch of mapped pages of an expandable one.
type span struct {
	units.Extent
	region int32
}

// spanSet is the memory that an allocator holds at one moment.
type spanSet struct {
	spans []span // by address; none overlap
	total units.Bytes
}

// after returns the index of the first span that ends above an address.
func (s *spanSet) after(address units.Address) int {
	return sort.Search(len(s.spans), func(i int) bool { return s.spans[i].End() > address })
}

// holding returns the span that an extent lies in, or nil.
func (s *spanSet) holding(extent units.Extent) *span {
	if i := s.after(extent.Address); i < len(s.spans) && s.spans[i].Address <= extent.Address && extent.End() <= s.spans[i].End() {
		return &s.spans[i]
	}
	return nil
}

// largestGap returns the longest stretch of an extent in which nothing is held.
func (s *spanSet) largestGap(extent units.Extent) (largest units.Bytes) {
	from := extent.Address
	for _, piece := range s.spans[s.after(from):] {
		if piece.Address >= extent.End() {
			break
		}
		largest, from = max(largest, max(from, piece.Address).Sub(from)), min(piece.End(), extent.End())
	}
	return max(largest, extent.End().Sub(from))
}

// add inserts a span and merges it with neighbours of the same region. It refuses one that overlaps
// another, and more bytes or spans than any device could hold, which bounds an insertion's time.
func (s *spanSet) add(piece span) bool {
	const mostSpans = 1 << 18
	first := s.after(piece.Address)
	end := first
	if end < len(s.spans) && s.spans[end].Address < piece.End() || s.total+piece.Size > units.MaxBytes || len(s.spans) >= mostSpans {
		return false
	}
	s.total += piece.Size
	if end < len(s.spans) && s.spans[end].region == piece.region && s.spans[end].Address == piece.End() {
		piece.Size += s.spans[end].Size
		end++
	}
	if first > 0 && s.spans[first-1].region == piece.region && s.spans[first-1].End() == piece.Address {
		first--
		piece.Address, piece.Size = s.spans[first].Address, piece.Size+s.spans[first].Size
	}
	s.spans = slices.Replace(s.spans, first, end, piece)
	return true
}

// remove takes out whatever is held of an extent.
func (s *spanSet) remove(extent units.Extent) {
	first := s.after(extent.Address)
	end := first
	var kept []span
	for ; end < len(s.spans) && s.spans[end].Address < extent.End(); end++ {
		piece := s.spans[end]
		from, to := max(piece.Address, extent.Address), min(piece.End(), extent.End())
		s.total -= to.Sub(from)
		if piece.Address < from {
			kept = append(kept, span{Extent: units.Extent{Address: piece.Address, Size: from.Sub(piece.Address)}, region: piece.region})
		}
		if to < piece.End() {
			kept = append(kept, span{Extent: units.Extent{Address: to, Size: piece.End().Sub(to)}, region: piece.region})
		}
	}
	s.spans = slices.Replace(s.spans, first, end, kept...)
}
