package sim

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/allocsim/allocsim/policies"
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
	// Waited are the blocks whose pending frees a failed request waited for. Regions shows them as
	// free, but they were not when the allocator first searched its cache.
	Waited []LiveBlock
}

// Region is a contiguous piece of a pool. What its blocks leave of it is free.
type Region struct {
	units.Extent
	// Blocks are in address order.
	Blocks []LiveBlock
	// Stream and Pool are those of the request for which the allocator last grew the region.
	Stream trace.Stream
	Pool   trace.Pool
	// Slack is the end of the region that no block can use: mostly what the driver added to make whole pages.
	Slack units.Bytes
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
func RunWithState(ctx context.Context, config Config) (record result.Record, state State, err error) {
	record, err = Watch(ctx, config, math.MaxInt64, func(seen State, critical bool) {
		if critical {
			state = seen
		}
	})
	return record, state, err
}

// Watch is Run, and also calls see with the layout of the pool, at intervals of every events.
//
// It makes further calls, with critical set, at the peak of requested bytes and at the first failure.
// The last such State is the one that [RunWithState] returns.
func Watch(ctx context.Context, config Config, every int64, see func(state State, critical bool)) (result.Record, error) {
	return config.run(ctx, func(e *engine.Engine) {
		w := &watcher{engine: e, every: max(every, 1), see: see, grown: map[units.Address]growth{}}
		if every == math.MaxInt64 {
			w.due = every
		}
		for _, s := range config.Trace.Start.Segments {
			w.grown[s.Address] = growth{stream: s.Stream, pool: s.Pool}
		}
		e.OnProgress, e.OnMemory = append(e.OnProgress, w), append(e.OnMemory, w)
	})
}

// watcher is an observer that copies the memory map.
type watcher struct {
	engine     *engine.Engine
	every, due int64
	see        func(State, bool)
	// grown has the requests that made the pool grow, by where they were placed. A later one in the
	// same region outdates an earlier. held is the pool's size at the last request, less what has gone since.
	grown   map[units.Address]growth
	growths int
	held    units.Bytes
	// vacated are the blocks that left during the event vacatedAt.
	vacated   []LiveBlock
	vacatedAt int64
}

type growth struct {
	order  int
	stream trace.Stream
	pool   trace.Pool
}

func (w *watcher) Placed(request policies.Request, placement policies.Placement) {
	held := w.engine.Driver.Held()
	if w.held < held {
		w.growths++
		w.grown[placement.Address] = growth{order: w.growths, stream: request.Stream, pool: request.Pool}
	}
	w.held = held
}

func (w *watcher) Vacated(slot trace.Slot) {
	if w.vacatedAt != w.engine.Event {
		w.vacated, w.vacatedAt = w.vacated[:0], w.engine.Event
	}
	b := &w.engine.Blocks[slot]
	w.vacated = append(w.vacated, LiveBlock{Extent: units.Extent{Address: b.Address, Size: b.Held}, Requested: b.Requested, Slot: slot})
}

func (w *watcher) Released(extent units.Extent)          { w.held -= extent.Size }
func (w *watcher) Moved(trace.Slot, units.Address)       {}
func (w *watcher) MoveStarted(trace.Slot, units.Address) {}
func (w *watcher) MoveEnded(trace.Slot)                  {}

func (w *watcher) Stepped() (due int64) {
	if event := w.engine.Event; event >= w.due {
		w.due = event + min(w.every, math.MaxInt64-event)
		w.see(w.state(event-1), false)
	}
	return w.due
}

func (w *watcher) Landmark(critical bool) {
	if !critical {
		return
	}
	state := w.state(w.engine.Event)
	if w.vacatedAt == state.Event && w.engine.Cause != "" {
		state.Waited = slices.Clone(w.vacated)
	}
	w.see(state, true)
}

func (w *watcher) state(event int64) State {
	state, addresses := State{Event: event}, slices.Sorted(maps.Keys(w.grown))
	for _, segment := range w.engine.MemoryMap().Segments {
		region, latest := Region{Extent: segment.Extent, Slack: segment.Slack + (segment.Size-segment.Slack)%w.engine.Hardware.Alignment}, -1
		for _, p := range segment.Pieces {
			region.Blocks = append(region.Blocks, LiveBlock(p))
		}
		for ; len(addresses) > 0 && addresses[0] < region.End(); addresses = addresses[1:] {
			if g := w.grown[addresses[0]]; addresses[0] >= region.Address && g.order > latest {
				region.Stream, region.Pool, latest = g.stream, g.pool, g.order
			}
		}
		state.Regions = append(state.Regions, region)
	}
	return state
}
