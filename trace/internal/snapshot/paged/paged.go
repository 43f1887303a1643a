// Package paged holds very long lists. Growing one never copies it, so its peak memory is its size.
package paged

const (
	pageBits   = 12
	pageLength = 1 << pageBits
)

// List is a list of values in pages of equal length. The zero value is empty.
type List[T any] struct {
	pages  []*[pageLength]T
	length int
}

// Len returns the number of elements.
func (l *List[T]) Len() int { return l.length }

// At returns an element. The pointer stays good as the list grows.
func (l *List[T]) At(i int) *T { return &l.pages[i>>pageBits][i&(pageLength-1)] }

// Add appends a zero element and returns it.
func (l *List[T]) Add() *T {
	if l.length>>pageBits == len(l.pages) {
		l.pages = append(l.pages, new([pageLength]T))
	}
	l.length++
	return l.At(l.length - 1)
}

// Keep lets go of the pages that hold no element from first up to end. The other elements keep
// their indexes, and nothing may be added afterwards.
func (l *List[T]) Keep(first, end int) {
	for i := range l.pages {
		if (i+1)*pageLength <= first || i*pageLength >= end {
			l.pages[i] = nil
		}
	}
}
