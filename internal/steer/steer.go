// Package steer carries the calls by which a program tells its framework's allocator what to do,
// beyond asking for memory. Only a model of that allocator answers them; other policies never see them.
package steer

import (
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Allocator is a policy that a program can steer.
type Allocator interface {
	// Prefer asks that the next request be put in this place, if that is free.
	Prefer(place units.Extent)
	// Configure applies settings in the allocator's own syntax, to one private pool if pool is not 0.
	Configure(pool model.Pool, settings string) error
}
