// Package steer holds what passes between the simulator and a few built-in policies, and is no part
// of the public interface of a policy.
package steer

import (
	"errors"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// ErrNoPlace marks a request that a plan could not fit. It comes with hw.ErrOutOfMemory, and tells
// the simulator that evicting other blocks would not help.
var ErrNoPlace = errors.New("the plan has no place for it")

// Allocator is a model of a framework's allocator, which a program can tell what to do beyond asking for memory.
type Allocator interface {
	// Prefer asks that the next request be put in this place, if that is free.
	Prefer(place units.Extent)
	// Configure applies settings in the allocator's own syntax, to one private pool if pool is not 0.
	Configure(pool model.Pool, settings string) error
}
