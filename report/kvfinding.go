package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
)

// kvFinding says how much cache the first series needs and, if there are others, how they compare.
func kvFinding(c *study.KVCase) finding {
	series := c.Series[0]
	if cause := series[0].Error; cause != nil {
		return finding{study.Count(len(series), "run") + " ended in an error, without figures.", "The first cause: " + plaintext.Line(*cause) + "."}
	}
	if !slices.ContainsFunc(c.Runs, func(r *study.KVRow) bool { return r.Requests > 0 }) {
		return finding{"No request could be served."}
	}
	need := []string{enoughMemory(series), enoughForReuse(series), onTheDevice(series), beyondMemory(series), leftOut(c)}
	if len(c.Series) == 1 {
		return newFinding(need)
	}
	if need[0] = "Under " + series[0].Label + ", " + strings.ToLower(need[0][:1]) + need[0][1:]; len(series) == 1 || differentPolicies(c) {
		return newFinding([]string{amongSeries(c)}, need)
	}
	return newFinding(need, []string{amongSeries(c)})
}

func lacksMemory(r *study.KVRow) bool { return study.Value(r.MemoryBoundShare) > 0 }

// enoughMemory finds the size from which on no run lacks memory, or rejects more than a larger one does.
func enoughMemory(series []*study.KVRow) string {
	from, largest := len(series), series[len(series)-1]
	for from > 0 && !lacksMemory(series[from-1]) && series[from-1].Requests == largest.Requests {
		from--
	}
	switch {
	case from == len(series):
		return fmt.Sprintf("With %s, %s of the steps lack memory for a request", largest.Pool, study.Ratio.Format(study.Value(largest.MemoryBoundShare)))
	case largest.NumBlocks != nil:
		return fmt.Sprintf("With %s, no %s waits for memory or is preempted", series[from].Pool, servedRequest(largest))
	}
	peak := study.Count(int(largest.PeakUsedBlocks), "block")
	if largest.BlockBytes != nil {
		peak = study.Size(float64(largest.PeakUsedBlocks) * float64(*largest.BlockBytes))
	}
	if text := "Running requests hold up to " + peak + " of an unlimited cache"; series[from] == largest {
		return text
	}
	return fmt.Sprintf("With %s, no %s waits for memory or is preempted; running requests hold up to %s of an unlimited cache",
		series[from].Pool, servedRequest(largest), peak)
}

func servedRequest(r *study.KVRow) string {
	if r.RejectedRequests > 0 {
		return "request that can be served"
	}
	return "request"
}

// leftOut warns that a run looks better for the long requests that it rejected.
func leftOut(c *study.KVCase) string {
	rejected := study.Map(c.Runs, func(r *study.KVRow) int64 { return r.RejectedRequests })
	least, most := slices.Min(rejected), slices.Max(rejected)
	switch {
	case most == 0:
		return ""
	case least == most:
		return study.Count(int(most), "request") + " can never be served, and the figures are of the rest"
	}
	return "Some runs can never serve up to " + study.Count(int(most), "request") + ", so their figures are not of the same traffic as the others'"
}

func enoughForReuse(series []*study.KVRow) string {
	largest := series[len(series)-1]
	if largest.ReuseCeiling == nil {
		return "The log says nothing of prefixes, so reuse is unknown"
	}
	if *largest.ReuseCeiling == 0 {
		return "No two prompts share a block"
	}
	text := "An unlimited cache could reuse " + fraction(*largest.ReuseCeiling) + " of the prompt tokens"
	near := slices.IndexFunc(series, func(r *study.KVRow) bool {
		return r.NumBlocks != nil && study.Value(r.Reuse) >= 0.9**largest.ReuseCeiling
	})
	if near >= 0 {
		text += ", and " + series[near].Pool + " gets at least nine tenths of that"
	}
	return text
}

func onTheDevice(series []*study.KVRow) string {
	i := slices.IndexFunc(series, (*study.KVRow).FillsDevice)
	if i < 0 {
		return ""
	}
	r := series[i]
	text := fmt.Sprintf("The device has room for at most %s (%s), with %s", r.Pool, study.Count(int(*r.NumBlocks), "block"), study.Count(int(r.Preemptions), "preemption"))
	if r.Reuse != nil {
		text += " and " + fraction(*r.Reuse) + " reuse"
	}
	return text
}

// beyondMemory tells a user whose queue no cache would shorten.
func beyondMemory(series []*study.KVRow) string {
	const noticeableNs = 1e9
	if r := series[len(series)-1]; !lacksMemory(r) && r.MeanQueueNs > noticeableNs {
		return "Even with memory to spare, requests queue for " + span(float64(r.MeanQueueNs)) + " on average: they arrive faster than the steps serve them"
	}
	return ""
}

// amongSeries compares the series at the size where they differ most: in the share that holds tokens
// if they are different policies, and otherwise in reuse or, where that is unknown, in the mean batch.
func amongSeries(c *study.KVCase) string {
	const named = 6
	name, format, of := "the mean batch", study.Plain.Format, func(r *study.KVRow) float64 { return study.Value(r.MeanBatch) }
	switch {
	case differentPolicies(c):
		name, format, of = "the share that holds tokens", fraction, func(r *study.KVRow) float64 { return study.Value(r.TokenShare) }
	case study.Value(c.Runs[0].ReuseCeiling) > 0:
		name, format, of = "reuse", fraction, func(r *study.KVRow) float64 { return study.Value(r.Reuse) }
	}
	text, widest := "", -1.0
	for _, pool := range c.Pools {
		runs := study.Filter(c.Runs, func(r *study.KVRow) bool { return r.Pool == pool.Pool && r.NumBlocks != nil && !math.IsNaN(of(r)) })
		if values := study.Map(runs, of); len(runs) > 1 && slices.Max(values)-slices.Min(values) > widest {
			parts := study.Map(runs[:min(len(runs), named)], func(r *study.KVRow) string { return format(of(r)) + " under " + r.Label })
			if len(runs) > named {
				parts = append(parts, "the table has "+study.Grouped(int64(len(runs)-named))+" more")
			}
			text, widest = "With "+pool.Pool+", "+name+" is "+strings.Join(parts, "; "), slices.Max(values)-slices.Min(values)
		}
	}
	return text
}

func differentPolicies(c *study.KVCase) bool {
	return study.Distinct(c.Runs, func(r *study.KVRow) string { return r.Policy }) > 1
}
