// Package flags has the flags that commands share, in small groups. A command declares the groups
// that it needs, and adds each to itself; a value that does not parse is then wrong usage.
package flags

import (
	"errors"

	"github.com/spf13/cobra"
)

// Arity says whether a flag may be repeated. One that may not is refused the second time, since
// the first would be ignored.
type Arity bool

// The arities.
const (
	Once     Arity = false
	Repeated Arity = true
)

// Values is a flag's parsed values, in the order given.
type Values[T any] struct {
	All   []T
	texts []string
	parse func(string) (T, error)
	arity Arity
}

// Define adds the flag to a command. A word of usage in backquotes names the value in the help.
func (v *Values[T]) Define(cmd *cobra.Command, name string, arity Arity, parse func(string) (T, error), usage string) {
	v.parse, v.arity = parse, arity
	if arity == Repeated {
		usage += "; repeatable"
	}
	cmd.Flags().Var(v, name, usage)
}

// Given reports whether the flag was on the command line.
func (v *Values[T]) Given() bool { return len(v.All) > 0 }

// Or returns the flag's value, or fallback if it was not given.
func (v *Values[T]) Or(fallback T) T {
	if !v.Given() {
		return fallback
	}
	return v.All[0]
}

// Pointer returns the flag's value, or nil if it was not given.
func (v *Values[T]) Pointer() *T {
	if !v.Given() {
		return nil
	}
	return &v.All[0]
}

// Set parses one more value, for the flag parser.
func (v *Values[T]) Set(text string) error {
	if v.arity == Once && v.Given() {
		return errors.New("this command takes it only once")
	}
	value, err := v.parse(text)
	v.All, v.texts = append(v.All, value), append(v.texts, text)
	return err
}

func (v *Values[T]) words() []string { return v.texts }

func (v *Values[T]) String() string { return "" }

// Type tells the shell's completion whether to offer the flag again.
func (v *Values[T]) Type() string {
	if v.arity == Repeated {
		return "stringArray"
	}
	return "string"
}

// ParsePath accepts any text but none.
func ParsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("the value is empty")
	}
	return text, nil
}

// Complete gives the shell the choices for a flag.
func Complete(cmd *cobra.Command, flag string, directive cobra.ShellCompDirective, choices func() []string) {
	// The only errors are for a flag that is missing or has choices already.
	_ = cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return choices(), directive
	})
}
