package tomlfile

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/units"
)

// Kind is a TOML type.
type Kind uint8

// The types.
const (
	Table Kind = iota
	Array
	String
	Integer
	Float
	Bool
	Date
)

// String names the type for a message.
func (k Kind) String() string {
	return [...]string{"a table", "a list", "text", "a whole number", "a number", "true or false", "a date"}[k]
}

// Value is a node of the tree. Every error from its methods names the file, the line and the key.
type Value struct {
	Kind Kind
	// Key is the last part of the value's key; the items of an array have the array's.
	Key  string
	Line int
	// Text is a scalar as a SPEC would spell it: a string without quotes, an integer in decimal.
	// For the top-level table it is the whole document, as UTF-8.
	Text string
	// Items are a table's entries or an array's items, in the file's order.
	Items []*Value

	file   string
	origin origin
	parent *Value
	byKey  map[string]*Value
}

func (v *Value) add(key string, line int) *Value {
	item := &Value{Key: key, Line: line, file: v.file, parent: v}
	v.Items = append(v.Items, item)
	if v.Kind == Table {
		if v.byKey == nil {
			v.byKey = map[string]*Value{}
		}
		v.byKey[key] = item
	}
	return item
}

// Get returns a table's entry, or nil. Keys are case-sensitive. Get on nil returns nil.
func (v *Value) Get(key string) *Value {
	if v == nil {
		return nil
	}
	return v.byKey[key]
}

// Path returns the dotted key from the top of the file.
func (v *Value) Path() string {
	var keys []string
	for ; v.parent != nil; v = v.parent {
		if v.parent.Kind == Table {
			keys = append(keys, v.Key)
		}
	}
	slices.Reverse(keys)
	return printable(strings.Join(keys, "."))
}

// Place returns "file:line".
func (v *Value) Place() string { return v.file + ":" + strconv.Itoa(v.Line) }

// Errorf returns an error of the form "file:line: key: message"; at the top, "file: message".
func (v *Value) Errorf(format string, args ...any) error {
	if v.parent == nil {
		return fmt.Errorf("%s: %w", v.file, fmt.Errorf(format, args...))
	}
	return fmt.Errorf("%s: %s: %w", v.Place(), v.Path(), fmt.Errorf(format, args...))
}

// Expect checks that the value is of one of the kinds. The message names the first.
func (v *Value) Expect(kinds ...Kind) error {
	if slices.Contains(kinds, v.Kind) {
		return nil
	}
	if v.Kind == Table || v.Kind == Array {
		return v.Errorf("expected %v, found %v", kinds[0], v.Kind)
	}
	return v.Errorf("expected %v, found %s", kinds[0], v.shown())
}

func (v *Value) shown() string {
	if v.Kind == String {
		return strconv.Quote(printable(v.Text))
	}
	return printable(v.Text)
}

// Only checks that the value is a table with no key but these.
func (v *Value) Only(keys ...string) error {
	if err := v.Expect(Table); err != nil {
		return err
	}
	for _, item := range v.Items {
		if !slices.Contains(keys, item.Key) {
			return fmt.Errorf("%s: unknown key %q: %s", item.Place(), item.Path(), suggest.Hint(printable(item.Key), keys))
		}
	}
	return nil
}

// CheckVersion refuses a top-level table whose `version` is above newest; what names the format.
// A file without one is of version 1. Call it before Only: a newer file may have newer keys.
func (v *Value) CheckVersion(what string, newest int64) error {
	entry := v.Get("version")
	if entry == nil {
		return nil
	}
	version, err := entry.Int()
	switch {
	case err != nil:
		return err
	case version < 1:
		return entry.Errorf("versions start at 1")
	case version > newest:
		return entry.Errorf("this is a %s of format version %d, and this allocsim reads up to version %d: use a newer allocsim", what, version, newest)
	}
	return nil
}

// List returns an array's items, or else the value alone. List on nil returns nothing.
func (v *Value) List() []*Value {
	switch {
	case v == nil:
		return nil
	case v.Kind == Array:
		return v.Items
	}
	return []*Value{v}
}

// Scalar returns the Text of a string, a number or a bool.
func (v *Value) Scalar() (string, error) { return v.Text, v.Expect(String, Integer, Float, Bool) }

// Str returns a string.
func (v *Value) Str() (string, error) { return v.Text, v.Expect(String) }

// Bool returns true or false.
func (v *Value) Bool() (bool, error) { return v.Text == "true", v.Expect(Bool) }

// Int returns a whole number, which may be written as 1e6.
func (v *Value) Int() (int64, error) {
	const exact = 1 << 53
	if x, err := v.Float(); v.Kind == Float && err == nil && x == math.Trunc(x) && math.Abs(x) <= exact {
		return int64(x), nil
	}
	if err := v.Expect(Integer); err != nil {
		return 0, err
	}
	return strconv.ParseInt(v.Text, 10, 64)
}

// Float returns a finite number.
func (v *Value) Float() (float64, error) {
	if err := v.Expect(Float, Integer); err != nil {
		return 0, err
	}
	x, err := strconv.ParseFloat(v.Text, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, v.Errorf("%s is not a finite number", v.shown())
	}
	return x, nil
}

// Bytes returns a size: a bare number of bytes, or text with a unit.
func (v *Value) Bytes() (units.Bytes, error) {
	if v.Kind == Table || v.Kind == Array {
		return 0, v.Errorf(`expected a size such as "8GiB", found %v`, v.Kind)
	}
	size, err := units.ParseBytes(v.Text)
	if err != nil {
		return 0, v.Errorf("%w", err)
	}
	return size, nil
}

// Ungrouped returns Text without its commas, which a SPEC cannot hold, if it is a number in groups
// of three digits, with or without a unit. It refuses one that could be read in two ways.
func (v *Value) Ungrouped() (string, error) {
	n, err := units.ParseAlone(v.Text)
	if errors.Is(err, units.ErrAmbiguous) {
		return "", v.Errorf("%q %w", v.Text, err)
	}
	if err != nil || n.MayBeList || !strings.Contains(v.Text, ",") {
		return v.Text, nil
	}
	return n.Plain + n.Unit, nil
}

// Nanos returns a span of time, which needs a unit unless it is 0.
func (v *Value) Nanos() (units.Nanos, error) {
	span, err := options.ParseDuration(v.Text)
	if err != nil {
		return 0, v.Errorf(`expected a duration with its unit, such as "50us" or "2ms"`)
	}
	return span, nil
}
