package adviser

import (
	"context"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/replayable"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// withRecorded returns a trace that shows something else of its run.
func withRecorded(t *trace.Trace, change func(*trace.Recorded)) *trace.Trace {
	changed := *t
	change(&changed.Recorded)
	return &changed
}

// takeState accepts a snapshot that has no history, and asks whether the request would fit into it.
func (a *adviser) takeState(context.Context) (err error) {
	t := a.Config.Trace
	if err := replayable.Check(t); err == nil || len(t.Start.Segments) == 0 {
		return err
	}
	a.NoHistory, a.Unproven, a.Undecided = true, a.Request == 0, a.Request == 0
	a.assume("With no history, the snapshot shows neither the job's peak nor a leak, and proves no cure. " +
		"To record one, call torch.cuda.memory._record_memory_history() before the work starts.")
	if a.Config.Hardware == nil && a.Config.Capacity == 0 && a.Config.Limit <= 0 && t.Recorded.Capacity == 0 && t.Recorded.Limit == 0 {
		for _, segment := range t.Start.Segments {
			a.Config.Capacity += segment.Size
		}
		a.assume("It does not show the device's memory, so that is taken to be what is reserved; if the device had more free, give the sum with %s.", hint.Capacity)
	}
	if a.Request > 0 {
		a.Config.Trace, err = capacity.EndAtFailure(withRecorded(t, func(r *trace.Recorded) { r.OOM = &trace.OOM{} }), a.Request)
		if err == nil {
			// The request is a question, and not known to have failed.
			a.Config.Trace, a.Request = withRecorded(a.Config.Trace, func(r *trace.Recorded) { r.OOM = nil }), 0
		}
	}
	return err
}

// addUnsizedFailure ends the trace with the failed request, where the recording shows only that
// there was one, as a JAX profile does. Without its size, it takes the least that would have failed.
func (a *adviser) addUnsizedFailure(ctx context.Context) (err error) {
	t := a.Config.Trace
	if a.Request == 0 && !capacity.HasUnsizedFailure(t) {
		return nil
	}
	size := a.Request
	if size == 0 {
		if size, err = a.leastFailure(ctx); err != nil {
			return err
		}
		a.Unproven, a.RequestGuessed = true, true
		a.assume("The failed request's size is unknown, and is taken as the least that would fail, %v. "+
			"The job may well be full instead: give the size from its error message with %s.", size, hint.Request)
	}
	a.Config.Trace, err = capacity.EndAtFailure(t, size)
	return err
}

// leastFailure returns a size that fits neither a hole nor the room to grow of the recorded allocator.
func (a *adviser) leastFailure(ctx context.Context) (units.Bytes, error) {
	before, err := capacity.EndAtFailure(a.Config.Trace, 0)
	if err != nil {
		return 0, err
	}
	policy := a.Config.Policy
	if a.Config.Baseline.Name() != "" {
		policy = a.Config.Baseline
	}
	record, err := sim.Run(ctx, sim.Config{Trace: before, Policy: policy, Baseline: a.Config.Baseline, KeepGoing: true})
	run := &record.Run
	ceiling := run.CapacityBytes
	if run.BytesLimit != nil {
		ceiling = min(ceiling, *run.BytesLimit)
	}
	return units.Bytes(max(run.LargestFreeBlockBytes, ceiling-run.PoolBytes) + 1), err
}

// missesFailure reports whether the job ran out of memory and the replay does not, though the question
// gives it neither other settings nor more memory. Repacking a history that starts mid-run can do that.
func (a *adviser) missesFailure() bool {
	recorded := &a.Config.Trace.Recorded
	if recorded.OOM == nil || a.Run.OOM || !a.ownSettings {
		return false
	}
	return a.asRecorded || a.Memory <= max(recorded.Capacity, recorded.Limit, recorded.LimitBelow-1, recorded.OOM.PoolBytes+recorded.OOM.Size-1)
}

// followAddresses tries a failure that the replay misses with the addresses that the driver really gave.
func (a *adviser) followAddresses(ctx context.Context) error {
	if !a.missesFailure() || !a.Config.Trace.Recorded.Segments {
		return nil
	}
	usual := a.Config.AddressSeed
	a.Config.AddressSeed = sim.RecordedAddresses
	if err := a.diagnose(ctx); err != nil || a.Run.OOM {
		return err
	}
	a.Config.AddressSeed = usual
	return a.diagnose(ctx)
}

// inferLimit is for a recording that ran out of memory without showing how much it had. It had what
// it held, and not enough for the request besides.
func (a *adviser) inferLimit(ctx context.Context) error {
	t := a.Config.Trace
	if !a.missesFailure() || !a.asRecorded || a.capacityShown || t.Recorded.Limit > 0 {
		return nil
	}
	held := max(t.Recorded.OOM.PoolBytes, t.Recorded.PeakPoolBytes)
	if held == 0 {
		served, err := cure{editor: func() editFunc { return dropFailed }}.applyTo(t)
		if err != nil {
			return err
		}
		config := a.Config
		config.Trace = served
		record, err := sim.Run(ctx, config)
		if held = units.Bytes(record.Run.PeakPoolBytes); err != nil {
			return err
		}
	}
	a.Config.Trace = withRecorded(t, func(r *trace.Recorded) { r.Limit, r.LimitBelow = max(held, 1), held+r.OOM.Size })
	a.limitInferred = true
	return a.diagnose(ctx)
}

func dropFailed(out []trace.Event, _ int64, e trace.Event) []trace.Event {
	if e.Failed {
		return out
	}
	return append(out, e)
}

// admitFailure keeps a job that really failed from being told that it fits.
func (a *adviser) admitFailure(ctx context.Context) error {
	switch {
	case a.missesFailure():
		a.Verdict, a.Unproven = advice.Fragmented, true
		a.assume("The real run failed in this memory and its replay does not, so the figures are only those of the replay at that request.")
		return a.describeMissed(ctx)
	case a.Config.Trace.Recorded.OOM != nil && a.asRecorded && !a.Run.OOM:
		a.Unproven = true
		a.assume("The recording ran out of memory, and this replay, under other settings than its own, does not.")
	}
	return nil
}

// findEnding finds out whether the job went on after its failures.
func (a *adviser) findEnding(context.Context) (err error) {
	if t := a.Config.Trace; t.Recorded.OOM != nil {
		a.caught, err = capacity.CaughtFailures(t)
		a.cutShort = a.caught < t.Summary.Failures
	}
	return err
}

// describeMissed takes the pool before the last request that failed in the recording as the moment.
func (a *adviser) describeMissed(ctx context.Context) error {
	c, failed := origin.Start(a.Config.Trace), origin.Block{}
	for c.Next(a.Config.Trace.Summary.Events) {
		if c.Event.Failed {
			failed = *c.Request()
		}
	}
	if err := c.Close(); err != nil || failed.Size == 0 {
		return err
	}
	var before sim.State
	_, err := sim.Watch(ctx, a.Config, failed.Event, func(state sim.State, critical bool) {
		if !critical && state.Event < failed.Event {
			before = state
		}
	})
	if before.Event = failed.Event; err != nil {
		return err
	}
	if a.scene, err = a.describe(before, new(int64(failed.Size))); err == nil {
		a.Moment = a.scene.Moment
	}
	return err
}

// countRetries counts the requests that were served only after the allocator had given its cache back.
// A replay that lacks the recording's limit has none, so then they are those of the recorded driver calls.
func (a *adviser) countRetries(ctx context.Context) error {
	if a.Retries = max(a.Run.NumAllocRetries-a.Run.Failures, 0); a.Retries > 0 {
		search := a.exactSearch()
		roomy, err := a.runIn(ctx, search, search.Ample())
		a.RetryTime = units.Nanos(max(a.Run.StallNs-roomy.StallNs, 0))
		return err
	}
	t := a.Config.Trace
	if !a.asRecorded || !a.Run.Baseline || !t.Recorded.Segments || a.Run.BytesLimit != nil || a.capacityShown {
		return nil
	}
	c, released, since := origin.Start(t), false, t.Summary.FirstTime
	for c.Next(t.Summary.Events) {
		switch e := c.Event; {
		case growthOf(e) < 0:
			released = true
		case e.Op == trace.Alloc && released && !e.Failed:
			a.Retries, a.RetryTime = a.Retries+1, a.RetryTime+e.Time-since
			fallthrough
		case e.Op == trace.Alloc || e.Op == trace.EmptyCache:
			released, since = false, e.Time
		case c.Freed() != nil && !released:
			since = e.Time
		}
	}
	return c.Close()
}
