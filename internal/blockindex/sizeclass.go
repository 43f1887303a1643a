package blockindex

import (
	"math/bits"

	"github.com/allocsim/allocsim/units"
)

// sizeClass numbers a range of sizes, as TLSF's two levels do. A larger size never has a lower class.
type sizeClass int32

// noClass stands for no class.
const noClass sizeClass = -1

// classOf returns the class of a size when each power of two is cut into 1<<fineness equal parts.
// Sizes below 2<<fineness have a class each. The fineness is at most 6.
func classOf(size units.Bytes, fineness uint) sizeClass {
	fineness &= 7 // spares the shifts their checks
	shift := uint(bits.Len64(uint64(size)>>fineness|1)-1) & 63
	return sizeClass(uint64(shift)<<fineness + uint64(size)>>shift)
}

// classSet is a set of classes. The zero value is empty.
type classSet struct {
	summary uint64 // bit i: words[i] is not 0
	words   [64]uint64
}

// Add puts a class in the set.
func (s *classSet) Add(c sizeClass) {
	s.words[c>>6&63] |= 1 << (c & 63)
	s.summary |= 1 << (c >> 6 & 63)
}

// Remove takes a class out of the set.
func (s *classSet) Remove(c sizeClass) {
	word := &s.words[c>>6&63]
	if *word &^= 1 << (c & 63); *word == 0 {
		s.summary &^= 1 << (c >> 6 & 63)
	}
}

// Next returns the lowest member that is not below c, or noClass.
func (s *classSet) Next(c sizeClass) sizeClass {
	if above := s.words[c>>6&63] >> (c & 63); above != 0 {
		return c + sizeClass(bits.TrailingZeros64(above))
	}
	later := s.summary &^ (2<<(c>>6&63) - 1)
	if later == 0 {
		return noClass
	}
	i := bits.TrailingZeros64(later) & 63
	return sizeClass(i<<6 + bits.TrailingZeros64(s.words[i]))
}

// Prev returns the highest member that is below c, or noClass.
func (s *classSet) Prev(c sizeClass) sizeClass {
	if below := s.words[c>>6&63] & (1<<(c&63) - 1); below != 0 {
		return c&^63 + sizeClass(bits.Len64(below)-1)
	}
	return s.lastOf(s.summary & (1<<(c>>6&63) - 1))
}

// Last returns the highest member, or noClass.
func (s *classSet) Last() sizeClass { return s.lastOf(s.summary) }

func (s *classSet) lastOf(summary uint64) sizeClass {
	if summary == 0 {
		return noClass
	}
	i := (bits.Len64(summary) - 1) & 63
	return sizeClass(i<<6 + bits.Len64(s.words[i]) - 1)
}
