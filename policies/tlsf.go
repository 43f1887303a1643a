package policies

import (
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/policies/internal/mover"
)

// tlsf is two-level segregated fit. Holes lie in last-in first-out lists by size: the first level
// is the power of two, and the second cuts each into equal parts. A request takes the head of its
// own list if that is large enough, else the head of the next list that holds anything, which two
// bitmaps find, else the top. Splits are exact, and a freed block merges with its neighbours at once.
//
// Invariants are those of the fits. Each operation takes constant time.
//
// Departures from Vulkan Memory Allocator 3.3.0: the head of the request's own list is tried first,
// so that a tensor gets back the hole of its own size; no list is ever walked; and sizes up to 256
// follow the same two levels as larger ones.
type tlsfOptions struct {
	SecondLevelBits uint `option:"second_level_bits" help:"each power of two has 2^this lists" max:"6"`
	mover.HeapOptions
}

func init() {
	Register(Definition[tlsfOptions]{
		Name:     "tlsf",
		Summary:  "two-level segregated fit: a good fit in constant time",
		Defaults: tlsfOptions{SecondLevelBits: 5, HeapOptions: mover.HeapDefaults},
		Traits:   tlsfOptions.Traits,
		Variants: append([]string{"second_level_bits=0", "second_level_bits=6"}, mover.HeapVariants...),
		New: func(env Env, o tlsfOptions) (Policy, error) {
			return mover.NewHeap(env, heapcore.Rules{Index: freelist.GoodFit(o.SecondLevelBits)}, o.ArenaOptions, o.Moving())
		},
	})
}
