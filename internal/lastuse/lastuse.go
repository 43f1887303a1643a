// Package lastuse remembers who last used each stretch of device memory, so that whoever gets it
// next can wait for them. What a use is, such as a stream and an event, is up to the caller.
package lastuse

import (
	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/units"
)

// Map has at most one use for each byte. The zero value is empty. An operation takes O(log n) time
// for each of the n stretches that it touches.
type Map[Use any] struct {
	// stretches never overlap. The key is the end, so a search by any address finds the one around it.
	stretches btree.Map[units.Address, stretch[Use]]
}

type stretch[Use any] struct {
	start units.Address
	use   Use
}

// Set makes a use the last one of all the bytes of an extent.
func (m *Map[Use]) Set(extent units.Extent, use Use) {
	m.Take(extent, nil)
	m.stretches.Set(extent.End(), stretch[Use]{start: extent.Address, use: use})
}

// Take forgets the uses of an extent's bytes. Unless visit is nil, it is told of each, in address
// order, with the part of the extent that it covered.
func (m *Map[Use]) Take(extent units.Extent, visit func(units.Extent, Use)) {
	for at := extent.Address; at < extent.End(); {
		end, s, found := m.firstEndingAfter(at)
		if !found || s.start >= extent.End() {
			return
		}
		if s.start < at {
			m.stretches.Set(at, s)
		}
		from := max(at, s.start)
		if at = min(end, extent.End()); at < end {
			m.stretches.Set(end, stretch[Use]{start: at, use: s.use})
		} else {
			m.stretches.Delete(end)
		}
		if visit != nil {
			visit(units.Extent{Address: from, Size: at.Sub(from)}, s.use)
		}
	}
}

func (m *Map[Use]) firstEndingAfter(address units.Address) (end units.Address, first stretch[Use], found bool) {
	m.stretches.Ascend(address+1, func(key units.Address, s stretch[Use]) bool {
		end, first, found = key, s, true
		return false
	})
	return end, first, found
}
