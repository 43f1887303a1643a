package report

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/study"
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
		return sentence("Over "+study.Count(len(s.Cases), "case")+", "+noneCompleted(s.Runs), estimates(s.Runs))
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
		return sentence(mostWins(s), betterStill(s), failures(s.Runs), estimates(s.Runs))
	}
	return sentence(lead, failures(s.Runs), estimates(s.Runs))
}

func caseFinding(c *study.Case) string {
	on, ranked := "On "+c.Runs[0].Settings[study.Trace].Text+", ", c.Ranked()
	switch {
	case len(c.Runs) == 1 && len(ranked) == 0:
		return sentence(on+c.Runs[0].Label+" "+failure(c.Runs[0]), estimates(c.Runs))
	case len(ranked) == 0:
		return sentence(on+noneCompleted(c.Runs), estimates(c.Runs))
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
	best := study.Elapsed.Sorted(c.Best(study.Footprint))
	special := study.Footprint.Least(study.Filter(ranked, func(r *study.Run) bool { return !r.Ordinary() }))
	switch {
	case len(ranked) == 1:
		r := ranked[0]
		return fmt.Sprintf("%s completes%s with a peak footprint of %s", r.Label, means(r), footprint(r)), ""
	case len(best) == 0:
		return fmt.Sprintf("%s the smallest peak footprint%s: %s", have(special), means(special[0]), footprint(special[0])) + timeCost(special[:1]), ""
	}
	among := ""
	if len(special) > 0 {
		ordinary, _ := distinction(ranked)
		among = " among " + ordinary
		if r := special[0]; r.PeakPoolBytes < best[0].PeakPoolBytes {
			rival = fmt.Sprintf("%s reaches %s%s", r.Label, study.Footprint.Text(r), means(r))
		}
	}
	return fmt.Sprintf("%s the smallest peak footprint%s: %s", have(best), among, footprint(best[0])) + timeCost(best[:1]), rival
}

// distinction names the ordinary policies, and what the others among the runs do.
func distinction(runs []*study.Run) (ordinary, advantage string) {
	moves := slices.ContainsFunc(runs, func(r *study.Run) bool { return r.MovesData })
	future := slices.ContainsFunc(runs, func(r *study.Run) bool { return r.NeedsFuture })
	switch {
	case moves && future:
		return "online policies that move no data", "moving live data or knowing the future"
	case moves:
		return "policies that move no data", "moving live data"
	case future:
		return "online policies", "knowing the future"
	}
	return "the policies compared", ""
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
		if tied := len(study.Filter(sorted, func(other *study.Run) bool { return other.ElapsedNs == r.ElapsedNs })); tied > 1 {
			who += ", and " + study.Count(tied-1, "other run")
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
	if overheads := overheadRange(runs); overheads != "" {
		text += ", and " + overheads
	}
	return text
}

// mostWins names the ordinary policy that is best in most cases.
func mostWins(s *study.Study) string {
	by, goal := study.Objective(s.Runs), "the smallest peak footprint"
	if by.Unit == study.Nanoseconds {
		goal = "the shortest modelled time"
	}
	rivals := study.Filter(s.Standings(), func(p study.Standing) bool { return p.Runs[0].Ordinary() })
	if !slices.ContainsFunc(rivals, func(p study.Standing) bool { return p.Wins > 0 }) {
		return "No ranked run completed without moving data or knowing the future"
	}
	top := slices.MaxFunc(rivals, func(a, b study.Standing) int { return a.Wins - b.Wins })
	ordinary, advantage := distinction(s.Runs)
	if overheads := overheadRange(top.Runs); len(rivals) == 1 && by.Unit == study.Bytes && overheads != "" {
		return fmt.Sprintf("Without %s, %s %s", advantage, top.Label, overheads)
	}
	verb, draw := "has", ""
	if i := slices.IndexFunc(rivals, func(p study.Standing) bool { return p.Wins == top.Wins && p.Label != top.Label }); i >= 0 {
		draw = " (" + rivals[i].Label + " does so as often)"
	}
	if slices.ContainsFunc(top.Runs, func(r *study.Run) bool {
		best := r.Case.Best(by)
		return slices.Contains(best, r) && study.Distinct(best, (*study.Run).Name) > 1
	}) {
		verb = "has or shares"
	}
	text := fmt.Sprintf("Among %s, %s %s %s in %s%s", ordinary, top.Label, verb, goal, ofCases(top.Wins, s), draw)
	if overheads := overheadRange(top.Runs); by.Unit == study.Bytes && overheads != "" {
		text += ", and overall " + overheads + timeCost(top.Runs)
	}
	return text
}

// betterStill says how often a policy that is not ordinary beats all that are, and which most often.
func betterStill(s *study.Study) string {
	by := study.Objective(s.Runs)
	var winners []*study.Run
	for _, c := range s.Cases {
		best, overall := c.Best(by), by.Least(c.Ranked())
		if len(overall) > 0 && (len(best) == 0 || by.Of(overall[0]) < by.Of(best[0])) {
			winners = append(winners, study.Elapsed.Sorted(overall)[0])
		}
	}
	if len(winners) == 0 {
		return ""
	}
	_, advantage := distinction(winners)
	leader := slices.MaxFunc(study.GroupBy(winners, (*study.Run).Name), func(a, b []*study.Run) int { return len(a) - len(b) })
	text := fmt.Sprintf("%s does better in %s, led by %s", advantage, ofCases(len(winners), s), leader[0].Name())
	if overheads := study.Overhead.Values(leader); len(overheads) == len(leader) {
		text += " (there " + relativeRange(overheads) + " the bound)"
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
