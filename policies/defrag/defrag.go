// Package defrag is the interface of a defragmenter: a rule that chooses which live blocks move, and
// where to. Once it is registered with policies.RegisterDefragmenter, defrag=NAME selects it on
// every policy that can move blocks.
//
// The policy decides when a pass runs, checks the plan, has the blocks copied and returns the memory
// that this frees. A plan that breaks a rule ends the run with the status error.
package defrag

import (
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Definition describes a defragmenter whose options are the struct O, tagged as in [api.Definition].
// A SPEC gives them beside the policy's: "best-fit:defrag=mine,max_moves=8".
type Definition[O any] struct {
	// Name is lower-case letters, digits, '-' and '_'.
	Name string
	// Summary is one line for "simulate list defragmenters".
	Summary  string
	Defaults O
	New      func(O) Defragmenter
	// Background has the copies made while the program goes on. Blocks must then move down, to
	// places that were free when the pass began, and within Pass.Budget.
	Background bool
	// Variants are settings ("key=value,key=value") that the conformance suite tests besides the defaults.
	Variants []string
}

// Defragmenter plans passes. One value serves one run, on one goroutine.
type Defragmenter interface {
	// Plan may use the pass until it returns. If a request waits, a plan that does not help it may be
	// dropped; otherwise the request gets the lowest place that holds it after the moves.
	Plan(Pass) Plan
}

// Reason says why a pass runs.
type Reason uint8

// The reasons.
const (
	// Upkeep is a pass for which no request waits: defrag_period or defrag_threshold started it.
	Upkeep Reason = iota
	// Growth means that the request would make the pool larger than it has ever been.
	Growth
	// Failure means that the request would fail.
	Failure
)

// Shape is what a block needs of its place: Size bytes, at an offset that is a multiple of Alignment.
type Shape struct{ Size, Alignment units.Bytes }

// Block is a live block at an offset in the arena.
type Block struct {
	Shape
	Offset units.Bytes
	// Ordinal, Site and Slot are those of its request.
	Ordinal int64
	Site    api.Site
	Slot    model.Slot
	// LastUse is 0 unless the policy follows accesses, as buddy does with enable_access_analysis.
	LastUse units.Nanos
	// Pinned blocks must not move.
	Pinned bool
}

// End returns the first offset after the block.
func (b Block) End() units.Bytes { return b.Offset + b.Size }

// Pass is the arena as a defragmenter finds it. It is a copy, so Blocks may be sorted in place.
type Pass struct {
	Reason Reason
	// Blocks are in rising order of offset.
	Blocks []Block
	// Request waits for room. Its Size is 0 for Upkeep.
	Request Shape
	// Top is where the arena would end if nothing moved, and Goal where it must end to avoid the
	// growth or the failure. Both are 0 for Upkeep.
	Top, Goal units.Bytes
	// MinGain is defrag_min_gain as bytes of Top, and Page the size by which the arena grows.
	MinGain, Page units.Bytes
	// Budget is the most bytes that a Background defragmenter may move.
	Budget units.Bytes
	// Trial is empty when the pass begins.
	Trial Trial
}

// Trial is an arena with the real one's rules, in which a defragmenter can try a layout.
//
// Only the simulator implements Trial, so methods may be added.
type Trial interface {
	// Lowest returns the lowest free place for a block, in O(log n) time. It may pass over a hole
	// that is longer than the block by less than its alignment.
	Lowest(Shape) units.Bytes
	// Take marks free bytes as used. It is quickest at or above Top, or where Lowest just pointed.
	Take(offset, size units.Bytes)
	// Top returns the end of the highest bytes taken.
	Top() units.Bytes
	// Clear frees everything.
	Clear()
}

// Move gives a block a new offset.
type Move struct {
	Slot model.Slot
	To   units.Bytes
}

// Plan is a defragmenter's answer.
type Plan struct {
	// Moves are made in order. A block moves at most once, to an aligned place that overlaps no other
	// block by then, and no higher than the highest block ends.
	Moves []Move
	// Thorough says that no more moves could gain anything, so the next pass waits until more is
	// freed. Before a growth, such a plan is dropped unless it lowers the top by Pass.MinGain.
	Thorough bool
}
