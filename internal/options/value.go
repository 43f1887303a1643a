package options

import (
	"cmp"
	"encoding"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/allocsim/allocsim/units"
)

type textValue interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

func format(value reflect.Value) (kind, text string, stored any) {
	switch v := value.Addr().Interface().(type) {
	case *units.Bytes:
		return "size", v.Exact(), int64(*v)
	case *units.Nanos:
		return "duration", FormatDuration(*v), int64(*v)
	case textValue:
		data, err := v.MarshalText()
		if err != nil {
			panic(fmt.Errorf("option of type %s: %w", value.Type(), err))
		}
		return "text", string(data), string(data)
	}
	switch {
	case value.Kind() == reflect.Bool:
		return "bool", strconv.FormatBool(value.Bool()), value.Bool()
	case value.Kind() == reflect.String:
		return "text", value.String(), value.String()
	case value.CanInt():
		return "integer", strconv.FormatInt(value.Int(), 10), value.Int()
	case value.CanUint():
		return "integer", strconv.FormatUint(value.Uint(), 10), value.Uint()
	case value.CanFloat():
		return "number", strconv.FormatFloat(value.Float(), 'g', -1, 64), value.Float()
	}
	panic(fmt.Sprintf("type %s cannot be an option", value.Type()))
}

func parse(value reflect.Value, text string) (err error) {
	switch v := value.Addr().Interface().(type) {
	case *units.Bytes:
		*v, err = units.ParseBytes(text)
		return err
	case *units.Nanos:
		*v, err = ParseDuration(text)
		return err
	case textValue:
		return v.UnmarshalText([]byte(text))
	}
	switch {
	case value.Kind() == reflect.String:
		value.SetString(text)
	case value.Kind() == reflect.Bool:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		value.SetBool(strings.EqualFold(text, "true"))
	case value.CanInt():
		n, err := units.ParseWhole[int64](text)
		if err != nil || value.OverflowInt(n) {
			return fmt.Errorf("%q is not a whole number in range", text)
		}
		value.SetInt(n)
	case value.CanUint():
		n, err := units.ParseWhole[uint64](text)
		if err != nil || value.OverflowUint(n) {
			return fmt.Errorf("%q is not a whole number from 0 up", text)
		}
		value.SetUint(n)
	default:
		x, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return fmt.Errorf("%q is not a number", text)
		}
		value.SetFloat(x)
	}
	return nil
}

// compare orders the field's numeric value against a bound from its tag.
func (f field) compare(bound string) int {
	limit := reflect.New(f.value.Type()).Elem()
	if err := parse(limit, bound); err != nil {
		panic(fmt.Errorf("bound of option %s: %w", f.key(), err))
	}
	switch {
	case limit.CanInt():
		return cmp.Compare(f.value.Int(), limit.Int())
	case limit.CanUint():
		return cmp.Compare(f.value.Uint(), limit.Uint())
	}
	return cmp.Compare(f.value.Float(), limit.Float())
}

// ParseDuration reads a span of time, which needs a unit unless it is 0.
func ParseDuration(text string) (units.Nanos, error) {
	span, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || span < 0 {
		return 0, fmt.Errorf("%q is not a duration: write a number and a unit, as in 500us or 2s", text)
	}
	return units.Nanos(span), nil
}

// FormatDuration is the inverse of ParseDuration, in ASCII.
func FormatDuration(span units.Nanos) string { return strings.Replace(span.String(), "µ", "u", 1) }
