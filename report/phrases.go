package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// This file has the phrases that findings are made of.

func have(tied []*study.Row) string {
	labels := study.GroupBy(tied, func(r *study.Row) string { return r.Label })
	switch len(labels) {
	case 1:
		return tied[0].Label + " has"
	case 2:
		return tied[0].Label + " and " + labels[1][0].Label + " share"
	}
	return fmt.Sprintf("%s and %d others share", tied[0].Label, len(labels)-1)
}

func footprint(r *study.Row) string {
	text := study.Memory(r.Case.Runs).Text(r)
	if over := study.Overhead.Of(r); over == 0 {
		text += ", the lower bound itself"
	} else if !math.IsNaN(over) {
		text += ", " + relative(over) + " the lower bound"
	}
	return text
}

func againstBaseline(r *study.Row) string {
	if change := study.VsBaseline.Of(r); !math.IsNaN(change) && change != 0 {
		return "That is " + relative(change) + " " + baselineName(r)
	}
	return ""
}

// baselineName says what a run that has a baseline is set against.
func baselineName(r *study.Row) string {
	if base := r.Case.Baseline(); base != nil && !base.IsRecorded() {
		return base.Name()
	}
	return "the recorded allocator"
}

func relative(ratio float64) string {
	if ratio < 0 {
		return study.Ratio.Format(-ratio) + " below"
	}
	return study.Ratio.Format(ratio) + " above"
}

// means says what a run did that an ordinary allocator cannot.
func means(r *study.Row) string {
	switch {
	case r.NeedsFuture:
		return " by knowing the future"
	case r.MovesData && r.BytesMoved > 0:
		return " by moving " + study.Moved.Text(r) + " of live data"
	case r.MovesData:
		return " (it may move data, but did not)"
	}
	return ""
}

// overheadRange sets a policy's footprints against the lower bound and, if all can be, the baseline.
func overheadRange(who string, runs []*study.Row) string {
	overheads, changes := study.Overhead.Values(runs), study.VsBaseline.Values(runs)
	if len(overheads) == 0 {
		return ""
	}
	text := who + " lies " + relativeRange(overheads) + " the lower bound"
	if len(changes) == len(overheads) && slices.ContainsFunc(changes, func(change float64) bool { return change != 0 }) {
		text += " and " + relativeRange(changes) + " " + baselineName(study.Filter(runs, (*study.Row).Ranked)[0])
	}
	if slices.ContainsFunc(runs, (*study.Row).Failed) {
		text += " where it completes"
	}
	return text
}

// timeCost says how much slower the runs are than the fastest of their cases, if that is notable.
func timeCost(who string, runs []*study.Row) string {
	const notable = 0.01
	extra := study.Measure{Of: func(r *study.Row) float64 {
		fastest := slices.Min(study.Elapsed.Values(r.Case.Runs))
		return (study.Elapsed.Of(r) - fastest) / max(fastest, 1)
	}}.Values(study.Filter(runs, (*study.Row).Completed))
	if len(extra) == 0 || slices.Max(extra) < notable {
		return ""
	}
	amount := study.Ratio.Format(slices.Max(extra)) + " more modelled time than"
	if most := slices.Max(extra); most >= 1 {
		amount = study.Plain.Format(1+most) + " times the modelled time of"
	}
	if len(extra) > 1 {
		amount = "up to " + amount
	}
	return who + " takes " + amount + " the fastest policy"
}

func relativeRange(ratios []float64) string {
	low, high := slices.Min(ratios), slices.Max(ratios)
	switch {
	case relative(low) == relative(high):
		return relative(low)
	case low >= 0:
		return study.Ratio.Format(low) + " to " + relative(high)
	case high < 0:
		return study.Ratio.Format(-high) + " to " + relative(low)
	}
	return "from " + relative(low) + " to " + relative(high)
}

func failure(r *study.Row) string {
	text := failureVerb(r.Status)
	if r.FailedRequestBytes != nil {
		text += " at a request for " + study.Size(float64(*r.FailedRequestBytes))
	}
	return text
}

func failureVerb(status result.Status) string {
	switch status {
	case result.StatusOOM:
		return "ran out of memory"
	case result.StatusRejected:
		return "refused a request"
	default:
		return "ended in an error"
	}
}

func noneCompleted(runs []*study.Row) string {
	if study.Distinct(runs, func(r *study.Row) result.Status { return r.Status }) == 1 {
		return "every run " + failureVerb(runs[0].Status)
	}
	return "no run completed: " + failures(runs)
}

func failures(runs []*study.Row) string {
	var parts []string
	failed := study.Filter(runs, (*study.Row).Failed)
	oneCase := study.Distinct(runs, func(r *study.Row) *study.Case { return r.Case }) == 1
	for _, alike := range study.GroupBy(failed, func(r *study.Row) string { return failureVerb(r.Status) }) {
		who := fmt.Sprintf("%s of %s", study.Grouped(int64(len(alike))), study.Count(len(runs), "run"))
		if oneCase && len(alike) == 1 {
			who = alike[0].Label
		}
		if oneCase && slices.ContainsFunc(alike, (*study.Row).IsRecorded) {
			who += " (the recorded allocator"
			if len(alike) > 1 {
				who += " among them"
			}
			who += ")"
		}
		parts = append(parts, who+" "+failureVerb(alike[0].Status))
	}
	return strings.Join(parts, " and ")
}

func unranked(c *study.Case) string {
	for _, r := range c.Runs {
		if r.Completed() && r.Resumed {
			return fmt.Sprintf("The recorded allocator (%s) is not ranked, as it alone resumed from the recorded layout; --repack starts it like the others", study.Memory(c.Runs).Text(r))
		}
	}
	return ""
}

// unscaled warns against reading the times of a trace without kernels as the speeds of devices.
func unscaled(runs []*study.Row) string {
	if study.Distinct(runs, func(r *study.Row) string { return r.Hardware }) == 1 ||
		slices.ContainsFunc(runs, func(r *study.Row) bool { return r.GPUTimeMs != nil }) {
		return ""
	}
	return "The trace has no kernels, so this compares only the allocator's time, not the speed of the devices"
}

func estimates(runs []*study.Row) string {
	switch n := len(study.Filter(runs, func(r *study.Row) bool { return r.Estimate })); {
	case n == 0:
		return ""
	case n == len(runs):
		return "These figures are estimates"
	case n == 1:
		return fmt.Sprintf("1 of the %d runs is an estimate", len(runs))
	default:
		return fmt.Sprintf("%s of the %s are estimates", study.Grouped(int64(n)), study.Count(len(runs), "run"))
	}
}

// remedy says what to try when no run has completed and memory was the cause.
func remedy(runs []*study.Row) []string {
	if slices.ContainsFunc(runs, func(r *study.Row) bool { return r.Status != result.StatusOOM }) {
		return nil
	}
	more := "Allow more memory with --capacity or --hw"
	if slices.ContainsFunc(runs, func(r *study.Row) bool { return r.LimitBytes != nil && *r.LimitBytes < r.CapacityBytes }) {
		more = "Raise the limit with --limit SIZE, or lift it with --limit none"
	}
	return []string{more, `To find the least memory that each policy needs, run "simulate fit" on the trace`}
}
