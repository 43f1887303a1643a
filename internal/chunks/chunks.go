// Package chunks cuts regions of memory into chunks that know their neighbours by address.
// Every operation takes constant time, and none allocates once the table has reached its
// greatest length.
package chunks

import "github.com/allocsim/allocsim/units"

// ID names a chunk until it is merged away or removed. IDs are small and are used again.
type ID int32

// None stands for no chunk. At(None) is a chunk of all zeros, which must not be written to: so
// if the zero T means "not free", a neighbour can be tested without asking whether there is one.
const None ID = 0

// Chunk is a run of addresses within a region, with the caller's data.
type Chunk[T any] struct {
	Address units.Address
	Size    units.Bytes
	// Prev and Next are the neighbours in the same region, or None at its ends.
	Prev, Next ID
	Data       T
}

// End returns the first address after the chunk.
func (c *Chunk[T]) End() units.Address { return c.Address.Add(c.Size) }

// Padding returns how far the chunk starts below the next multiple of alignment.
func (c *Chunk[T]) Padding(alignment units.Bytes) units.Bytes {
	return c.Address.RoundUp(alignment).Sub(c.Address)
}

// Fits reports whether the chunk has size bytes from its first aligned address on.
func (c *Chunk[T]) Fits(size, alignment units.Bytes) bool { return c.Size >= size+c.Padding(alignment) }

// Extent returns the chunk's addresses.
func (c *Chunk[T]) Extent() units.Extent { return units.Extent{Address: c.Address, Size: c.Size} }

// Whole says whether the chunk is all of its region.
func (c *Chunk[T]) Whole() bool { return c.Prev == None && c.Next == None }

// Table holds the chunks of any number of regions. The zero value is empty.
type Table[T any] struct {
	chunks []Chunk[T] // by ID
	spare  ID         // unused IDs, linked through Next
}

// At returns a chunk. The pointer is good until the next Add or Split. The caller may change
// Address and Size, to move the border with a neighbour or the end of a region.
func (t *Table[T]) At(id ID) *Chunk[T] { return &t.chunks[id] }

// Add starts a region, as one chunk. Regions never merge, even if they touch.
func (t *Table[T]) Add(region units.Extent, data T) ID {
	id := t.take()
	t.chunks[id] = Chunk[T]{Address: region.Address, Size: region.Size, Data: data}
	return id
}

// Split leaves a chunk its lowest size bytes, and returns a new chunk for the remainder, with a copy
// of its data.
func (t *Table[T]) Split(id ID, size units.Bytes) ID {
	remainder := t.take()
	low, high := &t.chunks[id], &t.chunks[remainder]
	high.Address, high.Size, high.Prev, high.Next, high.Data = low.Address.Add(size), low.Size-size, id, low.Next, low.Data
	if low.Next != None {
		t.chunks[low.Next].Prev = remainder
	}
	low.Size, low.Next = size, remainder
	return remainder
}

// Merge makes a chunk absorb its Next, whose ID and data are lost.
func (t *Table[T]) Merge(id ID) {
	low := &t.chunks[id]
	next := low.Next
	high := &t.chunks[next]
	low.Size += high.Size
	if low.Next = high.Next; low.Next != None {
		t.chunks[low.Next].Prev = id
	}
	high.Next, t.spare = t.spare, next
}

// Remove forgets a chunk and links its neighbours, if it has any, to each other.
func (t *Table[T]) Remove(id ID) {
	c := &t.chunks[id]
	if c.Prev != None {
		t.chunks[c.Prev].Next = c.Next
	}
	if c.Next != None {
		t.chunks[c.Next].Prev = c.Prev
	}
	c.Next, t.spare = t.spare, id
}

// Clear forgets every chunk, and keeps the table's memory.
func (t *Table[T]) Clear() { t.chunks, t.spare = t.chunks[:0], None }

func (t *Table[T]) take() ID {
	for t.spare == None {
		t.spare = ID(len(t.chunks))
		t.chunks = append(t.chunks, Chunk[T]{})
	}
	id := t.spare
	t.spare = t.chunks[id].Next
	return id
}
