package scenarios

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/scenarios/internal/tune"
	"github.com/allocsim/allocsim/sim/result"
)

// Tuned is the answer of [Experiment.Tune], and the JSON of "simulate tune".
type Tuned struct {
	// Policy is the SPEC that the search began with, whose scores are the defaults'. Best is the one that it found.
	Policy string `json:"policy"`
	Best   string `json:"best"`
	// Train is over the traces that were tuned on. Test is over the others, or nil if there are none.
	Train TunedScores  `json:"train"`
	Test  *TunedScores `json:"test"`
	// Changes are the options in which Best differs from Policy.
	Changes []TunedOption `json:"changes"`
	// Held are the options that were not searched.
	Held []HeldOption `json:"not_searched"`
	// Runs is how much of the budget was spent on Trials, which are in the order in which they ran.
	Runs     int      `json:"runs"`
	Trials   []Trial  `json:"trials"`
	Seed     int64    `json:"seed"`
	Warnings []string `json:"warnings"`
}

// TunedScores sets the best settings against the defaults on some traces. A score is the summary's
// geomean_over_bound: the smallest capacity over the lower bound. After a failure it is nil.
type TunedScores struct {
	Default *float64 `json:"default"`
	Tuned   *float64 `json:"tuned"`
	// The stalls are the means at the smallest capacities.
	DefaultStallNs *float64    `json:"default_stall_ns"`
	TunedStallNs   *float64    `json:"tuned_stall_ns"`
	Cases          []TunedCase `json:"cases"`
}

// TunedCase has the scores of one trace under one setting of the scenario.
type TunedCase struct {
	Case    string   `json:"case"`
	Default *float64 `json:"default"`
	Tuned   *float64 `json:"tuned"`
}

// TunedOption is an option that tuning changed, with its values as a SPEC spells them.
type TunedOption struct {
	Key     string `json:"key"`
	Default string `json:"default"`
	Tuned   string `json:"tuned"`
	// ModelOnly says that the real allocator cannot be set to it.
	ModelOnly bool `json:"model_only"`
}

// HeldOption is an option that was not searched.
type HeldOption struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// Trial is a SPEC that was tried on the training traces. Its figures are nil if it failed on any.
type Trial struct {
	Spec    string   `json:"spec"`
	Score   *float64 `json:"score"`
	StallNs *float64 `json:"stall_ns"`
}

func scoreOf(t *tune.Trial) Trial {
	_, standings := tune.Standings(t.Runs, t.Spec.String())
	if p := standings[0]; p.Completed == p.Cases {
		return Trial{Spec: p.Spec, Score: p.GeomeanOverBound, StallNs: p.MeanStallNs}
	}
	return Trial{Spec: t.Spec.String()}
}

func heldOptions(search tune.Search, spec policies.Spec) []HeldOption {
	held := study.Filter(search.Axes(spec), func(axis options.Axis) bool { return axis.Obstacle != "" })
	return study.Map(held, func(axis options.Axis) HeldOption { return HeldOption{Key: axis.Key, Reason: axis.Obstacle} })
}

// newTuned sums up a search of so many cases. test has the rows on the traces that were held out.
func newTuned(search tune.Search, found tune.Outcome, cases int, test []result.Run) *Tuned {
	given, best := search.Policy, found.Best.Spec
	t := &Tuned{
		Policy: given.String(), Best: best.String(), Changes: changedOptions(given, best), Held: heldOptions(search, best),
		Runs: len(found.Trials) * cases, Trials: study.Map(found.Trials, scoreOf), Seed: search.Seed, Warnings: []string{},
	}
	train := found.Trials[0].Runs
	if t.Best != t.Policy {
		train = slices.Concat(train, found.Best.Runs)
	}
	t.Train = t.score("training", train, search.Cap)
	if len(test) > 0 {
		t.Test = new(t.score("held-out", test, search.Cap))
	} else {
		t.warnf("The scenario has only one distinct trace, so none was held out, and nothing shows whether the settings suit any other.")
	}
	if faults := found.Faults(); len(faults) > 0 {
		t.warnf("%s ended in an error, which counts as a failure. The first was %v", study.Count(len(faults), "setting"), faults[0])
	}
	return t
}

func (t *Tuned) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(t.Warnings, warning) {
		t.Warnings = append(t.Warnings, warning)
	}
}

// score sums up the rows of the defaults and the best settings on one side of the split.
func (t *Tuned) score(side string, rows []result.Run, limit tune.Cap) TunedScores {
	summary, both := tune.Standings(rows, t.Policy, t.Best)
	given, best := both[0], both[1]
	scores := TunedScores{
		Default: given.GeomeanOverBound, Tuned: best.GeomeanOverBound, DefaultStallNs: given.MeanStallNs, TunedStallNs: best.MeanStallNs,
		Cases: []TunedCase{},
	}
	ratio := func(p study.Standing, i int) *float64 {
		if math.IsInf(p.OverBound[i], 0) || math.IsNaN(p.OverBound[i]) {
			return nil
		}
		return &p.OverBound[i]
	}
	telling := study.Filter([]study.Setting{study.Trace, study.Seed, study.Hardware, study.Limit}, func(axis study.Setting) bool {
		return axis <= study.Seed || study.Distinct(given.Runs, func(r *study.Row) study.Level { return r.Settings[axis] }) > 1
	})
	for i, runs := range summary.Measured {
		scores.Cases = append(scores.Cases, TunedCase{Case: runs[0].Describe(telling), Default: ratio(given, i), Tuned: ratio(best, i)})
	}
	for _, cases := range summary.LeftOut {
		t.warnf("On the %s traces, the means leave out %s.", side, cases)
	}
	for _, r := range best.Runs {
		if r.Failed() {
			t.warnf("The best settings fail on %s: %s.", r.Trace, *cmp.Or(r.Error, (*string)(&r.Status)))
		}
		for _, warning := range r.Warnings {
			if everywhere := !slices.ContainsFunc(best.Runs, func(other *study.Row) bool { return !slices.Contains(other.Warnings, warning) }); !everywhere {
				warning = r.Trace + ": " + warning
			}
			t.warnf("%s", warning)
		}
	}
	if stall, most := study.Value(best.MeanStallNs), limit.For(given); stall > most {
		t.warnf("On the %s traces the best settings stall for %s, which is above the cap of %s.",
			side, study.Nanoseconds.Format(stall), study.Nanoseconds.Format(most))
	}
	return scores
}

func changedOptions(given, best policies.Spec) []TunedOption {
	changes, before := []TunedOption{}, map[string]string{}
	for _, axis := range options.Axes(given.Options()) {
		before[axis.Key] = axis.Text
	}
	for _, axis := range options.Axes(best.Options()) {
		if old := before[axis.Key]; old != axis.Text {
			changes = append(changes, TunedOption{Key: axis.Key, Default: old, Tuned: axis.Text, ModelOnly: axis.ModelOnly})
		}
	}
	return changes
}
