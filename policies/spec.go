package policies

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/suggest"
)

// Spec is a policy with all its options resolved. It is immutable, and can start any number of runs.
type Spec struct {
	name, text, optionsJSON string
	traits                  Traits
	notes                   []string
	start                   func(Env) (Policy, error)
}

// Parse resolves a SPEC: "NAME" or "NAME:key=value,key=value". Commas inside brackets do not split.
func Parse(spec string) (Spec, error) {
	name, settings, err := options.ParseSpec(spec)
	if err != nil {
		return Spec{}, fmt.Errorf("policy %q: %w", spec, err)
	}
	found, ok := lookUp(name)
	if !ok {
		return Spec{}, fmt.Errorf("unknown policy %q: %s", name, suggest.Hint(name, namesWhere(func(Info) bool { return true })))
	}
	resolved, err := found.resolve(settings)
	if err != nil {
		return Spec{}, fmt.Errorf("policy %s: %w", name, explainForeign(found.info, err))
	}
	return resolved, nil
}

// Name returns the policy's name.
func (s Spec) Name() string { return s.name }

// String returns the SPEC with just the options that differ from the defaults. Two Specs behave
// alike if their strings are equal.
func (s Spec) String() string { return s.text }

// OptionsJSON returns every option with its value, as a JSON object.
func (s Spec) OptionsJSON() string { return s.optionsJSON }

// Traits returns the traits of the policy with these options.
func (s Spec) Traits() Traits { return s.traits }

// Notes returns what the user should know of the settings, such as one that has no effect on placement.
func (s Spec) Notes() []string { return slices.Clone(s.notes) }

// New starts the policy for one run.
func (s Spec) New(env Env) (Policy, error) {
	if s.start == nil {
		return nil, errors.New("no policy was given")
	}
	return s.start(env)
}

func (d Definition[O]) resolve(settings []options.Setting) (Spec, error) {
	spec := Spec{name: d.Name}
	if d.translate != nil {
		var err error
		if settings, spec.notes, err = d.translate(settings); err != nil {
			return Spec{}, err
		}
	}
	values := d.Defaults
	if err := options.Apply(&values, settings); err != nil {
		return Spec{}, err
	}
	fields := options.Describe(&values)
	stored := make(map[string]any, len(fields))
	for _, f := range fields {
		stored[f.Key] = f.JSON
	}
	encoded, err := json.Marshal(stored)
	if err != nil {
		return Spec{}, err
	}
	changed := options.Changed(options.Describe(&d.Defaults), fields)
	if d.format != nil {
		changed = d.format(changed)
	}
	spec.text, spec.optionsJSON = options.FormatSpec(d.Name, changed), string(encoded)
	if d.Traits != nil {
		spec.traits = d.Traits(values)
	}
	spec.start = func(env Env) (Policy, error) { return d.New(env, values) }
	return spec, nil
}

// explainForeign rewords the refusal of an option that only other policies have, such as defrag.
func explainForeign(policy Info, err error) error {
	bad, ok := errors.AsType[*options.Error](err)
	if !ok {
		return err
	}
	hasOption := func(info Info) bool {
		return slices.ContainsFunc(info.Options, func(o OptionInfo) bool { return o.Key == bad.Key })
	}
	owners := namesWhere(hasOption)
	if hasOption(policy) || len(owners) == 0 {
		return err
	}
	return &options.Error{Key: bad.Key, Err: fmt.Errorf("option %q does not apply to %s, only to %s", bad.Key, policy.Name, strings.Join(owners, ", "))}
}

func namesWhere(keep func(Info) bool) []string {
	var names []string
	for _, info := range List() {
		if keep(info) {
			names = append(names, info.Name)
		}
	}
	return names
}
