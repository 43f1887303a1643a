package parse

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/units"
)

// StallCap bounds the time that an allocator takes, in one of two ways.
type StallCap struct {
	Time     units.Nanos
	Multiple float64
}

// Stall reads a time such as "20ms", or a multiple such as "1.5x".
func Stall(text string) (StallCap, error) {
	if span, err := options.ParseDuration(text); err == nil && span > 0 {
		return StallCap{Time: span}, nil
	}
	if choice, err := Capacity(text); err == nil && choice.Multiple > 0 {
		return StallCap{Multiple: choice.Multiple}, nil
	}
	return StallCap{}, fmt.Errorf("%q is neither a time above 0, such as 20ms, nor a multiple, such as 1.5x", text)
}
