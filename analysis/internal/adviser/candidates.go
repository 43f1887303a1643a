package adviser

import (
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/api"
)

// candidate is an alternative to the job's settings, ready to be replayed.
type candidate struct {
	api.Alternative
	// spec is what a user would run. The search runs it without any limit of its own.
	spec   policies.Spec
	search capacity.Search
	// keys are the settings that it changes. Another allocator counts as one more.
	keys []string
}

// tuningOf asks a policy what its users can set. A policy that does not say has no alternatives.
func tuningOf(policy policies.Spec) api.Tuning {
	if tunable, ok := policy.Options().(api.Tunable); ok {
		return tunable.Tuning()
	}
	return api.Tuning{}
}

// withoutOwnLimit lets a search vary the memory of a policy whose options set a limit.
func withoutOwnLimit(policy policies.Spec) (policies.Spec, error) {
	return policy.With(tuningOf(policy).LiftLimit...)
}

// candidates leaves out the alternatives that the allocator refuses, that would do nothing, or
// that the job has already.
func (a *adviser) candidates(alternatives []api.Alternative) (found []candidate) {
	for _, alternative := range alternatives {
		c, err := a.candidateOf(alternative)
		if err == nil && (a.Limited || !c.NeedsLimit) && c.search.Config.Policy.String() != a.unlimited.String() {
			found = append(found, c)
		}
	}
	return found
}

func (a *adviser) candidateOf(alternative api.Alternative) (c candidate, err error) {
	c.Alternative = alternative
	name, kept := a.Config.Policy.Name(), a.tuning.Keep
	if c.Policy != "" {
		name, kept, c.keys = c.Policy, nil, []string{c.Policy}
	}
	defaults, err := policies.Parse(name)
	if err != nil {
		return c, err
	}
	for _, s := range c.Settings {
		c.keys = append(c.keys, s.Key)
	}
	if c.spec, err = defaults.With(slices.Concat(kept, c.Settings)...); err != nil {
		return c, err
	}
	unlimited, err := withoutOwnLimit(c.spec)
	c.search = a.searchOf(unlimited)
	return c, err
}
