package chrome

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/allocsim/allocsim/units"
)

// maxMicros bounds times so that two can be added. It is in the year 2096 on the epoch clock.
const maxMicros = 4e15

// parseMicros reads microseconds digit by digit: times since the epoch have more digits than a
// float64 keeps, and rounding would reorder events.
func parseMicros(name string, text []byte) (units.Nanos, error) {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	micros, err := strconv.ParseUint(string(whole), 10, 64)
	if err == nil && micros <= maxMicros && len(bytes.TrimLeft(fraction, "0123456789")) == 0 {
		nanos := units.Nanos(micros) * units.Microsecond
		for i, scale := range [...]units.Nanos{100, 10, 1} {
			if i < len(fraction) {
				nanos += scale * units.Nanos(fraction[i]-'0')
			}
		}
		if len(fraction) > 3 && fraction[3] >= '5' {
			nanos++
		}
		return nanos, nil
	}
	if len(text) == 0 {
		return 0, fmt.Errorf("it has no %q", name)
	}
	x, err := strconv.ParseFloat(string(text), 64)
	if err != nil || !(math.Abs(x) <= maxMicros) {
		return 0, fmt.Errorf("%q is %.40q, which is not a time in microseconds", name, text)
	}
	return units.Nanos(math.Round(x * 1000)), nil
}

// span returns the time of a complete event. One that never ended has a negative duration.
func (e *event) span() (timeSpan, error) {
	start, err := parseMicros("ts", e.time)
	if err != nil {
		return timeSpan{}, err
	}
	duration, err := parseMicros("dur", e.duration)
	return timeSpan{Start: start, End: start + max(0, duration)}, err
}

// integer is a whole number that may be absent.
type integer struct {
	value int64
	set   bool
}

func (n *integer) UnmarshalJSON(text []byte) (err error) {
	digits := string(bytes.Trim(text, `"`))
	n.value, err = strconv.ParseInt(digits, 10, 64)
	if n.set = err == nil; !n.set && digits != "null" {
		return fmt.Errorf("%.40q is not a whole number of 64 bits", digits)
	}
	return nil
}

// handle is a pointer or an id, which one release writes with a sign and another without.
type handle integer

func (h *handle) UnmarshalJSON(text []byte) error {
	if bits, err := strconv.ParseUint(string(text), 10, 64); err == nil {
		*h = handle{value: int64(bits), set: true}
		return nil
	}
	return (*integer)(h).UnmarshalJSON(text)
}

// estimate is a figure that the profiler computes, and may give as "inf" or below 0. Those read as 0.
type estimate float64

func (x *estimate) UnmarshalJSON(text []byte) error {
	if value, err := strconv.ParseFloat(string(text), 64); err == nil && value > 0 {
		*x = estimate(value)
	}
	return nil
}

// parseArgs fills a struct from the event's arguments.
func (e *event) parseArgs(into any) error {
	if len(e.args) == 0 {
		return nil
	}
	err := json.Unmarshal(e.args, into, lenient)
	if err == nil {
		return nil
	}
	if bad, ok := errors.AsType[*json.SemanticError](err); ok && bad.Err != nil && bad.JSONPointer != "" {
		return fmt.Errorf("%q: %w", bad.JSONPointer.LastToken(), bad.Err)
	}
	return errors.New(`"args" is not an object`)
}

func size(name string, n int64) (units.Bytes, error) {
	if n < 0 || units.Bytes(n) > units.MaxBytes {
		return 0, fmt.Errorf("%q is %d, which is not a size", name, n)
	}
	return units.Bytes(n), nil
}
