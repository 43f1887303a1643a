// Package tune searches a policy's options for the best score.
//
// The score is a step function of the options, and a trial is dear, so the search is a local one. Each
// round tries a few variations of the best settings so far, and keeps the best. Options take turns:
// one that helped comes up sooner, and one that changed nothing later. Changes that helped in the
// same round are tried together in the next. The last trials take back each change that is not needed.
//
// The trials depend on the seed and on the scores alone, so a search that is run again asks for the
// same ones, and resumes from whatever keeps them.
package tune

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/random"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/sim/result"
)

const (
	// roundSize is the trials of a round. It must not follow the number of cores.
	roundSize = 4
	// patience is how many draws in a row may give nothing new before the options count as exhausted.
	patience = 500
	// finest is the fineness of the smallest step from a number.
	finest = 5
)

// Search describes what to tune, and how.
type Search struct {
	// Policy is where the search starts. The options that it was given stay as they are.
	Policy policies.Spec
	// Deployable keeps out the options that the real allocator does not have.
	Deployable bool
	Cap        Cap
	Seed       int64
	// Trials is the most settings to run, Policy's own among them.
	Trials int
	// Run returns the rows of some policies, for every case.
	Run func(context.Context, []policies.Spec) ([]result.Run, error)
	// Improved is called with each new best trial, and the number of trials so far.
	Improved func(best *Trial, trials int)
}

// Trial is some settings and their runs.
type Trial struct {
	Spec policies.Spec
	Runs []result.Run

	// settings turn the search's policy into Spec. An option comes after any that it depends on.
	settings []api.Setting
	// varied is the key of the option whose turn it was, if any.
	varied string
}

// Outcome is what a search found.
type Outcome struct {
	Best *Trial
	// Trials are in the order in which they ran, from the policy as it was given.
	Trials []*Trial
}

// Find searches.
func (s Search) Find(ctx context.Context) (Outcome, error) {
	c := &climb{Search: s, random: random.New(s.Seed, 0), known: map[string]*Trial{}, turns: map[string]int{}}
	c.Best = c.vary(nil)
	if err := c.run(ctx, c.Best); err != nil {
		return Outcome{}, err
	}
	if err := fault(c.Best); err != nil {
		return Outcome{}, err
	}
	_, standings := Standings(c.Best.Runs, s.Policy.String())
	c.mostStall = s.Cap.For(standings[0])
	s.Improved(c.Best, 1)
	err := c.explore(ctx)
	if err == nil {
		err = c.simplify(ctx)
	}
	return c.Outcome, err
}

// climb is a search in progress.
type climb struct {
	Search
	Outcome
	random    random.Stream
	mostStall float64
	// known has the trials that have run, or are about to, by SPEC.
	known map[string]*Trial
	// turns orders the options, by key: the least comes next.
	turns map[string]int
}

func (c *climb) left() int { return c.Search.Trials - len(c.Outcome.Trials) }

func (c *climb) run(ctx context.Context, trials ...*Trial) error {
	rows, err := c.Run(ctx, study.Map(trials, func(t *Trial) policies.Spec { return t.Spec }))
	for _, t := range trials {
		t.Runs = study.Filter(rows, func(row result.Run) bool { return row.Spec == t.Spec.String() })
		c.known[t.Spec.String()] = t
	}
	c.Outcome.Trials = append(c.Outcome.Trials, trials...)
	return err
}

func (c *climb) explore(ctx context.Context) error {
	var merged []api.Setting
	for {
		from := c.Best
		round := c.nextRound(merged)
		if len(round) == 0 {
			return nil
		}
		if err := c.run(ctx, round...); err != nil {
			return err
		}
		merged = nil
		for _, t := range round {
			switch order := compare(t, from, c.mostStall); {
			case order < 0:
				c.turns[t.varied]--
				merged = append(merged, changes(from, t)...)
			case order == 0:
				c.turns[t.varied]++
			}
			if compare(t, c.Best, c.mostStall) < 0 {
				c.Best = t
			}
		}
		if c.Best != from {
			merged = append(merged, changes(from, c.Best)...) // last, so that the best has its way
			c.Improved(c.Best, len(c.Outcome.Trials))
		}
	}
}

