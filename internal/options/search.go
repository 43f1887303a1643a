package options

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
)

// Axis is an option as a search sees it.
//
// A search tries both values of a bool, all choices, and the numbers from min to max. A `tune` tag
// says otherwise, and refuses nothing: "low..high" is a range, "a,b,c" a list, and "-" keeps the
// option out. The tag `model:"only"` marks an option that the real allocator does not have.
type Axis struct {
	Key string
	// Text is the present value, as a SPEC spells it.
	Text      string
	ModelOnly bool
	// Values are of the option's type: all of a list, or a coarse sample of a range.
	Values []any
	// Obstacle says why there are no Values.
	Obstacle string

	present reflect.Value
	span    *span
}

// Axes returns an axis for each option of a struct, which is passed by value.
func Axes(values any) []Axis {
	pointer := reflect.New(reflect.TypeOf(values))
	pointer.Elem().Set(reflect.ValueOf(values))
	var axes []Axis
	for _, f := range fieldsOf(pointer.Interface()) {
		_, text, _ := format(f.value)
		axis := Axis{Key: f.key(), Text: text, ModelOnly: f.tag.Get("model") == "only", present: f.value}
		if err := axis.declare(f); err != nil {
			axis.Values, axis.Obstacle = nil, "bad bounds: "+err.Error()
		}
		axes = append(axes, axis)
	}
	return axes
}

func (a *Axis) declare(f field) (err error) {
	kind, _, _ := format(f.value)
	tag, low, high := f.tag.Get("tune"), f.tag.Get("min"), f.tag.Get("max")
	if kind == "size" || kind == "duration" || f.value.CanUint() {
		low = cmp.Or(low, "0")
	}
	numeric := kind != "text" && kind != "bool"
	switch from, to, isRange := strings.Cut(tag, ".."); {
	case tag == "-":
		a.Obstacle = "declared not to be tuned"
	case isRange && numeric:
		err = a.declareRange(f, from, to)
	case tag != "":
		a.Values, err = f.parseAll(strings.Split(tag, ","))
	case f.choices() != nil:
		a.Values, err = f.parseAll(f.choices())
	case kind == "bool":
		a.Values, err = f.parseAll([]string{"false", "true"})
	case numeric && low != "" && high != "":
		err = a.declareRange(f, low, high)
	case numeric:
		a.Obstacle = "no min and max, and no tune tag"
	default:
		a.Obstacle = "no choices, and no tune tag"
	}
	return err
}

func (a *Axis) declareRange(f field, low, high string) error {
	ends, err := f.parseAll([]string{low, high})
	if err != nil {
		return err
	}
	s := span{low: number(reflect.ValueOf(ends[0])), high: number(reflect.ValueOf(ends[1])), whole: !f.value.CanFloat()}
	if s.low > s.high {
		return fmt.Errorf("%s is above %s", low, high)
	}
	a.span, a.Values = &s, slices.Concat(ends[:1], a.inside(s.sample(), s), ends[1:])
	return nil
}

// parseAll reads values that the option must allow, and leaves the option alone.
func (f field) parseAll(texts []string) (values []any, _ error) {
	for _, text := range texts {
		f.value = reflect.New(f.value.Type()).Elem()
		if err := f.parse(strings.TrimSpace(text)); err != nil {
			return nil, err
		}
		values = append(values, f.value.Interface())
	}
	return values, nil
}

// Others returns the Values but the present one.
func (a Axis) Others() []any {
	return slices.DeleteFunc(slices.Clone(a.Values), func(value any) bool { return reflect.DeepEqual(value, a.present.Interface()) })
}

// Near returns the values of a range on either side of the present one. Each level of fineness,
// from 1, halves the step.
func (a Axis) Near(fineness int) []any {
	if a.span == nil {
		return nil
	}
	x := number(a.present)
	step := a.span.step(x, fineness)
	return a.inside([]float64{(math.Ceil(x/step) - 1) * step, (math.Floor(x/step) + 1) * step}, *a.span)
}

// inside converts those numbers to the option's type that lie between the ends of the span.
func (a Axis) inside(numbers []float64, s span) (values []any) {
	for _, x := range numbers {
		if s.low < x && x < s.high {
			values = append(values, reflect.ValueOf(x).Convert(a.present.Type()).Interface())
		}
	}
	return values
}

func number(value reflect.Value) float64 { return value.Convert(reflect.TypeFor[float64]()).Float() }

// span is a range of numbers. Its steps are powers of two, so that it yields round numbers, and the
// same on every processor.
type span struct {
	low, high float64
	whole     bool
}

// logarithmic reports whether the range is so wide that ratios matter more than differences.
func (s span) logarithmic() bool {
	return s.low > 0 && s.high > 16*s.low || s.low == 0 && s.whole && s.high > 128
}

// step returns the distance between values around x; that of fineness 0 is the sample's.
func (s span) step(x float64, fineness int) float64 {
	const linearSteps, zeroOctaves = 8, 12
	size := s.high/linearSteps - s.low/linearSteps
	if s.logarithmic() {
		size = max(x, cmp.Or(s.low, s.high/(1<<zeroOctaves)))
	}
	_, exponent := math.Frexp(size)
	if s.whole {
		return max(1, math.Ldexp(1, exponent-1-fineness))
	}
	return math.Ldexp(1, exponent-1-fineness)
}

func (s span) sample() (numbers []float64) {
	for x := s.low; x < s.high; {
		step := s.step(x, 0)
		next := (math.Floor(x/step) + 1) * step
		if next <= x { // the step is lost in so large a number
			break
		}
		x, numbers = next, append(numbers, next)
	}
	return numbers
}
