package adviser

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/leak"
	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Growth of less than slowShare of the peak a step, such as a list of small results, is only
// mentioned if the memory lasts beyond distantStep.
const slowShare, distantStep = 0.0005, 10_000

// findLeaks adds a cause for each leak. If they are what ails the job, it withdraws
// the settings, which would only put the failure off.
func (a *adviser) findLeaks(ctx context.Context) error {
	last, err := endOfWork(a.Config.Trace)
	if err != nil {
		return err
	}
	report, err := leak.Find(a.Config.Trace, a.sources, last)
	if err != nil || len(report.Leaks) == 0 {
		return err
	}
	var perStep units.Bytes
	for _, l := range report.Leaks {
		perStep += l.PerStep
	}
	fails := report.StepAt(a.Event)
	if a.Verdict == advice.Fits {
		fails = int64(len(report.Starts)) + int64(*a.Headroom/perStep) + 1
	}
	if a.Verdict == advice.Fits && fails > distantStep && perStep < scale(a.Live, slowShare) {
		a.assume("Live bytes grow by %v a step, most from %s. At that rate the memory lasts until step %d, so it is not called a leak.",
			perStep, cmp.Or(report.Leaks[0].Source, "blocks with no stack"), fails)
		return nil
	}
	if a.Verdict == advice.Fits {
		if fails, err = a.replayToFailure(ctx, report.Starts, perStep, fails); err != nil {
			return err
		}
	}
	if len(report.Leaks) > shown {
		report.Leaks = []leak.Leak{together(report.Leaks)}
	}
	for i := range report.Leaks {
		l := &report.Leaks[i]
		cause := a.leakCause(l, report.StepAt(last), fails)
		if cause.Proof, err = a.prove(ctx, letGo(l, report.Starts)); err != nil {
			return err
		}
		a.Causes, a.leaked = append(a.Causes, cause), a.leaked+cause.Bytes
	}
	if a.Verdict == advice.Fits || a.leaked >= a.Reserved-a.Live {
		a.Recommendations, a.Savings, a.Cautions, a.Runs, a.leaks = []advice.Setting{}, []advice.Setting{}, []string{}, a.Runs[:1], true
	}
	return nil
}

// replayToFailure returns the step in which a job fails if its steps go on as they were. The estimate,
// which divides the headroom by the leak, misses what the kept blocks pin and how they are rounded. It
// stands where the replay would be too long, or would not leak as the job does.
func (a *adviser) replayToFailure(ctx context.Context, starts []int64, perStep units.Bytes, estimate int64) (int64, error) {
	const mostEvents, tolerance = 8e6, 0.1
	horizon := int64(a.Memory/perStep) + int64(len(starts))
	future, err := leak.FutureOf(a.Config.Trace, starts)
	if future == nil || future.EventsUntil(horizon) > mostEvents || math.Abs(float64(future.PerStep)/float64(perStep)-1) > tolerance {
		return estimate, err
	}
	config := a.Config
	config.Capacity, config.Check = units.Bytes(a.Run.CapacityBytes), false
	if config.Trace, err = future.Until(horizon); err != nil {
		return 0, err
	}
	record, state, err := sim.RunWithState(ctx, config)
	if err != nil || !record.Run.OOM {
		return estimate, err
	}
	return max(future.StepAt(state.Event), int64(len(starts))+1), nil
}

// together makes one leak of many, under the fastest one's line. A result that is kept with its graph
// keeps the tensors of every line of the model, and no cure of one line would help.
func together(leaks []leak.Leak) leak.Leak {
	all := leak.Leak{Source: leaks[0].Source}
	for _, l := range leaks {
		all.PerStep, all.Kept = all.PerStep+l.PerStep, append(all.Kept, l.Kept...)
	}
	slices.SortFunc(all.Kept, func(a, b origin.Block) int { return cmp.Compare(a.Event, b.Event) })
	return all
}

func (a *adviser) leakCause(l *leak.Leak, steps, fails int64) advice.Cause {
	cause := advice.Cause{
		Kind: advice.KindLeak, Bytes: l.PerStep * units.Bytes(steps), BytesPerStep: l.PerStep, FailsAtStep: fails,
		Cure: "No setting is the cure: do not keep these tensors from step to step. A slice keeps its whole tensor and a loss its graph, " +
			"so keep a .detach().clone() or an .item().",
	}
	var kept sites
	sizes, usual := map[units.Bytes]units.Bytes{}, units.Bytes(0)
	for i, b := range l.Kept {
		kept.add(a.sources.Line(b.Stack), &l.Kept[i], b.Size)
		if sizes[b.Size] += b.Size; sizes[b.Size] > sizes[usual] {
			usual = b.Size
		}
	}
	a.blame(&cause, &kept)
	if len(kept.list) < 2 {
		cause.Source, cause.Sites = l.Source, nil
	}
	when := fmt.Sprintf("At that rate the job runs out of its %v in step %d", a.Memory, fails)
	if a.Verdict != advice.Fits {
		when = fmt.Sprintf("The job runs out of memory in step %d", fails)
	}
	cause.Summary = fmt.Sprintf("a leak of %v (%d B) a step, %v over the trace's %d steps. %s.", l.PerStep, int64(l.PerStep), cause.Bytes, steps, when)
	if len(kept.list) > 1 {
		cause.Summary += fmt.Sprintf(" It comes from %d lines, as when a result is kept with its graph.", len(kept.list))
	} else if l.Source == "" && usual > 0 {
		cause.Summary += fmt.Sprintf(" The blocks have no stack; most of it is in blocks of %d B.", int64(usual))
	}
	return cause
}

// endOfWork returns the last event that is the job's own work: the failure that ended it, if one did,
// since the frees that follow only unwind it.
func endOfWork(t *trace.Trace) (int64, error) {
	last := t.Summary.Events - 1
	if t.Summary.Failures == 0 {
		return last, nil
	}
	end, c := last, origin.Start(t)
	for c.Next(last) {
		if b := c.Request(); b != nil && b.Held {
			end = last
		} else if b != nil {
			end = c.Index
		}
	}
	return end, c.Close()
}
