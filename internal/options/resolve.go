package options

import (
	"cmp"
	"fmt"
	"slices"
)

// Translator is an options struct that also takes settings in a real allocator's own syntax.
type Translator interface {
	// Translate rewrites them as plain options, with notes for the user.
	Translate([]Setting) (plain []Setting, notes []string, err error)
}

// Redirector is an options struct whose settings, in a real allocator's own syntax, can select another policy.
type Redirector interface {
	Redirect([]Setting) (Redirection, error)
}

// Redirection names the policy that takes over, or none, with its settings and notes for the user.
type Redirection struct {
	Policy   string
	Settings []Setting
	Notes    []string
}

// Resolution is what comes of checking options against each other.
type Resolution struct {
	// Settings are the fewest that give these options, and Stored is every value by key.
	Settings []Setting
	Stored   map[string]any
	// KeptDefaults are the keys that are in Settings with their default values; see Keep.
	KeptDefaults []string
	Notes        []string

	given, kept []string  // keys
	changed     []Setting // as given
}

// Resolve checks the options in a struct, of which those with these keys were given. It calls the
// methods that the struct has of these three, in this order:
//
//	Resolve(*Resolution) error  // settles what depends on which options were given
//	Validate() error
//	Format([]Setting) []Setting // respells the settings
func Resolve(structPointer, defaults any, given []string) (*Resolution, error) {
	r := &Resolution{Stored: map[string]any{}, given: given, changed: Changed(describe(defaultsOf(structPointer, defaults)), Describe(structPointer))}
	var err error
	if resolver, ok := structPointer.(interface{ Resolve(*Resolution) error }); ok {
		err = resolver.Resolve(r)
	}
	unsharePart(structPointer) // Validate may write
	part, _ := partOf(structPointer)
	if err = cmp.Or(err, Validate(structPointer), Validate(part)); err != nil {
		return nil, err
	}
	before := describe(defaultsOf(structPointer, defaults))
	for i, f := range Describe(structPointer) {
		if _, taken := r.Stored[f.Key]; taken {
			return nil, fmt.Errorf("two of its options have the key %q", f.Key)
		}
		r.Stored[f.Key] = f.JSON
		changed, kept := f.Text != before[i].Text, slices.Contains(r.kept, f.Key)
		if changed || kept {
			r.Settings = append(r.Settings, Setting{Key: f.Key, Value: f.Text})
		}
		if kept && !changed {
			r.KeptDefaults = append(r.KeptDefaults, f.Key)
		}
	}
	if formatter, ok := structPointer.(interface{ Format([]Setting) []Setting }); ok {
		r.Settings = formatter.Format(r.Settings)
	}
	return r, nil
}

// Given reports whether an option was given, even with its default value.
func (r *Resolution) Given(key string) bool { return slices.Contains(r.given, key) }

// Keep puts an option in Settings even with its default value, because giving it has an effect.
func (r *Resolution) Keep(key string) { r.kept = append(r.kept, key) }

// NoEffect declares that an option does nothing without something that is missing. That is an
// error if the option was changed, and a note if it was given its default value.
func (r *Resolution) NoEffect(key, missing string) error {
	text := fmt.Sprintf("option %s has no effect without %s", key, missing)
	if slices.ContainsFunc(r.changed, func(s Setting) bool { return s.Key == key }) {
		return Errorf(key, "%s", text)
	}
	if r.Given(key) {
		r.Notes = append(r.Notes, text)
	}
	return nil
}
