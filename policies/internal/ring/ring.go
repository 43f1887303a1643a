// Package ring is a doubly linked list whose links live inside its items. Unlike container/list it
// allocates nothing, and an item can leave in constant time from several lists at once.
package ring

// Link ties an item to one Ring. It must not be copied while it is in one.
type Link[T any] struct {
	prev, next *Link[T]
	item       *T
}

// Remove takes the link out of the ring that it is in.
func (l *Link[T]) Remove() {
	l.prev.next, l.next.prev = l.next, l.prev
	l.prev, l.next = nil, nil
}

// Ring holds items in the order they were pushed. The zero value is empty; it must not be copied
// after the first Push.
type Ring[T any] struct{ head Link[T] }

// Push adds an item as the newest, by a link of its own that is in no ring.
func (r *Ring[T]) Push(link *Link[T], item *T) {
	if r.head.next == nil {
		r.head.prev, r.head.next = &r.head, &r.head
	}
	*link = Link[T]{prev: r.head.prev, next: &r.head, item: item}
	link.prev.next, r.head.prev = link, link
}

// Oldest returns the item that was pushed first, or nil.
func (r *Ring[T]) Oldest() *T {
	if r.head.next == nil {
		return nil
	}
	return r.head.next.item
}

// Newest returns the item that was pushed last, or nil.
func (r *Ring[T]) Newest() *T {
	if r.head.prev == nil {
		return nil
	}
	return r.head.prev.item
}