// nextRound returns variations of the best trial that are valid and new, beginning with these
// changes. It leaves trials over for simplify.
func (c *climb) nextRound(first []api.Setting) (round []*Trial) {
	size, axes := min(roundSize, c.left()-len(c.Best.settings)), c.Searchable(c.Best.Spec)
	add := func(key string, settings []api.Setting) bool {
		t := c.vary(slices.Concat(c.Best.settings, settings))
		if t == nil || c.known[t.Spec.String()] != nil || len(round) >= size {
			return false
		}
		t.varied, c.known[t.Spec.String()], round = key, t, append(round, t)
		return true
	}
	add("", first)
	for misses := 0; len(round) < size && misses < patience && len(axes) > 0; misses++ {
		axis := c.nextAxis(axes)
		settings := []api.Setting{c.draw(axis)}
		// Some options do nothing alone. Once each has had a turn, or little that is new is left, several change at once.
		for c.turns[axis.Key] > 1 && len(settings) < len(axes) && c.random.Between(0, patience) < int64(patience/4+misses/2) {
			settings = append(settings, c.draw(pick(c.random, axes)))
		}
		if add(axis.Key, settings) {
			misses = 0
		}
	}
	return round
}

// nextAxis gives a turn. Among equals, switches come first, since they tend to matter most.
func (c *climb) nextAxis(axes []options.Axis) options.Axis {
	order := func(a, b options.Axis) int {
		const most = 3
		return cmp.Or(cmp.Compare(c.turns[a.Key], c.turns[b.Key]), cmp.Compare(min(len(a.Values), most), min(len(b.Values), most)))
	}
	first := slices.MinFunc(axes, order)
	axis := pick(c.random, study.Filter(axes, func(a options.Axis) bool { return order(a, first) == 0 }))
	c.turns[axis.Key]++
	return axis
}

// draw returns another value for an option: a step from the present one, or any, or the default.
func (c *climb) draw(axis options.Axis) api.Setting {
	values := axis.Others()
	if slices.ContainsFunc(c.Best.settings, func(s api.Setting) bool { return s.Key == axis.Key }) {
		values = append(values, nil)
	}
	// Small steps are the likelier the more turns the option has had.
	if turns := int64(c.turns[axis.Key]); turns > 1 && c.random.Between(0, 1) == 0 {
		if near := axis.Near(int(c.random.Between(1, min(turns, finest)))); len(near) > 0 {
			values = near
		}
	}
	if len(values) == 0 {
		return api.Setting{Key: axis.Key}
	}
	return api.Setting{Key: axis.Key, Value: pick(c.random, values)}
}

func pick[T any](from random.Stream, items []T) T { return items[from.Between(0, int64(len(items)-1))] }

// vary returns the trial of some settings, of which later ones override earlier ones, or nil if the
// policy refuses them.
func (c *climb) vary(settings []api.Setting) *Trial {
	t := &Trial{}
	for _, same := range study.GroupBy(settings, func(s api.Setting) string { return s.Key }) {
		if last := same[len(same)-1]; last.Value != nil {
			t.settings = append(t.settings, last)
		}
	}
	if t.Spec = c.Policy; len(t.settings) > 0 {
		var err error
		if t.Spec, err = with(c.Policy, t.settings...); err != nil {
			return nil
		}
	}
	return t
}

// changes returns the settings of a trial that the one that it was made from lacks.
func changes(from, to *Trial) []api.Setting {
	return study.Filter(to.settings, func(s api.Setting) bool {
		return !slices.ContainsFunc(from.settings, func(old api.Setting) bool { return reflect.DeepEqual(old, s) })
	})
}

// simplify takes back each setting of the best trial without which it does as well.
func (c *climb) simplify(ctx context.Context) error {
	from := c.Best
	for _, setting := range slices.Backward(from.settings) {
		t := c.vary(append(slices.Clone(c.Best.settings), api.Setting{Key: setting.Key}))
		if t == nil {
			continue
		}
		if known := c.known[t.Spec.String()]; known != nil {
			t.Runs = known.Runs
		} else if c.left() == 0 {
			continue
		} else if err := c.run(ctx, t); err != nil {
			return err
		}
		if compare(t, c.Best, c.mostStall) <= 0 {
			c.Best = t
		}
	}
	if c.Best.Spec.String() != from.Spec.String() {
		c.Improved(c.Best, len(c.Outcome.Trials))
	}
	return nil
}
