// Package xlapool knows how XLA's BFC allocator sizes its regions. The bfc policy follows the rule,
// and the reader of JAX profiles uses it to find the regions, which a profile does not record.
package xlapool

import (
	"iter"

	"github.com/allocsim/allocsim/units"
)

// Granule is what XLA rounds every size to.
const Granule units.Bytes = 256

const firstRegion = 2 * units.MiB

// Growth is the state of the rule that sizes regions.
type Growth struct {
	Limit units.Bytes
	// Pool is the sum of the regions' sizes.
	Pool units.Bytes

	page, next units.Bytes
	doubled    bool
}

// NewGrowth starts an empty pool on a driver that delivers whole pages.
func NewGrowth(limit, page units.Bytes, preallocate bool) Growth {
	next := limit
	if !preallocate {
		next = min(limit, firstRegion)
	}
	return Growth{Limit: limit, page: page, next: max(next, 1).RoundUp(Granule)}
}

// Room returns how much more the limit allows.
func (g *Growth) Room() units.Bytes { return max(0, g.Limit-g.Pool).RoundDown(Granule) }

// Sizes yields the region sizes to try for a rounded request, each after the driver has refused
// the one before. Even if it refuses all, the next region's target stays raised.
func (g *Growth) Sizes(request units.Bytes) iter.Seq[units.Bytes] {
	return func(yield func(units.Bytes) bool) {
		room := g.Room()
		if request > room {
			return
		}
		for g.doubled = false; g.next < request; g.next *= 2 {
			g.doubled = true
		}
		for size := min(g.next, room); size >= request; size = backOff(size) {
			if !yield(min(size.RoundUp(g.page), room)) {
				return
			}
		}
	}
}

// Add counts the region that the last size from Sizes gave.
func (g *Growth) Add(size units.Bytes) {
	g.Pool += size
	if !g.doubled && g.next <= units.MaxBytes {
		g.next *= 2
	}
}

// backOff multiplies in single precision as XLA does; double precision gives other sizes.
func backOff(size units.Bytes) units.Bytes {
	less := units.Bytes(float32(float32(size) * float32(0.9))).RoundUp(Granule)
	return min(less, size-Granule)
}
