package sim

import (
	"context"
	"math"

	"github.com/allocsim/allocsim/sim/internal/engine"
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
	var taker stateTaker
	record, err := config.run(ctx, func(e *engine.Engine) { taker.engine, e.OnProgress = e, append(e.OnProgress, &taker) })
	return record, taker.state, err
}

// stateTaker is an observer that copies the memory map at the critical moment.
type stateTaker struct {
	engine *engine.Engine
	state  State
}

func (t *stateTaker) Stepped() (due int64) { return math.MaxInt64 }

func (t *stateTaker) Landmark(critical bool) {
	if !critical {
		return
	}
	t.state = State{Event: t.engine.Event}
	for _, segment := range t.engine.MemoryMap().Segments {
		region := Region{Extent: segment.Extent}
		for _, p := range segment.Pieces {
			region.Blocks = append(region.Blocks, LiveBlock(p))
		}
		t.state.Regions = append(t.state.Regions, region)
	}
}
