package scenariofile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/internal/tomlfile"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
)

func (r *reader) readPolicy(table *tomlfile.Value) error {
	use := table.Get("use")
	if use == nil {
		return lacking(table, `it needs the name of a policy, as in use = "torch"`, "use")
	}
	return r.eachSpec(use, others(table, "use"), len(r.grid.Policies), func(text string) (func(), error) {
		spec, err := policies.Parse(text)
		return func() { r.grid.Policies = append(r.grid.Policies, spec) }, err
	})
}

func policyOf(entry *tomlfile.Value) (spec policies.Spec, _ error) {
	text, err := entry.Str()
	if err != nil {
		return spec, err
	}
	if spec, err = policies.Parse(text); err != nil {
		return spec, entry.Errorf("%w", err)
	}
	return spec, nil
}

// lacking reports a table that has none of the keys, pointing to a misspelling if there is one.
func lacking(table *tomlfile.Value, need string, keys ...string) error {
	for _, entry := range table.Items {
		if meant, ok := suggest.Closest(entry.Key, keys); ok {
			return entry.Errorf("unknown key: did you mean %q?", meant)
		}
	}
	return table.Errorf("%s", need)
}

func others(table *tomlfile.Value, keys ...string) []*tomlfile.Value {
	return slices.DeleteFunc(slices.Clone(table.Items), func(entry *tomlfile.Value) bool { return slices.Contains(keys, entry.Key) })
}

// specParser checks a SPEC, and returns the function that adds it to the grid.
type specParser func(spec string) (keep func(), err error)

// eachSpec adds a SPEC for every combination of the values of name and of the options, the last
// varying fastest. already counts the policies or traces that the grid has so far.
func (r *reader) eachSpec(name *tomlfile.Value, entries []*tomlfile.Value, already int, parse specParser) error {
	axes, count := make([][]*tomlfile.Value, 1+len(entries)), 1.0
	for i, entry := range append([]*tomlfile.Value{name}, entries...) {
		var err error
		if axes[i], err = scalars(entry); err != nil {
			return err
		}
		count *= float64(len(axes[i]))
	}
	if total := count + float64(already); total > float64(r.maxRuns) {
		return name.Errorf("%w", sweep.TooManyRuns(total, r.maxRuns))
	}
	choice := make([]*tomlfile.Value, len(axes))
	for n := range int(count) {
		for i := len(axes) - 1; i >= 0; i-- {
			choice[i], n = axes[i][n%len(axes[i])], n/len(axes[i])
		}
		spec, err := specOf(choice)
		if err != nil {
			return err
		}
		keep, err := parse(spec)
		if err != nil {
			return blame(choice, err, parse)
		}
		keep()
	}
	return nil
}

// specOf joins a name, which may be a SPEC itself, and options.
func specOf(choice []*tomlfile.Value) (string, error) {
	name, settings, err := options.ParseSpec(choice[0].Text)
	if err != nil {
		return "", choice[0].Errorf("%w", err)
	}
	for _, option := range choice[1:] {
		if slices.ContainsFunc(settings, func(s options.Setting) bool { return s.Key == option.Key }) {
			return "", option.Errorf("%s sets this option too", choice[0].Key)
		}
		value, err := option.Ungrouped()
		if err != nil {
			return "", err
		}
		setting := options.Setting{Key: option.Key, Value: value}
		// Written into a SPEC, the pair must read back as exactly one setting with the same key.
		if _, back, err := options.ParseSpec(options.FormatSpec("", []options.Setting{setting})); err != nil {
			return "", option.Errorf("%w", err)
		} else if len(back) != 1 || back[0].Key != option.Key {
			return "", option.Errorf("%q cannot be the name of an option", option.Key)
		}
		settings = append(settings, setting)
	}
	return options.FormatSpec(name, settings), nil
}

// blame reports a SPEC's fault at the line of the value that causes it: the option that the error
// names, or else the first value with which the same error shows.
func blame(choice []*tomlfile.Value, err error, parse specParser) error {
	if bad, ok := errors.AsType[*options.Error](err); ok {
		for _, option := range choice[1:] {
			if option.Key != bad.Key {
				continue
			}
			if moved := misplaced(option); moved != nil {
				return moved
			}
			return fmt.Errorf("%s: %w", option.Place(), err)
		}
	}
	length := 1
	for ; length < len(choice); length++ {
		spec, _ := specOf(choice[:length])
		if _, shorter := parse(spec); shorter != nil && shorter.Error() == err.Error() {
			break
		}
	}
	return fmt.Errorf("%s: %w", choice[length-1].Place(), err)
}
