package adviser

import (
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/leak"
	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// cure is a change to a job's code, as a change to its trace.
type cure struct {
	// owner, if set, moves memory to another stream or pool.
	owner func(origin.Owner) origin.Owner
	// editor, if set, is called for each walk over the trace.
	editor func() editFunc
}

// editFunc appends to out what becomes of the event with some index.
type editFunc func(out []trace.Event, index int64, e trace.Event) []trace.Event

// applyTo returns the trace that the changed job would have given.
func (c cure) applyTo(t *trace.Trace) (*trace.Trace, error) {
	move := func(stream *trace.Stream, pool *trace.Pool) {
		if c.owner != nil {
			to := c.owner(origin.Owner{Stream: *stream, Pool: *pool})
			*stream, *pool = to.Stream, to.Pool
		}
	}
	header := t.Header
	header.Hash += "+cure"
	header.Start.Blocks, header.Start.Segments = slices.Clone(t.Start.Blocks), slices.Clone(t.Start.Segments)
	for i := range header.Start.Blocks {
		move(&header.Start.Blocks[i].Stream, &header.Start.Blocks[i].Pool)
	}
	for i := range header.Start.Segments {
		move(&header.Start.Segments[i].Stream, &header.Start.Segments[i].Pool)
	}
	return trace.New(&header, func(yield func(*trace.Batch, error) bool) {
		index, edit := int64(0), editFunc(func(out []trace.Event, _ int64, e trace.Event) []trace.Event { return append(out, e) })
		if c.editor != nil {
			edit = c.editor()
		}
		for batch, err := range t.Batches() {
			if err != nil {
				yield(nil, err)
				return
			}
			changed := &trace.Batch{Events: make([]trace.Event, 0, len(batch.Events)), Work: slices.Clone(batch.Work)}
			for i := range changed.Work {
				changed.Work[i].Buffers = nil // a cure may free them sooner
			}
			for _, e := range batch.Events {
				move(&e.Stream, &e.Pool)
				changed.Events, index = edit(changed.Events, index, e), index+1
			}
			if !yield(changed, nil) {
				return
			}
		}
	})
}

// oneStream runs everything on one stream.
func oneStream(stream trace.Stream) cure {
	return cure{owner: func(o origin.Owner) origin.Owner { return origin.Owner{Stream: stream, Pool: o.Pool} }}
}

// noPools runs the work of private pools like any other. A graph is captured on a stream of its own,
// which goes with it.
func noPools(home origin.Owner) cure {
	return cure{owner: func(o origin.Owner) origin.Owner {
		if o.Pool != 0 {
			return origin.Owner{Stream: home.Stream}
		}
		return o
	}}
}

// waitForStream makes each free complete at once, as it does once the streams have been ordered by a wait.
func waitForStream() cure {
	return cure{editor: func() editFunc {
		early := map[trace.Slot]bool{}
		return func(out []trace.Event, _ int64, e trace.Event) []trace.Event {
			if e.Op == trace.FreeComplete && early[e.Slot] {
				delete(early, e.Slot)
				return out
			}
			if e.Op == trace.FreeRequest {
				e.Op, early[e.Slot] = trace.Free, true
			}
			return append(out, e)
		}
	}}
}

// emptyCacheBefore calls empty_cache before each run of the requests that are chosen.
func emptyCacheBefore(chosen func(*trace.Event) bool) cure {
	return cure{editor: func() editFunc {
		inRun := false
		return func(out []trace.Event, _ int64, e trace.Event) []trace.Event {
			if e.Op == trace.Alloc {
				was := inRun
				if inRun = chosen(&e); inRun && !was {
					out = append(out, trace.Event{Op: trace.EmptyCache, Time: e.Time})
				}
			}
			return append(out, e)
		}
	}}
}

// letGo frees the blocks that a leak keeps, each when the next step begins.
func letGo(l *leak.Leak, starts []int64) cure {
	return cure{editor: func() editFunc {
		kept, starts, gone := l.Kept, starts, map[trace.Slot]bool{}
		var due []trace.Slot
		return func(out []trace.Event, index int64, e trace.Event) []trace.Event {
			if len(starts) > 0 && starts[0] == index {
				for _, slot := range due {
					out, gone[slot] = append(out, trace.Event{Op: trace.Free, Time: e.Time, Slot: slot}), true
				}
				starts, due = starts[1:], nil
			}
			if len(kept) > 0 && kept[0].Event == index {
				if kept = kept[1:]; e.Op == trace.Alloc {
					due = append(due, e.Slot)
				}
			}
			switch e.Op {
			case trace.Alloc, trace.Reserve:
				delete(gone, e.Slot)
			case trace.Free, trace.FreeRequest, trace.FreeComplete:
				if gone[e.Slot] {
					return out
				}
			}
			return append(out, e)
		}
	}}
}

// prove replays the job with some cures, under its present settings. It returns nil if they gain nothing.
func (a *adviser) prove(ctx context.Context, cures ...cure) (_ *advice.Proof, err error) {
	search := a.exactSearch()
	for _, c := range cures {
		if search.Config.Trace, err = c.applyTo(search.Config.Trace); err != nil {
			return nil, err
		}
	}
	run, err := a.runIn(ctx, search, a.Memory)
	if err != nil {
		return nil, err
	}
	proof := advice.Proof{Completes: run.Status == result.StatusOK, Needs: units.Bytes(run.PeakPoolBytes)}
	before := units.Bytes(a.Run.PeakPoolBytes)
	if a.Verdict != advice.Fits {
		if a.need == 0 { // a full job's settings are not searched
			present, err := needOf(ctx, a.exactSearch())
			if a.need = present.Safe; err != nil {
				return nil, err
			}
		}
		found, err := needOf(ctx, search)
		if proof.Needs, before = found.Safe, a.need; err != nil || found.Safe == 0 {
			return nil, err
		}
	} else if !proof.Completes {
		return nil, nil
	}
	if rescues := a.Run.OOM && proof.Completes; !rescues && proof.Needs > scale(before, 1-equalShare) {
		return nil, nil
	}
	proof.Saves = max(before-proof.Needs, 0)
	return &proof, nil
}
