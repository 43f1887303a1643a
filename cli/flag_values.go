package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

// arity says whether a flag may be repeated. One that may not is refused the second time, since
// the first would be ignored.
type arity bool

const (
	once     arity = false
	repeated arity = true
)

// values is a flag's parsed values, in the order given.
type values[T any] struct {
	all   []T
	texts []string
	parse func(string) (T, error)
	arity arity
}

// define adds the flag to a command. A word of usage in backquotes names the value in the help.
func (v *values[T]) define(cmd *cobra.Command, name string, arity arity, parse func(string) (T, error), usage string) {
	v.parse, v.arity = parse, arity
	if arity == repeated {
		usage += "; repeatable"
	}
	cmd.Flags().Var(v, name, usage)
}

// or returns the flag's value, or fallback if it was not given.
func (v *values[T]) or(fallback T) T {
	if len(v.all) == 0 {
		return fallback
	}
	return v.all[0]
}

// pointer returns the flag's value, or nil if it was not given.
func (v *values[T]) pointer() *T {
	if len(v.all) == 0 {
		return nil
	}
	return &v.all[0]
}

func (v *values[T]) Set(text string) error {
	if v.arity == once && len(v.all) > 0 {
		return errors.New("this command takes it only once")
	}
	value, err := v.parse(text)
	v.all, v.texts = append(v.all, value), append(v.texts, text)
	return err
}

func (v *values[T]) given() []string { return v.texts }

func (v *values[T]) String() string { return "" }

// Type tells the shell's completion whether to offer the flag again.
func (v *values[T]) Type() string {
	if v.arity == repeated {
		return "stringArray"
	}
	return "string"
}

func parsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("the value is empty")
	}
	return text, nil
}

func complete(cmd *cobra.Command, flag string, directive cobra.ShellCompDirective, choices func() []string) {
	// The only errors are for a flag that is missing or has choices already.
	_ = cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return choices(), directive
	})
}
