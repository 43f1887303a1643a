package sim

import (
	"context"

	"github.com/allocsim/allocsim/internal/driver"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// State is the pool at the moment that a run's row describes: its first failure, else its peak of
// requested bytes.
type State struct {
	// Event is the index of that moment's event, or -1 for the starting state.
	Event int64
	// Regions are the pool's regions and mapped runs, in address order.
	Regions []Region
}

// Region is a contiguous piece of a pool. What its blocks leave of it is free.
type Region struct {
	units.Extent
	// Blocks are in address order.
	Blocks []LiveBlock
}

// LiveBlock is a live block, or one extent of a paged block.
type LiveBlock struct {
	units.Extent
	// Requested is how much of the extent the program asked for.
	Requested units.Bytes
	// Slot is the block's slot in the trace, or -1 for the destination of a background copy.
	Slot trace.Slot
}

// RunWithState is Run, and also returns the layout that explains the row's fragmentation.
func RunWithState(ctx context.Context, config Config) (result.Record, State, error) {
	r, err := prepare(ctx, config)
	if err != nil {
		return result.Record{}, State{}, err
	}
	var state State
	r.outcome.onCritical = func() { state = r.surveyor.state(r.event) }
	record, err := r.run(ctx)
	return record, state, err
}

func (s *surveyor) state(event int64) State {
	state := State{Event: event}
	s.eachRun(func(run driver.Run, pieces []piece) {
		region := Region{Extent: run.Extent}
		for _, p := range pieces {
			region.Blocks = append(region.Blocks, LiveBlock{Extent: p.Extent, Requested: p.requested, Slot: p.slot})
		}
		state.Regions = append(state.Regions, region)
	})
	return state
}
