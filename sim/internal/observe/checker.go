package observe

import (
	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// checker tests overlap, alignment, capacity, byte accounting and reuse. It keeps its own map of
// memory and shares no code with any policy. A finding ends the run, naming the blocks at fault.
type checker struct {
	engine   *engine.Engine
	occupied btree.Map[units.Address, occupant]
	blocks   map[trace.Slot]*checkedBlock
	// held counts blocks, and copies the destinations of background moves.
	held, copies units.Bytes
	reuse        *reuseChecker
}

type occupant struct {
	units.Extent
	ordinal int64
}

type checkedBlock struct {
	ordinal   int64
	alignment units.Bytes
	stream    trace.Stream
	pool      trace.Pool
	extents   []units.Extent
	// destination has a size only during a background move.
	destination units.Extent
}

// Check starts a checker, and returns the audit of its totals, to be called at the end of the run.
func Check(e *engine.Engine) (audit func()) {
	c := &checker{engine: e, blocks: map[trace.Slot]*checkedBlock{}, reuse: newReuseChecker(e)}
	e.OnMemory = append(e.OnMemory, c)
	return c.audit
}

func (c *checker) Placed(request policies.Request, placement policies.Placement) {
	n := request.Ordinal
	if placement.Size < request.Size {
		engine.Fail("check: request %d for %d bytes got a block of %d", n, int64(request.Size), int64(placement.Size))
	}
	b := &checkedBlock{ordinal: n, alignment: request.Alignment, stream: request.Stream, pool: request.Pool}
	if b.extents = append(b.extents, placement.Extents...); placement.Extents == nil {
		b.extents = []units.Extent{{Address: placement.Address, Size: placement.Size}}
	}
	var total units.Bytes
	for _, extent := range b.extents {
		c.occupy(b, extent, c.engine.Hardware.Alignment)
		c.reuse.follow(b, extent)
		total += extent.Size
	}
	if total != placement.Size || b.extents[0].Address != placement.Address {
		engine.Fail("check: request %d was placed at %v with %d bytes, but its extents are %v", n, placement.Address, int64(placement.Size), b.extents)
	}
	c.aligned(b, placement.Address, b.alignment)
	c.blocks[request.Slot] = b
	c.held += total
	if c.held+c.copies > c.engine.Driver.Held() || c.engine.Driver.Held() > c.engine.Capacity {
		engine.Fail("check: blocks hold %d bytes of a pool of %d, with a capacity of %d", int64(c.held+c.copies), int64(c.engine.Driver.Held()), int64(c.engine.Capacity))
	}
}

func (c *checker) aligned(b *checkedBlock, address units.Address, alignment units.Bytes) {
	if uint64(address)%uint64(alignment) != 0 {
		engine.Fail("check: the block of request %d lies at %v, which is not a multiple of %d", b.ordinal, address, int64(alignment))
	}
}

func (c *checker) occupy(b *checkedBlock, extent units.Extent, alignment units.Bytes) {
	c.aligned(b, extent.Address, alignment)
	if extent.Size <= 0 || !c.engine.Driver.Holds(extent) {
		engine.Fail("check: the block of request %d at %v is not inside memory from the driver", b.ordinal, extent)
	}
	if other, found := c.overlapping(extent); found {
		engine.Fail("check: the block of request %d at %v overlaps that of request %d at %v", b.ordinal, extent, other.ordinal, other.Extent)
	}
	c.reuse.own(b, extent)
	c.occupied.Set(extent.Address, occupant{Extent: extent, ordinal: b.ordinal})
}

// overlapping needs to look only at the last occupant that starts before the extent's end, since
// occupants never overlap one another.
func (c *checker) overlapping(extent units.Extent) (other occupant, found bool) {
	c.occupied.Descend(extent.End()-1, func(_ units.Address, o occupant) bool {
		other, found = o, o.End() > extent.Address
		return false
	})
	return other, found
}

// Vacated forgets a block, and the destination of its move if it has one.
func (c *checker) Vacated(slot trace.Slot) {
	b := c.blocks[slot]
	delete(c.blocks, slot)
	for _, extent := range b.extents {
		c.occupied.Delete(extent.Address)
		c.reuse.left(b, extent)
		c.held -= extent.Size
	}
	if b.destination.Size > 0 {
		c.occupied.Delete(b.destination.Address)
		c.copies -= b.destination.Size
	}
}

func (c *checker) Moved(slot trace.Slot, to units.Address) {
	b := c.blocks[slot]
	c.occupied.Delete(b.extents[0].Address)
	c.reuse.left(b, b.extents[0])
	b.extents[0].Address = to
	c.occupy(b, b.extents[0], b.alignment)
	c.reuse.follow(b, b.extents[0])
}

func (c *checker) MoveStarted(slot trace.Slot, to units.Address) {
	b := c.blocks[slot]
	b.destination = units.Extent{Address: to, Size: b.extents[0].Size}
	c.occupy(b, b.destination, b.alignment)
	c.copies += b.destination.Size
}

func (c *checker) MoveEnded(slot trace.Slot) {
	b := c.blocks[slot]
	c.occupied.Delete(b.extents[0].Address)
	c.reuse.left(b, b.extents[0])
	c.reuse.follow(b, b.destination)
	c.copies -= b.destination.Size
	b.extents[0], b.destination = b.destination, units.Extent{}
}

func (c *checker) Released(extent units.Extent) {
	if other, found := c.overlapping(extent); found {
		engine.Fail("check: %v went back to the driver while the block of request %d lives at %v", extent, other.ordinal, other.Extent)
	}
	c.reuse.owners.Take(extent, nil)
}

// audit compares the run's running totals with sums made afresh.
func (c *checker) audit() {
	e := c.engine
	var pool, requested units.Bytes
	for _, segment := range e.Driver.AppendSegments(nil) {
		pool += segment.Size
	}
	for _, b := range e.Blocks {
		if b.Live() {
			requested += b.Requested
		}
	}
	if pool != e.Driver.Held() || c.held != e.Held || requested != e.Requested || e.InUse > e.Held {
		engine.Fail("check: the totals of pool, held and requested bytes are %d, %d and %d, but the blocks add up to %d, %d and %d",
			int64(e.Driver.Held()), int64(e.Held), int64(e.Requested), int64(pool), int64(c.held), int64(requested))
	}
}
