package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// finding says in one sentence what the runs show. It ranks only completed runs, keeps policies
// that move data or know the future apart from the others, and owns up to failures and estimates.
func finding(s *study.Study) string {
	switch {
	case len(s.Runs) == 0:
		return "There are no runs."
	case len(s.Cases) == 1:
		return caseFinding(s.Cases[0])
	case !slices.ContainsFunc(s.Runs, (*study.Run).Completed):
		return sentence("No run completed", failures(s.Runs))
	}
	byTime := study.Objective(s.Runs).Unit == study.Nanoseconds
	oneTrace := study.Distinct(s.Runs, func(r *study.Run) string { return r.TraceHash }) == 1
	devices := study.Distinct(s.Runs, func(r *study.Run) string { return r.Hardware })
	var lead string
	switch {
	case oneTrace && (byTime || devices > 1):
		lead = "On " + s.Runs[0].Settings[study.Trace].Text + ", " + timeRange(s.Runs)
	case study.Distinct(s.Runs, (*study.Run).Name) == 1:
		lead = onePolicy(s.Runs)
	default:
		lead = mostWins(s)
	}
	return sentence(lead, failures(s.Runs), estimates(s.Runs))
}

func caseFinding(c *study.Case) string {
	on, ranked := "On "+c.Label+", ", c.Ranked()
	switch {
	case len(c.Runs) == 1 && len(ranked) == 0:
		return sentence(on+c.Runs[0].Label+" "+failure(c.Runs[0]), estimates(c.Runs))
	case len(ranked) == 0:
		return sentence(on+"no run completed", failures(c.Runs), estimates(c.Runs))
	case len(ranked) > 1 && (study.Objective(c.Runs).Unit == study.Nanoseconds ||
		study.Distinct(ranked, func(r *study.Run) string { return r.Hardware }) > 1):
		return sentence(on+timeRange(ranked), failures(c.Runs), estimates(c.Runs))
	}
	lead, rival := smallest(c)
	return sentence(on+lead, rival, failures(c.Runs), unranked(c), estimates(c.Runs))
}

// smallest names the winner by footprint, and a policy that beats it by means that it lacks.
func smallest(c *study.Case) (lead, rival string) {
	ranked := c.Ranked()
	best := c.Best(study.Footprint)
	special := study.Footprint.Least(study.Filter(ranked, func(r *study.Run) bool { return !r.Ordinary() }))
	switch {
	case len(ranked) == 1:
		r := ranked[0]
		return fmt.Sprintf("%s completes%s with a peak footprint of %s", r.Label, means(r), footprint(r)), ""
	case len(best) == 0:
		return fmt.Sprintf("%s the smallest peak footprint%s: %s", have(special), means(special[0]), footprint(special[0])), ""
	}
	among := ""
	if len(special) > 0 {
		among = " among " + ordinaryPolicies(ranked)
		if r := special[0]; r.PeakPoolBytes < best[0].PeakPoolBytes {
			rival = fmt.Sprintf("%s reaches %s%s", r.Label, study.Footprint.Text(r), means(r))
		}
	}
	return fmt.Sprintf("%s the smallest peak footprint%s: %s", have(best), among, footprint(best[0])), rival
}

func ordinaryPolicies(runs []*study.Run) string {
	moves := slices.ContainsFunc(runs, func(r *study.Run) bool { return r.MovesData })
	future := slices.ContainsFunc(runs, func(r *study.Run) bool { return r.NeedsFuture })
	switch {
	case moves && future:
		return "online policies that move no data"
	case moves:
		return "policies that move no data"
	case future:
		return "online policies"
	}
	return ""
}

func have(tied []*study.Run) string {
	labels := study.GroupBy(tied, func(r *study.Run) string { return r.Label })
	switch len(labels) {
	case 1:
		return tied[0].Label + " has"
	case 2:
		return tied[0].Label + " and " + labels[1][0].Label + " share"
	}
	return fmt.Sprintf("%s and %d others share", tied[0].Label, len(labels)-1)
}

func footprint(r *study.Run) string {
	text := study.Footprint.Text(r)
	if over := study.Overhead.Of(r); over == 0 {
		text += ", the lower bound itself"
	} else if !math.IsNaN(over) {
		text += ", " + relative(over) + " the lower bound"
	}
	if change := study.VsBaseline.Of(r); !math.IsNaN(change) && change != 0 {
		text += " and " + relative(change) + " the recorded allocator"
	}
	return text
}

func relative(ratio float64) string {
	if ratio < 0 {
		return study.Ratio.Format(-ratio) + " below"
	}
	return study.Ratio.Format(ratio) + " above"
}

