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
		lead = mostWins(s)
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
	return text + overheadRange(runs)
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
	verb := "has"
	if shared {
		verb = "has or shares"
	}
	ordinary, advantage := distinction(s.Runs)
	text := fmt.Sprintf("Among %s, %s %s %s in %s", ordinary, name, verb, goal, ofCases(top.Wins, s))
	// Policies that tie within the cases are already owned up to by "shares".
	equals := study.Filter(standings, func(other study.Standing) bool { return other.Wins == top.Wins && other.Label != name })
	if len(equals) > 0 && !shared {
		text += " (" + equals[0].Label + " does so as often)"
	}
	if by.Unit == study.Bytes {
		text += overheadRange(top.Runs) + timeCost(top.Runs)
	}
	if beaten > 0 {
		text += fmt.Sprintf("; %s does better still in %s", advantage, ofCases(beaten, s))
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
