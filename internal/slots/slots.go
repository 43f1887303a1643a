// Package slots hands out the dense, recycled numbers that stand for live blocks in a trace.
package slots

// Pool numbers things from 0 and reuses the number given back last. The zero value is ready.
type Pool[S ~int32] struct {
	next S
	idle []S
}

// Take returns a number that is not in use.
func (p *Pool[S]) Take() S {
	if last := len(p.idle) - 1; last >= 0 {
		slot := p.idle[last]
		p.idle = p.idle[:last]
		return slot
	}
	p.next++
	return p.next - 1
}

// Give makes a number available again.
func (p *Pool[S]) Give(slot S) { p.idle = append(p.idle, slot) }

// At returns the element of a table indexed by slot, growing the table to hold it.
// The pointer is good until the table next grows.
func At[T any, S ~int32](table *[]T, slot S) *T {
	if int(slot) >= len(*table) {
		*table = append(*table, make([]T, int(slot)+1-len(*table))...)
	}
	return &(*table)[slot]
}

// State says what a slot holds at some point of a trace.
type State uint8

// The states. A block is Pending from the request of its free until the free completes.
const (
	Vacant State = iota
	Allocated
	Pending
	Reserved
)

func (s State) String() string {
	return [...]string{"vacant", "allocated", "waiting for its free to complete", "reserved"}[s]
}
