package chunks

import "github.com/allocsim/allocsim/internal/prefetch"

// Prefetch loads the chunks of the given slots and their neighbours, and then calls more with the
// data of each neighbour. Each loop needs only what the one before has loaded.
func (t *Table[T]) Prefetch(bySlot []ID, frees prefetch.Frees, more func(own, neighbour *T) prefetch.Sum) (sum prefetch.Sum) {
	for _, slot := range frees {
		if int(slot) < len(bySlot) && int(bySlot[slot]) < len(t.chunks) {
			sum += prefetch.Sum(t.chunks[bySlot[slot]].Size)
		}
	}
	for _, slot := range frees {
		if int(slot) < len(bySlot) && int(bySlot[slot]) < len(t.chunks) {
			c := &t.chunks[bySlot[slot]]
			sum += prefetch.Sum(t.chunks[c.Prev].Next + t.chunks[c.Next].Next)
		}
	}
	for _, slot := range frees {
		if int(slot) < len(bySlot) && int(bySlot[slot]) < len(t.chunks) {
			c := &t.chunks[bySlot[slot]]
			prev, next := &t.chunks[c.Prev], &t.chunks[c.Next]
			sum += prefetch.Sum(t.chunks[next.Next].Prev) + more(&c.Data, &prev.Data) + more(&c.Data, &next.Data)
		}
	}
	return sum
}
