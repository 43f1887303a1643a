// Package replay feeds an engine with the events of a trace.
//
// The host spends the gaps between events on its own work. Those gaps also hold what the recorded
// allocator cost, which is taken out, since the engine charges for the policy in its place.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/driver"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Player replays one trace on one engine.
type Player struct {
	*engine.Engine
	trace *trace.Trace
	// recordedOn is the profile of the recording's device, or nil if there is none.
	recordedOn    *hw.Profile
	recordedCosts *hw.Costs
	// recordedCall is the cost of an allocator call that the gaps contain.
	recordedCall units.Nanos
	// timed says that the gaps are host time.
	timed bool
	// previous is the time of the last event, and surplus what the recorded allocator cost and has
	// not yet been taken out of a gap.
	previous, surplus units.Nanos
	// batch holds the present event, and batchStart is the index in the trace of its first.
	batch      *trace.Batch
	batchStart int64
	// warnedUnscaled spares each kernel after the first the cost of wording a warning.
	warnedUnscaled bool
	// saved has the place that each Saved request got, by its recorded address and size.
	saved map[units.Extent]units.Extent
}

// Feeder replays events until they end or the run stops. A Player is the plain one; another may
// add to its steps or skip some.
type Feeder interface {
	Feed([]trace.Event)
}

// New returns a player for an engine that has not started.
func New(e *engine.Engine, t *trace.Trace) *Player {
	e.Grow(t.Summary.Slots)
	p := &Player{Engine: e, trace: t, timed: t.Clock == trace.HostClock, previous: t.Summary.FirstTime}
	p.saved = map[units.Extent]units.Extent{}
	p.recordedOn, _ = hw.Recognize(t.Recorded.Hardware)
	if p.recordedOn == nil && e.Hardware.Describes(t.Recorded.Hardware) {
		p.recordedOn = e.Hardware
	}
	p.recordedCosts = &cmp.Or(p.recordedOn, hw.Default()).Costs
	if p.timed && len(t.Recorded.Policies) > 0 {
		p.recordedCall = p.recordedCosts.Call
	}
	return p
}

// Play passes every event to feeder until the run stops, and tells progress, which may be nil, of
// each batch. Its error is the trace's or the context's; a policy's is the run's outcome.
func (p *Player) Play(ctx context.Context, feeder Feeder, progress func(events int)) error {
	if p.Stopped {
		return nil
	}
	for batch, err := range p.trace.Borrow() {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		p.batch, p.batchStart = batch, p.Event
		p.Guard(func() {
			for events := range slices.Chunk(batch.Events, engine.PrefetchWindow) {
				p.Prefetch(events)
				feeder.Feed(events)
			}
		})
		if progress != nil {
			progress(len(batch.Events))
		}
		if p.Stopped {
			break
		}
	}
	return nil
}

// Feed implements Feeder.
func (p *Player) Feed(events []trace.Event) {
	for i := 0; i < len(events) && !p.Stopped; i++ {
		switch e := &events[i]; e.Op {
		case trace.Alloc, trace.Reserve:
			p.Advance(p.ownTime(e, p.recordedCall))
			var err error
			if e.Place == model.Anywhere { // Nearly all are, and they need not pay for Ask.
				err = p.Request(e)
			} else {
				err = p.Ask(e)
			}
			// Accept has work to do for few requests, and the test is cheaper than the call.
			if err == nil && (e.Failed || p.Event == p.trace.Summary.PeakEvent) {
				p.Accept(e)
			}
		case trace.Free, trace.Release:
			p.Advance(p.ownTime(e, p.recordedCall))
			p.Free(e.Slot)
		default:
			p.feedRare(e)
		}
		p.Next()
	}
}

// Accept follows a request that was served. A block that the recorded program never got goes back at once.
func (p *Player) Accept(e *trace.Event) {
	if p.Event == p.trace.Summary.PeakEvent {
		p.AtPeak()
	}
	if e.Failed {
		p.CompleteFree(e.Slot)
	}
}

// Reach lets the time up to an event pass, without replaying it.
func (p *Player) Reach(e *trace.Event) {
	p.Advance(p.ownTime(e, p.recordedCost(e)))
	p.surplus = min(p.surplus, model.MaxTime) // All the gaps together are no longer, and more could overflow.
}

