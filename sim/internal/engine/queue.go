package engine

import (
	"math"

	"github.com/allocsim/allocsim/units"
)

// never is later than any time in a run.
const never = units.Nanos(math.MaxInt64)

// queue holds scheduled items in a total order: by time, then by when they were added.
// It is a binary heap of its own because container/heap boxes every item.
type queue[T any] struct {
	heap  []scheduled[T]
	added int64
}

type scheduled[T any] struct {
	at    units.Nanos
	order int64
	item  T
}

// next returns the time of the first item, or never.
func (q *queue[T]) next() units.Nanos {
	if len(q.heap) == 0 {
		return never
	}
	return q.heap[0].at
}

func (q *queue[T]) push(at units.Nanos, item T) {
	q.added++
	q.heap = append(q.heap, scheduled[T]{at: at, order: q.added, item: item})
	for i := len(q.heap) - 1; i > 0 && q.before(i, (i-1)/2); i = (i - 1) / 2 {
		q.swap(i, (i-1)/2)
	}
}

// pop removes the first item; the queue must not be empty.
func (q *queue[T]) pop() T {
	item, last := q.heap[0].item, len(q.heap)-1
	q.heap[0], q.heap[last] = q.heap[last], scheduled[T]{}
	q.heap = q.heap[:last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < last && q.before(child+1, child) {
			child++
		}
		if child >= last || q.before(i, child) {
			return item
		}
		q.swap(i, child)
		i = child
	}
}

func (q *queue[T]) before(i, j int) bool {
	a, b := &q.heap[i], &q.heap[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (q *queue[T]) swap(i, j int) { q.heap[i], q.heap[j] = q.heap[j], q.heap[i] }
