package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/study"
)

// finding is what the runs show, in short sentences. The first can stand alone.
type finding []string

// newFinding ends each clause that is not empty with a full stop. A clause may begin with a
// policy's name, so its case is left alone.
func newFinding(clauses ...[]string) finding {
	var f finding
	for _, clause := range slices.Concat(clauses...) {
		if clause != "" {
			f = append(f, clause+".")
		}
	}
	return f
}

// Lead is the first sentence.
func (f finding) Lead() string { return f[0] }

// Rest is the other sentences.
func (f finding) Rest() string { return strings.Join(f[1:], " ") }

func (f finding) String() string { return strings.Join(f, " ") }

// studyFinding ranks only completed runs, keeps policies that move data or know the future apart
// from the others, and mentions failures and estimates.
func studyFinding(s *study.Study) finding {
	switch {
	case len(s.Runs) == 0:
		return finding{"There are no runs."}
	case len(s.Cases) == 1:
		return caseFinding(s.Cases[0])
	case !slices.ContainsFunc(s.Runs, (*study.Row).Completed):
		return newFinding([]string{"Over " + study.Count(len(s.Cases), "case") + ", " + noneCompleted(s.Runs), estimates(s.Runs)}, remedy(s.Runs))
	}
	byTime := study.AnySpilled(s.Runs)
	oneTrace := study.Distinct(s.Runs, func(r *study.Row) string { return r.TraceHash }) == 1
	devices := study.Distinct(s.Runs, func(r *study.Row) string { return r.Hardware })
	var lead []string
	switch {
	case oneTrace && (byTime || devices > 1):
		lead = []string{"On " + s.Runs[0].Settings[study.Trace].Text + ", " + timeRange(s.Runs), unscaled(s.Runs)}
	case study.Distinct(s.Runs, (*study.Row).Name) == 1:
		lead = []string{onePolicy(s.Runs), overheadRange("It", s.Runs)}
	default:
		sum := s.Summary()
		lead = append(mostWins(sum), betterStill(sum.Compared))
	}
	return newFinding(lead, []string{failures(s.Runs), estimates(s.Runs)})
}

func caseFinding(c *study.Case) finding {
	on, ranked := "On "+c.Runs[0].Settings[study.Trace].Text+", ", c.Ranked()
	switch {
	case len(c.Runs) == 1 && len(ranked) == 0:
		return newFinding([]string{on + c.Runs[0].Label + " " + failure(c.Runs[0]), estimates(c.Runs)}, remedy(c.Runs))
	case len(ranked) == 0:
		return newFinding([]string{on + noneCompleted(c.Runs), estimates(c.Runs)}, remedy(c.Runs))
	case len(ranked) > 1 && (study.AnySpilled(c.Runs) ||
		study.Distinct(ranked, func(r *study.Row) string { return r.Hardware }) > 1):
		return newFinding([]string{on + timeRange(ranked), unscaled(ranked), failures(c.Runs), estimates(c.Runs)})
	}
	clauses := smallest(c)
	clauses[0] = on + clauses[0]
	return newFinding(clauses, []string{failures(c.Runs), unranked(c), estimates(c.Runs)})
}

// smallest names the winner by memory, and a policy that beats it by moving data or knowing the future.
func smallest(c *study.Case) []string {
	ranked, by := c.Ranked(), study.Memory(c.Runs)
	best := study.Elapsed.Sorted(c.Best(by))
	special := by.Least(study.Filter(ranked, func(r *study.Row) bool { return !r.Ordinary() }))
	if len(ranked) == 1 {
		r := ranked[0]
		return []string{fmt.Sprintf("%s completes%s with a %s of %s", r.Label, means(r), by.Name, footprint(r)), againstBaseline(r)}
	}
	var how, rival string
	switch {
	case len(best) == 0:
		best, how = special, means(special[0])
	case len(special) > 0:
		how = " without " + advantage(ranked)
		if r := special[0]; by.Of(r) < by.Of(best[0]) {
			rival = fmt.Sprintf("%s reaches %s%s", r.Label, by.Text(r), means(r))
		}
	}
	who := "It"
	if len(best) > 1 {
		who = best[0].Label
	}
	lead := fmt.Sprintf("%s the smallest %s%s: %s", have(best), by.Name, how, footprint(best[0]))
	return []string{lead, againstBaseline(best[0]), timeCost(who, best[:1]), rival}
}

// advantage says what some of the runs do that an ordinary policy cannot, or nothing.
func advantage(runs []*study.Row) string {
	var kinds []string
	if slices.ContainsFunc(runs, func(r *study.Row) bool { return r.MovesData }) {
		kinds = append(kinds, "moving data")
	}
	if slices.ContainsFunc(runs, func(r *study.Row) bool { return r.NeedsFuture }) {
		kinds = append(kinds, "knowing the future")
	}
	return strings.Join(kinds, " or ")
}

