// Package torchconf holds what PyTorch's caching allocator derives from its settings alone: how a
// request is rounded, and which segment it gets. The snapshot reader and the policy share it.
package torchconf

import (
	"math/bits"

	"github.com/allocsim/allocsim/units"
)

// The allocator's fixed sizes, and its defaults.
const (
	// Granule is the least block, which every block is a multiple of.
	Granule units.Bytes = 512
	// LargestSmall is the largest rounded request that the small pool serves.
	LargestSmall = units.MiB
	// SmallSegment is a segment of the small pool, and a page of its expandable ranges.
	SmallSegment = 2 * units.MiB
	// OwnSegment is the rounded request from which a segment is made to measure.
	OwnSegment = 10 * units.MiB
	// DefaultLargeSegment is Sizes.LargeSegment unless it is set.
	DefaultLargeSegment = 20 * units.MiB
	// AscendPadding is what torch_npu adds to a request.
	AscendPadding units.Bytes = 32
	// Unlimited is Sizes.MaxSplit unless it is set. No block reaches it.
	Unlimited = 4 * units.MaxBytes
)

// Sizes are the settings that decide sizes.
type Sizes struct {
	Divisions Divisions
	// Padding is added to every request before it is rounded.
	Padding units.Bytes
	// LargeSegment is the segment that middling requests share, and the large expandable page.
	LargeSegment units.Bytes
	// MaxSplit is the size from which a block is oversize: it is never split, and serves only
	// requests that are at most OversizeSlack smaller.
	MaxSplit, OversizeSlack units.Bytes
	// These are the constants of the same names unless a model is given others. Granule is a power of two.
	Granule, LargestSmall, SmallSegment, OwnSegment units.Bytes
	// SegmentGranule is what a segment made to measure is a multiple of.
	SegmentGranule units.Bytes
}

// DefaultSizes returns PyTorch's defaults.
func DefaultSizes() Sizes {
	return Sizes{
		LargeSegment: DefaultLargeSegment, MaxSplit: Unlimited, OversizeSlack: DefaultLargeSegment,
		Granule: Granule, LargestSmall: LargestSmall, SmallSegment: SmallSegment, OwnSegment: OwnSegment, SegmentGranule: 2 * units.MiB,
	}
}

// Round returns the size of the block that a request needs.
func (s *Sizes) Round(request units.Bytes) units.Bytes {
	size := request + s.Padding
	log := bits.Len64(uint64(size)) - 1
	step := s.Granule
	if d := units.Bytes(s.Divisions[min(max(log-20, 0), len(s.Divisions)-1)]); d > 1 && size > s.Granule*d {
		step = 1 << log / d
	}
	return (size + step - 1) &^ (step - 1)
}

// Segment returns the size of the segment that a rounded request gets when nothing cached fits.
func (s *Sizes) Segment(rounded units.Bytes) units.Bytes {
	switch {
	case rounded <= s.LargestSmall && rounded <= s.SmallSegment:
		return s.SmallSegment
	case rounded < s.OwnSegment && rounded <= s.LargeSegment:
		return s.LargeSegment
	}
	return rounded.RoundUp(s.SegmentGranule)
}

// Serves reports whether a free block that is large enough may be used for a rounded request.
func (s *Sizes) Serves(block, rounded units.Bytes) bool {
	if rounded < s.MaxSplit {
		return block < s.MaxSplit
	}
	return block < rounded+s.OversizeSlack
}
