package adviser

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/trace/model"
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
func tuningOf(policy policies.Spec, job model.Job) api.Tuning {
	if tunable, ok := policy.Options().(api.Tunable); ok {
		return tunable.Tuning(job)
	}
	return api.Tuning{}
}

// withoutOwnLimit lets a search vary the memory of a policy whose options set a limit.
func withoutOwnLimit(policy policies.Spec) (policies.Spec, error) {
	return policy.With(tuningOf(policy, model.Job{}).LiftLimit...)
}

// job is what is known of the software that the lines are for. The name of the device that is asked
// about, or else of the recorded one, may tell the vendor.
func (a *adviser) job() model.Job {
	job, device := a.Config.Trace.Recorded.Job, a.Config.Trace.Recorded.Hardware
	if a.Config.Hardware != nil {
		device = a.Config.Hardware.Description
	}
	switch {
	case job.Vendor != "":
	case amdDevice.MatchString(device):
		job.Vendor = model.AMD
	case strings.Contains(device, "Intel"):
		job.Vendor = model.Intel
	}
	return job
}

var amdDevice = regexp.MustCompile(`AMD|Radeon|Instinct`)

// takeTuning learns what the job could set. It refuses to rule out a setting that the allocator has
// in no release, since a mistyped key would rule out nothing.
func (a *adviser) takeTuning() (err error) {
	policy := a.Config.Policy
	a.tuning = tuningOf(policy, a.job())
	all := slices.Concat(slices.Concat(a.tuning.Groups, tuningOf(policy, model.Job{}).Groups)...)
	for _, key := range a.Without {
		if slices.ContainsFunc(all, func(x api.Alternative) bool { return uses(x, key) }) || strings.Contains(policy.OptionsJSON(), `"`+key+`":`) {
			continue
		}
		var known []string
		for _, x := range all {
			known = append(known, keysOf(x)...)
		}
		slices.Sort(known)
		return hint.Usagef("%s has no setting %q to rule out: %s", policy.Name(), key, suggest.Hint(key, slices.Compact(known)))
	}
	a.unlimited, err = withoutOwnLimit(policy)
	return err
}

// turnedOff matches a key that a line repeats from the job only to say that it is off.
var turnedOff = regexp.MustCompile(`\w+:False`)

// uses reports whether an alternative has a setting, named as its policy names it or by whole words of its line.
func uses(x api.Alternative, key string) bool {
	words := regexp.MustCompile(`(?i)(^|\W)` + regexp.QuoteMeta(strings.ToValidUTF8(key, "?")) + `(\W|$)`)
	sets := slices.ContainsFunc(x.Settings, func(s api.Setting) bool { return s.Key == key && s.Value != nil })
	return key != "" && (sets || x.Policy == key || words.MatchString(turnedOff.ReplaceAllString(x.Line, "")))
}

func keysOf(x api.Alternative) (keys []string) {
	if x.Policy != "" {
		keys = []string{x.Policy}
	}
	for _, s := range x.Settings {
		keys = append(keys, s.Key)
	}
	return keys
}

// candidates leaves out the alternatives that the user rules out, that the allocator refuses, that
// may do nothing, or that the job has already.
func (a *adviser) candidates(alternatives []api.Alternative) (found []candidate) {
	for _, x := range alternatives {
		ruledOut := slices.ContainsFunc(a.Without, func(key string) bool { return uses(x, key) })
		if ruledOut || x.NeedsLimit && !a.Limited || x.NeedsOwnSegments && a.failedInMemPool() {
			continue
		}
		if c, err := a.candidateOf(x); err == nil && c.search.Config.Policy.String() != a.unlimited.String() {
			found = append(found, c)
		}
	}
	return found
}

// failedInMemPool reports whether the failed request was for a private pool that is no graph's, since
// no graph is captured on the default stream. A trace does not show whose allocator such a pool has.
func (a *adviser) failedInMemPool() bool {
	return a.FailedRequest != nil && a.scene.request.Pool != 0 && a.scene.request.Stream == 0
}

func (a *adviser) candidateOf(x api.Alternative) (c candidate, err error) {
	c.Alternative, c.keys, c.spec = x, keysOf(x), a.Config.Policy
	if x.Policy != "" {
		if c.spec, err = policies.Parse(x.Policy); err != nil {
			return c, err
		}
	}
	if c.spec, err = c.spec.With(x.Settings...); err != nil {
		return c, err
	}
	unlimited, err := withoutOwnLimit(c.spec)
	c.search = a.searchOf(unlimited)
	return c, err
}

// cureUntried is the cure for scattered free memory where nothing can be replayed: the most
// dependable setting that the job can have.
func (a *adviser) cureUntried() string {
	const inCode = "make long-lived blocks before large temporary ones."
	passedOver := ""
	for _, c := range a.candidates(slices.Concat(a.tuning.Groups...)) {
		// Only a replay can show that it helps to take one of the job's own settings away.
		if c.Policy == "" && !slices.ContainsFunc(c.Settings, func(s api.Setting) bool { return s.Value != nil }) {
			continue
		}
		if !c.Unlikely {
			return sentences("Try "+c.Line+" or, in the code, "+inCode, c.Note, passedOver, a.tuning.Note)
		}
		passedOver = cmp.Or(passedOver, c.Note)
	}
	return sentences("In the code, "+inCode, passedOver)
}

// sentences joins those that are not empty.
func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(s string) bool { return s == "" }), " ")
}