func timeRange(runs []*study.Row) string {
	sorted := study.Elapsed.Sorted(study.Filter(runs, (*study.Row).Completed))
	manyCases := study.Distinct(runs, func(r *study.Row) *study.Case { return r.Case }) > 1
	end := func(r *study.Row) string {
		who := r.Label
		if manyCases {
			who += " · " + r.Case.Label
		}
		if who += means(r); r.Spilled() {
			who += ", spilling " + study.SpilledOut.Text(r)
		}
		if tied := len(study.Filter(sorted, func(other *study.Row) bool { return other.ElapsedNs == r.ElapsedNs })); tied > 1 {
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

func onePolicy(runs []*study.Row) string {
	text := fmt.Sprintf("%s completes %d of %s", runs[0].Name(), len(study.Filter(runs, (*study.Row).Completed)), study.Count(len(runs), "run"))
	if runs[0].NeedsFuture {
		text += ", knowing the future"
	} else if runs[0].MovesData {
		text += ", free to move live data"
	}
	return text
}

// mostWins names the ordinary policies that are best in most cases, and describes the first.
func mostWins(sum *study.Summary) []string {
	runs := slices.Concat(sum.Compared...)
	by := study.Objective(runs)
	goal := "the smallest " + by.Name
	if by.Unit == study.Nanoseconds {
		goal = "the shortest modelled time"
	}
	rivals := study.Filter(sum.Standings, func(p study.Standing) bool { return p.Wins != nil })
	if !slices.ContainsFunc(rivals, func(p study.Standing) bool { return *p.Wins > 0 }) {
		return []string{"No ranked run completed without moving data or knowing the future"}
	}
	top, without := slices.MaxFunc(rivals, func(a, b study.Standing) int { return int(*a.Wins - *b.Wins) }), ""
	top.Runs = study.Filter(runs, func(r *study.Row) bool { return r.Name() == top.Label })
	if kinds := advantage(runs); kinds != "" {
		without = "Without " + kinds + ", "
	}
	if lead := overheadRange(without+top.Label, top.Runs); len(rivals) == 1 && by.Unit == study.Bytes && lead != "" {
		return []string{lead}
	}
	leaders := study.Filter(rivals, func(p study.Standing) bool { return *p.Wins == *top.Wins })
	lead := fmt.Sprintf("%s%s %s in %s", without, leadersHave(leaders, sum.Compared), goal, ofCases(int(*top.Wins), len(sum.Compared)))
	if by.Unit != study.Bytes {
		return []string{lead}
	}
	who := "It"
	if len(leaders) > 1 {
		who = top.Label
	}
	return []string{lead, overheadRange(who, top.Runs), timeCost("It", top.Runs)}
}

// leadersHave names policies with as many wins each, and says whether those were outright.
func leadersHave(leaders []study.Standing, cases [][]*study.Row) string {
	tied := false
	for _, runs := range cases {
		if best := study.Winners(runs); len(best) > 1 {
			tied = tied || slices.ContainsFunc(best, func(r *study.Row) bool {
				return slices.ContainsFunc(leaders, func(p study.Standing) bool { return p.Label == r.Name() })
			})
		}
	}
	who := leaders[0].Label
	switch {
	case len(leaders) == 1 && tied:
		return who + " has or shares"
	case len(leaders) == 1:
		return who + " has"
	case len(leaders) == 2:
		who += " and " + leaders[1].Label
	default:
		who += fmt.Sprintf(" and %d others", len(leaders)-1)
	}
	switch {
	case int(*leaders[0].Wins) == len(cases):
		return who + " share"
	case tied:
		return who + " each have or share"
	}
	return who + " each have"
}

// betterStill says how often moving data or knowing the future wins, and which policy does so most often.
func betterStill(cases [][]*study.Row) string {
	var winners []*study.Row
	for _, runs := range cases {
		by := study.Objective(runs)
		best, overall := study.Winners(runs), by.Least(runs)
		if len(overall) > 0 && (len(best) == 0 || by.Of(overall[0]) < by.Of(best[0])) {
			winners = append(winners, study.Elapsed.Sorted(overall)[0])
		}
	}
	if len(winners) == 0 {
		return ""
	}
	kinds := advantage(winners)
	text := fmt.Sprintf("%s does better in %s", strings.ToUpper(kinds[:1])+kinds[1:], ofCases(len(winners), len(cases)))
	leader := slices.MaxFunc(study.GroupBy(winners, (*study.Row).Name), func(a, b []*study.Row) int { return len(a) - len(b) })
	overheads := study.Overhead.Values(leader)
	if len(overheads) < len(leader) {
		return text + ", led by " + leader[0].Name()
	}
	where := "there"
	if len(leader) < len(winners) {
		where = fmt.Sprintf("in %d of them", len(leader))
	}
	return fmt.Sprintf("%s: %s, %s lies %s the lower bound", text, where, leader[0].Name(), relativeRange(overheads))
}

func ofCases(n, cases int) string {
	switch {
	case n == cases && n == 1:
		return "the one case that can be compared"
	case n == cases && n == 2:
		return "both cases"
	case n == cases:
		return fmt.Sprintf("all %d cases", n)
	}
	return fmt.Sprintf("%d of %d cases", n, cases)
}
