// Package prefetch lets a replay load the memory that its next frees will touch.
//
// With very many live blocks, a free costs little but its cache misses, each of which waits for
// the one before. Loading for several frees in one loop lets the misses overlap. It changes nothing
// but the time, so a policy that does it still does not act on the future.
package prefetch

import "github.com/allocsim/allocsim/trace/model"

// Frees are the slots of frees that are about to come. Some may not be live yet.
type Frees []model.Slot

// Sum is a sum of what was loaded. It means nothing, but keeping it stops the compiler from
// dropping the loads.
type Sum uint64

// Policy is a policy that can prefetch.
type Policy interface {
	Prefetch(Frees) Sum
}
