// Package sizeclass sorts sizes into the two-level classes of TLSF, and finds the next class that
// holds anything in constant time.
package sizeclass

import (
	"math/bits"

	"github.com/allocsim/allocsim/units"
)

// Class numbers a range of sizes. A larger size never has a lower class.
type Class int32

// None stands for no class.
const None Class = -1

// Of returns the class of a size when each power of two is cut into 1<<fineness equal parts.
// Sizes below 2<<fineness have a class each. The fineness is at most 6.
func Of(size units.Bytes, fineness uint) Class {
	fineness &= 7 // spares the shifts their checks
	shift := uint(bits.Len64(uint64(size)>>fineness|1)-1) & 63
	return Class(uint64(shift)<<fineness + uint64(size)>>shift)
}

// Set is a set of classes. The zero value is empty.
type Set struct {
	summary uint64 // bit i: words[i] is not 0
	words   [64]uint64
}

// Add puts a class in the set.
func (s *Set) Add(c Class) {
	s.words[c>>6&63] |= 1 << (c & 63)
	s.summary |= 1 << (c >> 6 & 63)
}

// Remove takes a class out of the set.
func (s *Set) Remove(c Class) {
	word := &s.words[c>>6&63]
	if *word &^= 1 << (c & 63); *word == 0 {
		s.summary &^= 1 << (c >> 6 & 63)
	}
}

// Next returns the lowest member that is not below c, or None.
func (s *Set) Next(c Class) Class {
	if rest := s.words[c>>6&63] >> (c & 63); rest != 0 {
		return c + Class(bits.TrailingZeros64(rest))
	}
	later := s.summary &^ (2<<(c>>6&63) - 1)
	if later == 0 {
		return None
	}
	i := bits.TrailingZeros64(later) & 63
	return Class(i<<6 + bits.TrailingZeros64(s.words[i]))
}

// Prev returns the highest member that is below c, or None.
func (s *Set) Prev(c Class) Class {
	if rest := s.words[c>>6&63] & (1<<(c&63) - 1); rest != 0 {
		return c&^63 + Class(bits.Len64(rest)-1)
	}
	return s.lastOf(s.summary & (1<<(c>>6&63) - 1))
}

// Last returns the highest member, or None.
func (s *Set) Last() Class { return s.lastOf(s.summary) }

func (s *Set) lastOf(summary uint64) Class {
	if summary == 0 {
		return None
	}
	i := (bits.Len64(summary) - 1) & 63
	return Class(i<<6 + bits.Len64(s.words[i]) - 1)
}
