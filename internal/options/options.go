// Package options fills a struct from the key=value settings of a SPEC, and describes it for help
// and results. A field is an option if it has an `option` tag:
//
//	Size units.Bytes `option:"block_size" help:"size of a block" min:"256"`
//	Mode string      `option:"mode" help:"how blocks are found" choices:"contiguous,paged"`
//
// A field is a bool, an integer, a float64, a string, units.Bytes, units.Nanos, or a type with
// MarshalText and UnmarshalText. The options of an embedded struct count as the outer struct's,
// and so do those of a field tagged `options:"inline"`.
package options

import (
	"cmp"
	"fmt"
	"math"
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
	// Unknown says that there is no such option.
	Unknown bool
}

// Errorf returns an *Error.
func Errorf(key, format string, args ...any) error {
	return &Error{Key: key, Err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

type field struct {
	tag   reflect.StructTag
	value reflect.Value
	// registered are the choices of an option that names a part.
	registered []string
}

func (f field) key() string { return f.tag.Get("option") }

func (f field) choices() []string {
	if list := f.tag.Get("choices"); list != "" {
		return strings.Split(list, ",")
	}
	return f.registered
}

// ownFields lists the options of a struct without those of its part. A nil struct has none.
func ownFields(structPointer any) []field {
	if structPointer == nil {
		return nil
	}
	extensible, _ := structPointer.(Extensible)
	value := reflect.ValueOf(structPointer).Elem()
	var fields []field
	for _, f := range reflect.VisibleFields(value.Type()) {
		if key := f.Tag.Get("option"); key != "" {
			option := field{tag: f.Tag, value: value.FieldByIndex(f.Index)}
			if extensible != nil {
				option.registered = extensible.Choices(key)
			}
			fields = append(fields, option)
		} else if f.Tag.Get("options") == "inline" {
			fields = append(fields, ownFields(value.FieldByIndex(f.Index).Addr().Interface())...)
		}
	}
	return fields
}

// Describe lists the options of the struct that structPointer points to, in declaration order.
// It panics on a field that cannot be an option, which is a fault of the program.
func Describe(structPointer any) []Field { return describe(fieldsOf(structPointer)) }

func describe(fields []field) []Field {
	var described []Field
	for _, f := range fields {
		kind, text, stored := format(f.value)
		described = append(described, Field{
			Key: f.key(), Help: f.tag.Get("help"), Kind: kind, Choices: f.choices(), Text: text, JSON: stored,
		})
	}
	return described
}

// Apply is Parse and then the struct's Validate() error method, if it has one.
func Apply(structPointer any, settings []Setting) error {
	if err := Parse(structPointer, settings); err != nil {
		return err
	}
	return Validate(structPointer)
}

// Validate calls the struct's Validate() error method, if it has one.
func Validate(structPointer any) error {
	if validator, ok := structPointer.(interface{ Validate() error }); ok {
		return validator.Validate()
	}
	return nil
}

// Parse stores settings in the struct, later ones overriding earlier ones.
func Parse(structPointer any, settings []Setting) error {
	// A part's options are known only once it is chosen, so the struct's own come first.
	own := ownFields(structPointer)
	isOwn := func(s Setting) bool { return slices.ContainsFunc(own, func(f field) bool { return f.key() == s.Key }) }
	first := slices.DeleteFunc(slices.Clone(settings), func(s Setting) bool { return !isOwn(s) })
	for _, s := range append(first, slices.DeleteFunc(slices.Clone(settings), isOwn)...) {
		if s.Key == "" {
			return fmt.Errorf("%q is not of the form key=value", s.Value)
		}
		if err := set(structPointer, s.Key, func(f field, _ int) error { return f.parse(s.Value) }); err != nil {
			return err
		}
	}
	return nil
}

// Assign stores a Go value in one option or, if it is nil, the value that defaults has.
func Assign(structPointer, defaults any, key string, value any) error {
	return set(structPointer, key, func(f field, i int) error {
		if value == nil {
			f.value.Set(defaultsOf(structPointer, defaults)[i].value)
			return nil
		}
		if err := assign(f.value, reflect.ValueOf(value)); err != nil {
			return err
		}
		_, text, _ := format(f.value)
		return cmp.Or(f.checkChoice(text), f.checkBounds(text))
	})
}

// assign stores a value of the option's own type, or a number that converts to it exactly.
func assign(option, value reflect.Value) error {
	isNumber := func(v reflect.Value) bool { return v.CanInt() || v.CanUint() || v.CanFloat() }
	if value.Type() != option.Type() && (!isNumber(value) || !isNumber(option)) {
		return fmt.Errorf("%v is not a %s", value, option.Type())
	}
	option.Set(value.Convert(option.Type()))
	if !isNumber(value) {
		return nil
	}
	// No size or duration is negative, and no option is infinite.
	x := value.Convert(reflect.TypeFor[float64]()).Float()
	if kind, _, _ := format(option); x < 0 && (option.CanUint() || kind == "size" || kind == "duration") ||
		math.IsInf(x, 0) || !option.Convert(value.Type()).Equal(value) {
		return fmt.Errorf("%v is out of range for a %s", value, option.Type())
	}
	return nil
}

// set calls store with the option that has the key, and its position.
func set(structPointer any, key string, store func(field, int) error) error {
	unsharePart(structPointer)
	var keys []string
	for i, f := range fieldsOf(structPointer) {
		if keys = append(keys, f.key()); f.key() != key {
			continue
		}
		if err := store(f, i); err != nil {
			return Errorf(key, "option %s: %w", key, err)
		}
		return nil
	}
	return &Error{Key: key, Err: fmt.Errorf("unknown option %q: %s", key, suggest.Hint(key, keys)), Unknown: true}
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

func (f field) parse(text string) error {
	// The calls run in order, and the first error counts.
	return cmp.Or(f.checkChoice(text), parse(f.value, text), f.checkBounds(text))
}

func (f field) checkChoice(text string) error {
	if choices := f.choices(); choices != nil && !slices.Contains(choices, text) {
		return fmt.Errorf("unknown value %q: %s", text, suggest.Hint(text, choices))
	}
	return nil
}

func (f field) checkBounds(text string) error {
	if bound := f.tag.Get("min"); bound != "" && f.compare(bound) < 0 {
		return fmt.Errorf("%s is below the minimum, %s", text, bound)
	}
	if bound := f.tag.Get("max"); bound != "" && f.compare(bound) > 0 {
		return fmt.Errorf("%s is above the maximum, %s", text, bound)
	}
	return nil
}