// means says what a run did that an ordinary allocator cannot.
func means(r *study.Run) string {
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

func timeRange(runs []*study.Run) string {
	sorted := study.Elapsed.Sorted(study.Filter(runs, (*study.Run).Completed))
	manyCases := study.Distinct(runs, func(r *study.Run) *study.Case { return r.Case }) > 1
	end := func(r *study.Run) string {
		who := r.Label
		if manyCases {
			who += " · " + r.Case.Label
		}
		if who += means(r); r.Spilled() {
			who += ", spilling " + study.SpilledOut.Text(r)
		}
		return fmt.Sprintf("%s (%s)", study.Elapsed.Text(r), who)
	}
	fastest, slowest := sorted[0], sorted[len(sorted)-1]
	if fastest.ElapsedNs == slowest.ElapsedNs {
		return "every completed run takes " + study.Elapsed.Text(fastest) + " of modelled time"
	}
	return "modelled time ranges from " + end(fastest) + " to " + end(slowest)
}

func onePolicy(runs []*study.Run) string {
	text := fmt.Sprintf("%s completes %d of %s", runs[0].Name(), len(study.Filter(runs, (*study.Run).Completed)), study.Count(len(runs), "run"))
	if runs[0].NeedsFuture {
		text += ", knowing the future"
	} else if runs[0].MovesData {
		text += ", free to move live data"
	}
	return text + overheadRange(runs)
}

func overheadRange(runs []*study.Run) string {
	values := study.Overhead.Values(runs)
	if len(values) == 0 {
		return ""
	}
	low, high := study.Ratio.Format(slices.Min(values)), study.Ratio.Format(slices.Max(values))
	if low != high {
		low += " to " + high
	}
	return ", with footprints " + low + " above the lower bound"
}

// mostWins names the ordinary policy that is best in most cases, and says how often it is beaten by
// one that is not ordinary.
func mostWins(s *study.Study) string {
	by, goal := study.Objective(s.Runs), "the smallest peak footprint"
	if by.Unit == study.Nanoseconds {
		goal = "the shortest modelled time"
	}
	standings := s.Standings()
	top := slices.MaxFunc(standings, func(a, b study.Standing) int { return a.Wins - b.Wins })
	if top.Wins == 0 {
		return "No ranked run completed without moving data or knowing the future"
	}
	name, beaten, shared := top.Runs[0].Name(), 0, false
	for _, c := range s.Cases {
		best, overall := c.Best(by), by.Least(c.Ranked())
		if len(overall) > 0 && (len(best) == 0 || by.Of(overall[0]) < by.Of(best[0])) {
			beaten++
		}
		shared = shared || study.Distinct(best, (*study.Run).Name) > 1 &&
			slices.ContainsFunc(best, func(r *study.Run) bool { return r.Name() == name })
	}
	text, verb := "Of the policies compared", "has"
	if ordinary := ordinaryPolicies(s.Runs); ordinary != "" {
		text = "Among " + ordinary
	}
	if shared {
		verb = "has or shares"
	}
	text += fmt.Sprintf(", %s %s %s in %s", name, verb, goal, ofCases(top.Wins, s))
	if by.Unit == study.Bytes {
		text += overheadRange(top.Runs)
	}
	if beaten > 0 {
		how := map[string]string{"policies that move no data": "moving live data", "online policies": "knowing the future"}[ordinaryPolicies(s.Runs)]
		text += fmt.Sprintf("; %s does better still in %s", cmp.Or(how, "moving live data or knowing the future"), ofCases(beaten, s))
	}
	return text
}

func ofCases(n int, s *study.Study) string {
	switch {
	case n == len(s.Cases) && n == 2:
		return "both cases"
	case n == len(s.Cases):
		return fmt.Sprintf("all %d cases", n)
	}
	return fmt.Sprintf("%d of %d cases", n, len(s.Cases))
}

func failure(r *study.Run) string {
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

func failures(runs []*study.Run) string {
	var parts []string
	failed := study.Filter(runs, func(r *study.Run) bool { return !r.Completed() })
	oneCase := study.Distinct(runs, func(r *study.Run) *study.Case { return r.Case }) == 1
	for _, alike := range study.GroupBy(failed, func(r *study.Run) string { return failureVerb(r.Status) }) {
		who := fmt.Sprintf("%s of %s", study.Grouped(int64(len(alike))), study.Count(len(runs), "run"))
		if oneCase && len(alike) == 1 {
			who = alike[0].Label
		}
		if oneCase && slices.ContainsFunc(alike, func(r *study.Run) bool { return r.Baseline }) {
			who += map[bool]string{true: " (the recorded allocator)", false: " (the recorded allocator among them)"}[len(alike) == 1]
		}
		parts = append(parts, who+" "+failureVerb(alike[0].Status))
	}
	return strings.Join(parts, " and ")
}

func unranked(c *study.Case) string {
	ranked := c.Ranked()
	for _, r := range c.Runs {
		if r.Completed() && !slices.Contains(ranked, r) {
			return fmt.Sprintf("the recorded allocator (%s) is not ranked, as it alone resumed from the recorded layout", study.Footprint.Text(r))
		}
	}
	return ""
}

func estimates(runs []*study.Run) string {
	switch n := len(study.Filter(runs, func(r *study.Run) bool { return r.Estimate })); {
	case n == 0:
		return ""
	case n == len(runs):
		return "these figures are estimates"
	case n == 1:
		return fmt.Sprintf("1 of the %d runs is an estimate", len(runs))
	default:
		return fmt.Sprintf("%s of the %s are estimates", study.Grouped(int64(n)), study.Count(len(runs), "run"))
	}
}

func sentence(clauses ...string) string {
	return strings.Join(study.Filter(clauses, func(clause string) bool { return clause != "" }), "; ") + "."
}
