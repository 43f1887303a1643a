// Package planner places buffers whose sizes and lifetimes are known in advance, so that the
// highest address in use is as low as it can find.
//
// A plan gives each buffer an offset, and its height is the highest end of any buffer.
// Solve cuts a problem into independent parts, gives each a first plan in near-linear time
// (skyline.go), and then works on whichever part is tallest: by first fit in better and better
// orders (firstfit.go), and by an exact search if the part is small (search.go). All work is
// counted in steps and all arithmetic is integer, so a problem has one plan on every machine.
package planner

import (
	"context"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/units"
)

// DefaultSteps is the budget when Options gives none: some seconds of one core.
const DefaultSteps = 3_000_000_000

// maxTotal bounds the sum of all sizes, so that no offset that the planner tries can overflow.
const maxTotal = 2 * units.MaxBytes

// Buffer is Size bytes that are live from Lower up to, and not including, Upper.
type Buffer struct {
	ID           string
	Lower, Upper int64
	Size         units.Bytes
	// Alignment is what the offset must be a multiple of; 0 means 1.
	Alignment units.Bytes
	// Fixed is nil unless the block is pinned, and then its recorded address. Solve ignores it.
	Fixed *units.Bytes
}

// Options bound the work of Solve.
type Options struct {
	// Capacity, if not 0, is the height to fit in. Solve stops improving a plan that fits.
	Capacity units.Bytes
	// Steps is the budget, or 0 for DefaultSteps. A first plan is made however small it is.
	Steps int64
}

// Status says what is known of a plan.
type Status string

// The statuses.
const (
	// Optimal: the plan fits, and no plan is lower.
	Optimal Status = "optimal"
	// Feasible: the plan fits, and a lower one may exist.
	Feasible Status = "feasible"
	// Infeasible: no plan fits the capacity.
	Infeasible Status = "infeasible"
	// NotFound: the budget ended with neither a plan that fits nor a proof that there is none.
	NotFound Status = "not_found"
)

// Fits reports whether the plan lies within the capacity, if there was one.
func (s Status) Fits() bool { return s == Optimal || s == Feasible }

// Solution is the lowest plan that was found. It is free of overlaps even if it does not fit.
type Solution struct {
	// Offsets has one entry for each buffer, in the order given.
	Offsets []units.Bytes
	Height  units.Bytes
	// LowerBound is the peak of live bytes, which even an optimal plan may exceed.
	LowerBound units.Bytes
	Status     Status
	Steps      int64
}

// Solve plans the buffers, and checks the plan with Validate before it returns it.
func Solve(ctx context.Context, buffers []Buffer, options Options) (*Solution, error) {
	if err := checkInput(buffers, options); err != nil {
		return nil, err
	}
	if options.Steps == 0 {
		options.Steps = DefaultSteps
	}
	items := itemsOf(buffers)
	plan := &Solution{Offsets: make([]units.Bytes, len(buffers)), LowerBound: peakLive(items, item.unpadded)}
	for _, b := range buffers {
		// A buffer that is never live meets no other, but must still lie inside the arena.
		plan.LowerBound = max(plan.LowerBound, b.Size)
	}
	s := solver{meter: meter{ctx: ctx, limit: options.Steps}, capacity: options.Capacity, bound: plan.LowerBound}
	s.split(items, 0, plan.Offsets, 0)
	s.run()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for _, p := range s.parts {
		for i, it := range p.items {
			plan.Offsets[it.buffer] = p.base + p.offsets[i]
		}
	}
	for i, b := range buffers {
		plan.Height = max(plan.Height, plan.Offsets[i]+b.Size)
	}
	plan.Status, plan.Steps = s.status(plan.Height), s.meter.used
	if err := Validate(buffers, plan.Offsets, plan.Height); err != nil {
		return nil, fmt.Errorf("the planner made a faulty plan, which is a bug in allocsim: %w", err)
	}
	return plan, nil
}

func checkInput(buffers []Buffer, options Options) error {
	if options.Capacity < 0 || options.Steps < 0 {
		return errors.New("the capacity and the budget of steps must not be negative")
	}
	room := maxTotal
	for _, b := range buffers {
		switch {
		case b.Size < 0 || b.Alignment < 0:
			return fmt.Errorf("buffer %q has a negative size or alignment", b.ID)
		case b.Upper < b.Lower:
			return fmt.Errorf("buffer %q ends at %d, before it begins at %d", b.ID, b.Upper, b.Lower)
		case b.Size > room || b.Alignment > room-b.Size:
			return fmt.Errorf("at buffer %q the sizes add up to more than %v, the most that can be planned", b.ID, maxTotal)
		}
		room -= b.Size + b.Alignment
	}
	return nil
}

// meter counts steps. A step is one visit of a buffer, a section or an interval of offsets, so that
// a budget takes much the same time on a problem of any size.
type meter struct {
	ctx         context.Context
	used, limit int64
}

func (m *meter) add(steps int) { m.used += int64(steps) }

// reached reports whether work that may go on until the given count must now stop.
func (m *meter) reached(until int64) bool {
	return m.used >= min(until, m.limit) || m.ctx.Err() != nil
}

func (m *meter) spent() bool { return m.reached(m.limit) }

// after returns the count at which an allowance that begins now is used up.
func (m *meter) after(allowance int64) int64 { return m.used + min(allowance, m.limit-m.used) }
