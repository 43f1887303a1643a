// Package hint lets an error say which option would help without naming a command-line flag. A
// Go program reads the option's name in the library, and the command line shows its flag instead.
package hint

import (
	"fmt"
	"slices"
	"strings"
)

// Option is something that the caller can set, by the name of its field in the library.
type Option string

// The options that messages mention. The command line has a flag for each.
const (
	Policy          Option = "Policy"
	Hardware        Option = "Hardware"
	Capacity        Option = "Capacity"
	Limit           Option = "Limit"
	Outside         Option = "Outside"
	Request         Option = "Request"
	Device          Option = "Device"
	MaxDecompressed Option = "Limits.Decompressed"
	MaxNesting      Option = "Limits.Nesting"
	MaxPickleMemo   Option = "Limits.PickleMemo"
	MaxExpansion    Option = "Limits.Expansion"
	MaxRuns         Option = "MaxRuns"
	Out             Option = "Out"
	Force           Option = "Force"
	Shard           Option = "Shard"
)

func (o Option) String() string { return "the " + string(o) + " option" }

// message keeps its format and arguments, so that it can be written again with other names.
type message struct {
	error
	format string
	args   []any
}

func (m *message) Unwrap() error { return m.error }

// Errorf is fmt.Errorf for a message with an Option among its arguments. Whoever adds to the
// message must wrap it with %w.
func Errorf(format string, args ...any) error {
	return &message{fmt.Errorf(format, args...), format, args}
}

// Text returns the text of err, with each Option that it mentions called what name says. A nil name
// keeps the library's words.
func Text(err error, name func(string) string) string {
	text := err.Error()
	if name == nil {
		return text
	}
	var causes []error
	switch err := err.(type) { //nolint:errorlint // this walks the chain itself, one link at a time
	case *message:
		args := slices.Clone(err.args)
		for i, arg := range args {
			if option, ok := arg.(Option); ok {
				args[i] = name(string(option))
			}
		}
		return Text(fmt.Errorf(err.format, args...), name)
	case interface{ Unwrap() error }:
		causes = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		causes = err.Unwrap()
	}
	for _, cause := range causes {
		if cause != nil {
			text = strings.Replace(text, cause.Error(), Text(cause, name), 1)
		}
	}
	return text
}

// UsageError is a fault in the options themselves, not in a file or a run. The command line
// answers it with its usage.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usage marks err as a UsageError.
func Usage(err error) error { return UsageError{err} }

// Usagef is Errorf for a UsageError.
func Usagef(format string, args ...any) error { return Usage(Errorf(format, args...)) }
