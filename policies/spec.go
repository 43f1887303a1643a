package policies

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/policies/api"
)

// Spec is a policy with all its options resolved. It is immutable, and can start any number of runs.
type Spec struct {
	name, text, optionsJSON string
	traits                  Traits
	notes, keptDefaults     []string
	given                   []string // keys
	options                 any
	start                   func(Env) (Policy, error)
	with                    func([]api.Setting) (Spec, error)
}

var errNoPolicy = errors.New("no policy was given")

// Parse resolves a SPEC: "NAME" or "NAME:key=value,key=value". Commas inside brackets do not split.
func Parse(spec string) (Spec, error) {
	name, settings, err := options.ParseSpec(spec)
	if err != nil {
		return Spec{}, fmt.Errorf("policy %q: %w", spec, err)
	}
	return parse(name, settings)
}

func parse(name string, settings []options.Setting) (Spec, error) {
	registryLock.RLock()
	found, ok := registry[name]
	registryLock.RUnlock()
	if !ok {
		return Spec{}, fmt.Errorf("unknown policy %q: %s", name, suggest.Hint(name, namesWhere(func(Info) bool { return true })))
	}
	resolved, err := found.parse(settings)
	if redirector, ok := resolved.options.(options.Redirector); ok {
		var to options.Redirection
		if to, err = redirector.Redirect(settings); to.Policy != "" {
			resolved, err = parse(to.Policy, to.Settings)
			resolved.notes = append(to.Notes, resolved.notes...)
		}
	}
	if err != nil {
		return Spec{}, fmt.Errorf("policy %s: %w", name, explainForeign(found.info(), err))
	}
	return resolved, nil
}

// With returns the same policy with some options set to other values. They are checked as Parse
// checks them.
func (s Spec) With(settings ...api.Setting) (Spec, error) {
	if s.with == nil {
		return Spec{}, errNoPolicy
	}
	derived, err := s.with(settings)
	if err != nil {
		return Spec{}, fmt.Errorf("policy %s: %w", s.name, err)
	}
	return derived, nil
}

// Options returns a copy of the policy's options struct.
func (s Spec) Options() any { return s.options }

// Given reports whether the option with this key was set, even to its default value.
func (s Spec) Given(key string) bool { return slices.Contains(s.given, key) }

// Name returns the policy's name.
func (s Spec) Name() string { return s.name }

// String returns the SPEC without the options that make no difference from the defaults. Two Specs
// behave alike if their strings are equal.
func (s Spec) String() string { return s.text }

// OptionsJSON returns every option with its value, as a JSON object.
func (s Spec) OptionsJSON() string { return s.optionsJSON }

// Fingerprint returns text to hash into the identity of a run. It covers every option's value, and
// also whether the option was given, where that alone changes what the policy does.
func (s Spec) Fingerprint() string {
	return strings.Join(append([]string{s.optionsJSON}, s.keptDefaults...), " ")
}

// Traits returns the traits of the policy with these options.
func (s Spec) Traits() Traits { return s.traits }

// Notes returns what the user should know of the settings, such as one that has no effect on placement.
func (s Spec) Notes() []string { return slices.Clone(s.notes) }

// New starts the policy for one run.
func (s Spec) New(env Env) (Policy, error) {
	if s.start == nil {
		return nil, errNoPolicy
	}
	return s.start(env)
}

// draft is the options of a policy as they were given, before they are checked against each other.
type draft[O any] struct {
	definition *Definition[O]
	values     O
	given      []string // keys
	notes      []string
}

func (d draft[O]) parse(settings []options.Setting) (_ Spec, err error) {
	if translator, ok := any(&d.values).(options.Translator); ok {
		if settings, d.notes, err = translator.Translate(settings); err != nil {
			return Spec{}, err
		}
	}
	if err := options.Parse(&d.values, settings); err != nil {
		return Spec{}, err
	}
	for _, s := range settings {
		d.given = append(d.given, s.Key)
	}
	return d.resolve()
}

func (d draft[O]) with(settings []api.Setting) (Spec, error) {
	d.given = slices.Clone(d.given)
	for _, s := range settings {
		if err := options.Assign(&d.values, &d.definition.Defaults, s.Key, s.Value); err != nil {
			return Spec{}, err
		}
		if d.given = append(d.given, s.Key); s.Value == nil {
			d.given = slices.DeleteFunc(d.given, func(key string) bool { return key == s.Key })
		}
	}
	return d.resolve()
}

func (d draft[O]) resolve() (Spec, error) {
	definition, values := d.definition, d.values
	resolved, err := options.Resolve(&values, &definition.Defaults, d.given)
	if err != nil {
		return Spec{}, err
	}
	encoded, err := json.Marshal(resolved.Stored, json.Deterministic(true),
		jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return Spec{}, err
	}
	spec := Spec{
		name: definition.Name, text: options.FormatSpec(definition.Name, resolved.Settings), optionsJSON: string(encoded),
		notes: slices.Concat(d.notes, resolved.Notes), keptDefaults: resolved.KeptDefaults, given: d.given, options: values, with: d.with,
		start: func(env Env) (Policy, error) { return definition.New(env, values) },
	}
	if definition.Traits != nil {
		spec.traits = definition.Traits(values)
	}
	return spec, nil
}

// explainForeign rewords the refusal of an option that only other policies have, such as defrag.
func explainForeign(policy Info, err error) error {
	bad, ok := errors.AsType[*options.Error](err)
	if !ok || !bad.Unknown {
		return err
	}
	hasOption := func(info Info) bool {
		return slices.ContainsFunc(info.Options, func(o OptionInfo) bool { return o.Key == bad.Key })
	}
	owners := namesWhere(hasOption)
	for _, info := range Defragmenters() {
		if hasOption(info) {
			owners = append(owners, "defrag="+info.Name)
		}
	}
	if hasOption(policy) || len(owners) == 0 {
		return err
	}
	return options.Errorf(bad.Key, "option %q does not apply to %s, only to %s", bad.Key, policy.Name, strings.Join(owners, ", "))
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
