package replay

import (
	"github.com/allocsim/allocsim/internal/steer"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Ask is Request for an event that may name its place. A restored block is steered to where this
// run put the saved one or, if there was none, to the address that the program named.
func (p *Player) Ask(e *model.Event) error {
	allocator, steers := p.Allocator().(steer.Allocator)
	if !steers {
		return p.Request(e)
	}
	named := units.Extent{Address: e.Address, Size: e.Size}
	if e.Place == model.Restored {
		place, found := p.saved[named]
		if !found {
			place = named
		}
		allocator.Prefer(place)
	}
	err := p.Request(e)
	if b := &p.Blocks[e.Slot]; err == nil && e.Place == model.Saved {
		p.saved[named] = units.Extent{Address: b.Address, Size: b.Held}
	}
	return err
}

func (p *Player) configure(e *model.Event) {
	if allocator, steers := p.Allocator().(steer.Allocator); steers {
		settings := p.batch.WorkOf(e).Name
		if err := allocator.Configure(e.Pool, settings); err != nil {
			engine.Fail("the trace's settings %.60q cannot be applied: %v", settings, err)
		}
	}
}
