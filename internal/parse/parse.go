// Package parse reads the values that flags and scenarios share, so that both accept the same.
package parse

import (
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/units"
)

// Size reads a size above 0.
func Size(text string) (units.Bytes, error) {
	size, err := units.ParseBytes(text)
	if err == nil && size == 0 {
		return 0, errors.New("the size must be above 0")
	}
	return size, err
}

// Device reads a device's number.
func Device(text string) (int, error) { return wholeFrom(0, text) }

// Count reads a whole number above 0.
func Count(text string) (int, error) { return wholeFrom(1, text) }

func wholeFrom(least int, text string) (int, error) {
	n, err := units.ParseWhole[int](text)
	if err != nil || n < least {
		return 0, fmt.Errorf("%q is not a whole number from %d up", text, least)
	}
	return n, nil
}