func (p *Player) feedRare(e *trace.Event) {
	p.Reach(e)
	switch e.Op {
	case trace.FreeRequest:
		p.RequestFree(e.Slot)
	case trace.FreeComplete:
		p.CompleteFree(e.Slot)
	case trace.Claim:
		p.Claim(e.Slot)
	case trace.EmptyCache:
		p.EmptyCache(e.Pool)
	case trace.Compute:
		work := p.batch.WorkOf(e)
		if work.Duration != 0 && p.recordedOn == nil && !p.warnedUnscaled {
			p.warnUnscaled()
		}
		p.Launch(e.Stream, work, cmp.Or(p.recordedOn, p.Hardware))
	case trace.Sync:
		p.Sync()
	case trace.Configure:
		p.configure(e)
	case trace.Phase:
		p.BeginPhase(p.batch.WorkOf(e))
	}
}

// ownTime returns the gap before an event, less what the recorded allocator spent of it. A gap that
// is too short for that passes the surplus on to the next, so the total is kept.
func (p *Player) ownTime(e *trace.Event, spent units.Nanos) units.Nanos {
	if !p.timed {
		return 0
	}
	own := e.Time - p.previous - spent - p.surplus
	p.previous, p.surplus = e.Time, max(-own, 0)
	return max(own, 0)
}

// recordedCost is the part of the gap before an event that the run models itself, and that must
// not be charged twice: a call of the recorded allocator or its driver, or a wait for the device.
func (p *Player) recordedCost(e *trace.Event) units.Nanos {
	page := cmp.Or(units.Bytes(e.Alignment), p.Hardware.PageSize)
	switch e.Op {
	case trace.Alloc, trace.Reserve, trace.FreeRequest:
		return p.recordedCall
	case trace.SegmentAlloc:
		return p.recordedCosts.Alloc.At(e.Size)
	case trace.SegmentFree:
		return p.recordedCosts.Free.At(e.Size)
	case trace.SegmentMap:
		return driver.MapCost(p.recordedCosts, e.Size, page)
	case trace.SegmentUnmap:
		return driver.UnmapCost(p.recordedCosts, e.Size, page)
	case trace.Sync:
		if work := p.batch.WorkOf(e); work != nil {
			return work.Duration
		}
	}
	return 0
}

func (p *Player) warnUnscaled() {
	p.warnedUnscaled = true
	if name := p.trace.Recorded.Hardware; name != "" {
		p.Assume(fmt.Sprintf("No profile matches the recording's device, %q, so its kernel times are used as recorded.", name))
	} else {
		p.Warn("The trace names no device, so its kernel times are used as recorded.")
	}
}

// LastID names the block that was asked for last: by the trace's id, or else by its ordinal.
func (p *Player) LastID() string {
	id, ordinal := "", p.Requests-1
	if p.Event == engine.BeforeHistory {
		id = p.trace.Start.Blocks[ordinal].ID
	} else if p.batch.IDs != nil {
		id = p.batch.IDs[p.Event-p.batchStart]
	}
	if id == "" {
		return strconv.FormatInt(ordinal, 10)
	}
	return id
}

// Begin starts the engine and gives the policy the blocks that were live before the history. With
// resume, a policy that can do so takes over their recorded layout; otherwise they are packed afresh.
func (p *Player) Begin(resume bool) {
	env := p.Env()
	if p.Policy.Traits().NeedsFuture {
		env.Future = p.trace
	}
	var preload func()
	if p.trace.Start.MidRun() {
		preload = func() { p.preload(resume) }
	}
	if p.Start(env, preload); p.Stopped {
		return
	}
	if p.trace.Summary.PeakEvent == engine.BeforeHistory {
		p.AtPeak()
	} else {
		p.Landmark(false)
	}
	p.Next()
}

func (p *Player) preload(resume bool) {
	start := p.trace.Start
	restorer, canRestore := p.Allocator().(policies.Restorer)
	if resume = resume && canRestore; !resume {
		p.Repacked = true
		p.Assume(fmt.Sprintf("The history starts mid-run, and the run starts from its %d live blocks packed afresh, "+
			"so its footprint is an estimate that is likely to be low.", len(start.Blocks)))
	} else if err := p.Driver.Adopt(start.Segments); err != nil {
		engine.Fail("%v", err)
	} else if err := restorer.Restore(start); err != nil {
		engine.Fail("the recorded layout cannot be restored: %v", err)
	}
	for i := 0; i < len(start.Blocks) && !p.Stopped; i++ {
		p.Preload(&start.Blocks[i], resume)
	}
}
