// Package study arranges run rows for comparison: which runs faced the same problem, which did
// best, and what was swept. Tables, figures and reports share it, so that they agree.
//
// Every label that it returns is safe to print as one line.
package study

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/sim/result"
)

// Row is a run row in its place in a study.
type Row struct {
	*result.Run
	// Label tells the run from the others of its case.
	Label string
	Case  *Case
	// Settings is what the run faced, by axis.
	Settings [settingAxes]Level
	// Resumed marks the recorded allocator where it alone started from the recorded layout. Its rivals
	// began from repacked blocks, which flatters them, so it is in no ranking or mean.
	Resumed bool

	// alias is what the user calls the policy, if anything.
	alias string
}

// Case is the runs that can be ranked together: those of one trace on one device under one capacity
// and limit. If a trace has only one run for each such setting, or one for each policy at a capacity
// of its own, those runs form one case.
type Case struct {
	// Title gives all that the runs have in common; Label only what tells the case from the others.
	Title, Label string
	// Family is the label without the seed.
	Family string
	Runs   []*Row

	// baseline is the run that the others are set against, if there is exactly one.
	baseline *Row
	// bound is the least peak of requested bytes among the runs that completed. A policy that waits for
	// pending frees lowers its own peak, and against their own peaks the run that needs more could rank higher.
	bound int64
}

// Study is a set of runs, in their given order.
type Study struct {
	Runs  []*Row
	Cases []*Case
	// Baseline is the SPEC that was chosen as the baseline; if empty, that is the recorded allocator.
	Baseline string
}

// New arranges rows, which it keeps and does not change, with the recorded allocator as the baseline.
func New(rows []result.Run) *Study { return Against("", rows) }

// Of arranges the rows of a result folder, with its baseline.
func Of(folder *result.Folder) *Study { return Against(folder.About.Baseline, folder.Runs) }

// Against is New with the policy of this SPEC as the baseline, unless that is empty.
func Against(baseline string, rows []result.Run) *Study { return Labelled(baseline, rows, nil) }

// Labelled is Against with other names for some SPECs, traces and devices.
func Labelled(baseline string, rows []result.Run, labels map[string]string) *Study {
	s := &Study{Baseline: baseline}
	for i := range rows {
		s.Runs = append(s.Runs, &Row{Run: &rows[i], Settings: settingsOf(&rows[i])})
	}
	tellTracesApart(s.Runs)
	tellSizesApart(s.Runs)
	for _, r := range s.Runs {
		r.alias = labels[r.Name()]
		for _, axis := range []Setting{Trace, Hardware} {
			r.Settings[axis].Text = plaintext.Line(cmp.Or(labels[r.Settings[axis].Text], r.Settings[axis].Text))
		}
	}
	swept := varying(s.Runs)
	for _, ofTrace := range GroupBy(s.Runs, (*Row).TraceKey) {
		groups := GroupBy(ofTrace, func(r *Row) [settingAxes]Level { return r.Settings })
		if len(groups) == len(ofTrace) || atOwnCapacities(ofTrace) {
			groups = [][]*Row{ofTrace}
		}
		for _, runs := range groups {
			s.Cases = append(s.Cases, s.newCase(runs, swept))
		}
	}
	return s
}

// atOwnCapacities reports whether each policy ran once, at a capacity of its own that others may
// happen to share, as in a folder of fit's that has no capacity rules.
func atOwnCapacities(runs []*Row) bool {
	return Distinct(runs, (*Row).Name) == len(runs) && slices.Equal(varying(runs), []Setting{Capacity})
}

func (s *Study) newCase(runs []*Row, swept []Setting) *Case {
	c, first := &Case{Runs: runs}, runs[0]
	var common, telling []Setting
	for axis := range settingAxes {
		if Distinct(runs, func(r *Row) Level { return r.Settings[axis] }) > 1 {
			continue
		}
		if first.Settings[axis] != absent {
			common = append(common, axis)
		}
		if slices.Contains(swept, axis) {
			telling = append(telling, axis)
		}
	}
	if len(telling) == 0 {
		telling = []Setting{Trace}
	}
	c.Title, c.Label = first.Describe(common), first.Describe(telling)
	c.Family = first.Describe(Filter(telling, func(axis Setting) bool { return axis != Seed }))
	if baselines := Filter(runs, s.isBaseline); Distinct(baselines, func(r *Row) string { return r.RunID }) == 1 {
		c.baseline = baselines[0]
	}
	if completed := Filter(runs, (*Row).Completed); len(completed) > 0 {
		c.bound = slices.Min(Map(completed, func(r *Row) int64 { return r.PeakRequestedBytes }))
	}
	own := varying(runs)
	for _, r := range runs {
		r.Case, r.Label = c, join(r.Name(), r.Describe(own))
		r.Resumed = r.Baseline && !r.Repacked && slices.ContainsFunc(runs, func(rival *Row) bool {
			return rival.Repacked && rival.Completed()
		})
	}
	return c
}

