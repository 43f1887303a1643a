// Package hugepage grows the tables that a replay reads at random.
//
// Once such a table passes a few megabytes, most reads of it miss the processor's cache of page
// translations, which in a virtual machine costs more than the read. Huge pages avoid that.
package hugepage

import "unsafe"

const size = 2 << 20

// Extend lengthens a table to length elements, the new ones zero.
func Extend[T any](table []T, length int) []T {
	if length <= cap(table) {
		clear(table[len(table):length])
		return table[:length]
	}
	var element T
	each, room := max(int(unsafe.Sizeof(element)), 1), max(length, 2*cap(table))
	if room*each < size/2 {
		return append(make([]T, 0, room), table...)[:length]
	}
	// The table starts on a huge page and fills whole ones.
	grown := make([]T, room+2*size/each)
	skip := int(-uintptr(unsafe.Pointer(&grown[0]))%size) / each
	grown = grown[skip:]
	advise(unsafe.Slice((*byte)(unsafe.Pointer(&grown[0])), len(grown)*each))
	copy(grown, table)
	return grown[:length]
}
