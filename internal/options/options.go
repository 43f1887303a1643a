// Package options fills a struct from the key=value settings of a SPEC, and describes it for help
// and results. A field is an option if it has an `option` tag:
//
//	Size units.Bytes `option:"block_size" help:"size of a block" min:"256"`
//	Mode string      `option:"mode" help:"how blocks are found" choices:"contiguous,paged"`
//
// A field is a bool, an integer, a float64, a string, units.Bytes, units.Nanos, or a type with
// MarshalText and UnmarshalText. The options of an embedded struct count as the outer struct's.
package options

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/suggest"
)

// Field describes one option and its present value.
type Field struct {
	Key, Help string
	Kind      string // "bool", "integer", "number", "size", "duration" or "text"
	Choices   []string
	Text      string // the value as a SPEC spells it
	JSON      any    // the value as results store it
}

// Error is a fault in the setting with this key.
type Error struct {
	Key string
	Err error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

type field struct {
	tag   reflect.StructTag
	value reflect.Value
}

func (f field) key() string { return f.tag.Get("option") }

func (f field) choices() []string {
	if list := f.tag.Get("choices"); list != "" {
		return strings.Split(list, ",")
	}
	return nil
}

func fieldsOf(structPointer any) []field {
	value := reflect.ValueOf(structPointer).Elem()
	var fields []field
	for _, f := range reflect.VisibleFields(value.Type()) {
		if f.Tag.Get("option") != "" {
			fields = append(fields, field{tag: f.Tag, value: value.FieldByIndex(f.Index)})
		}
	}
	return fields
}

// Describe lists the options of the struct that structPointer points to, in declaration order.
// It panics on a field that cannot be an option, which is a fault of the program.
func Describe(structPointer any) []Field {
	var described []Field
	for _, f := range fieldsOf(structPointer) {
		kind, text, stored := format(f.value)
		described = append(described, Field{
			Key: f.key(), Help: f.tag.Get("help"), Kind: kind, Choices: f.choices(), Text: text, JSON: stored,
		})
	}
	return described
}

// Apply stores settings in the struct, later ones overriding earlier ones, and then calls its
// Validate() error method if it has one.
func Apply(structPointer any, settings []Setting) error {
	fields := fieldsOf(structPointer)
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key()
	}
	for _, s := range settings {
		if s.Key == "" {
			return fmt.Errorf("%q is not of the form key=value", s.Value)
		}
		i := slices.Index(keys, s.Key)
		if i < 0 {
			return &Error{Key: s.Key, Err: fmt.Errorf("unknown option %q: %s", s.Key, suggest.Hint(s.Key, keys))}
		}
		if err := fields[i].set(s.Value); err != nil {
			return &Error{Key: s.Key, Err: fmt.Errorf("option %s: %w", s.Key, err)}
		}
	}
	if validator, ok := structPointer.(interface{ Validate() error }); ok {
		return validator.Validate()
	}
	return nil
}

// Changed returns the settings that turn defaults into values; both describe the same struct type.
func Changed(defaults, values []Field) []Setting {
	var settings []Setting
	for i, f := range values {
		if f.Text != defaults[i].Text {
			settings = append(settings, Setting{Key: f.Key, Value: f.Text})
		}
	}
	return settings
}

func (f field) set(text string) error {
	if choices := f.choices(); choices != nil && !slices.Contains(choices, text) {
		return fmt.Errorf("unknown value %q: %s", text, suggest.Hint(text, choices))
	}
	if err := parse(f.value, text); err != nil {
		return err
	}
	if bound := f.tag.Get("min"); bound != "" && f.compare(bound) < 0 {
		return fmt.Errorf("%s is below the minimum, %s", text, bound)
	}
	if bound := f.tag.Get("max"); bound != "" && f.compare(bound) > 0 {
		return fmt.Errorf("%s is above the maximum, %s", text, bound)
	}
	return nil
}