// Names lists what a label can be given to: the runs' SPECs, traces and devices.
func Names(runs []*Row) []string {
	names := Map(runs, func(r *Row) []string { return []string{r.Name(), r.Settings[Trace].Text, r.Settings[Hardware].Text} })
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(names...))))
}

// CheckBaseline refuses a baseline that is none of the SPECs.
func CheckBaseline(baseline string, specs []string) error {
	if baseline == "" || slices.Contains(specs, baseline) {
		return nil
	}
	specs = slices.Compact(slices.Sorted(slices.Values(specs)))
	return fmt.Errorf("the baseline %q is not among the policies: %s", baseline, suggest.Hint(baseline, specs))
}

func (s *Study) isBaseline(r *Row) bool {
	return r.Spec == s.Baseline && s.Baseline != "" || r.Baseline && s.Baseline == ""
}

// Baseline returns the run that the case's others are set against, or nil.
func (c *Case) Baseline() *Row { return c.baseline }

// Traces counts the different traces, each seed of a generator as one.
func (s *Study) Traces() int { return Distinct(s.Runs, (*Row).TraceKey) }

// TraceKey tells traces apart, each seed of a generator as one.
func (r *Row) TraceKey() [2]Level { return [2]Level{r.Settings[Trace], r.Settings[Seed]} }

// Name is the run's policy with its options.
func (r *Row) Name() string { return plaintext.Line(cmp.Or(r.alias, r.Spec, r.Policy)) }

// Completed reports whether every request was served. The figures of any other run stop early, so
// it is never ranked.
func (r *Row) Completed() bool { return r.Status == result.StatusOK }

// Ranked reports whether the run's figures may be set against those of its case's other runs.
func (r *Row) Ranked() bool { return r.Completed() && !r.Resumed }

// AtSmallest reports whether the run is at the smallest capacity that its policy needs, or found none.
func (r *Row) AtSmallest() bool { return r.CapacityRule != nil && *r.CapacityRule == result.Smallest }

// Failed is the opposite of Completed.
func (r *Row) Failed() bool { return !r.Completed() }

// Ordinary reports whether a framework could use the policy as it stands.
func (r *Row) Ordinary() bool { return !r.MovesData && !r.NeedsFuture }

// Spilled reports whether some blocks lay outside the pool, which then says little about the policy.
func (r *Row) Spilled() bool { return r.BytesSpilled != nil && *r.BytesSpilled > 0 }

// IsRecorded reports whether the run is of the recorded allocator. A baseline that needs the future
// is a model's planner, and of a model nothing was recorded.
func (r *Row) IsRecorded() bool { return r.Baseline && !r.NeedsFuture }

// AnySpilled reports whether any of the runs spilled, so that they are compared by time.
func AnySpilled(runs []*Row) bool { return slices.ContainsFunc(runs, (*Row).Spilled) }

// Caveat is something that a reader must know before comparing a run with another.
type Caveat struct {
	Mark, Name, Meaning string
	Applies             func(*Row) bool
}

func (c Caveat) String() string { return c.Mark + " " + c.Name + ": " + c.Meaning }

// Caveats lists them all.
var Caveats = []Caveat{
	{"*", "baseline", "the recorded allocator with its recorded settings", (*Row).IsRecorded},
	{"*", "baseline", "the planner of the runtime that the model is made for", func(r *Row) bool { return r.Baseline && !r.IsRecorded() }},
	{"†", "moves data", "it relocates live blocks, which PyTorch and JAX cannot do as they stand", func(r *Row) bool { return r.MovesData }},
	{"‡", "needs the future", "it knows every lifetime in advance, so it is a yardstick", func(r *Row) bool { return r.NeedsFuture }},
	{"~", "estimate", "it rests on repacked blocks, scaled kernel times, a predicted trace or an inexact model", func(r *Row) bool { return r.Estimate }},
}

// CaveatsOf returns the caveats that apply to some of the runs.
func CaveatsOf(runs []*Row) []Caveat {
	return Filter(Caveats, func(c Caveat) bool { return slices.ContainsFunc(runs, c.Applies) })
}

// LowerBound returns the peak of requested bytes that all the runs are set against. Unless it is exact,
// no run got to the end of the trace, whose peak may be higher.
func (c *Case) LowerBound() (bytes int64, exact bool) {
	if slices.ContainsFunc(c.Runs, (*Row).Completed) {
		return c.bound, true
	}
	for _, r := range c.Runs {
		bytes = max(bytes, r.PeakRequestedBytes, *cmp.Or(r.FailedRequestBytes, &bytes))
	}
	return bytes, false
}

// BoundText states the lower bound. With SRAM, blocks may lie outside the pool, so it bounds nothing.
func (c *Case) BoundText() string {
	bytes, exact := c.LowerBound()
	if bytes == 0 && !exact {
		return "lower bound unknown"
	}
	text := "lower bound "
	if AnySpilled(c.Runs) {
		text = "peak requested "
	}
	if !exact {
		text += "at least "
	}
	return text + Size(float64(bytes))
}

func join(parts ...string) string {
	return strings.Join(Filter(parts, func(part string) bool { return part != "" }), " · ")
}
