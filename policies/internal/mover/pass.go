package mover

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/units"
)

// draft is a plan whose moves the roster shows and the arena does not yet. It must be carried out or dropped.
type draft struct {
	defrag.Plan
	// rising are the moves in order of destination.
	rising []defrag.Move
	// at is where the request goes after the moves, and top is the arena's top with it in place.
	at, top units.Bytes
}

// plan completes a pass and puts it to the defragmenter. No copy may be under way.
func (d *mover) plan(pass defrag.Pass) defrag.Plan {
	pass.MinGain, pass.Page, pass.Budget = d.leastGain(pass.Top), d.policy.Arena.Page, d.Budget
	d.roster.sync()
	return d.defragmenter(d, pass)
}

// draft enters the latest plan in the roster, and finds the request's place.
func (d *mover) draft(moves defrag.Plan, request defrag.Shape) draft {
	plan := draft{Plan: moves}
	for _, move := range plan.Moves {
		d.roster.edit(move.Slot).Offset = move.To
	}
	plan.rising = d.roster.sync()

	for from := units.Bytes(0); request.Size > 0; {
		gap := d.roster.firstGap(from, request.Size)
		if plan.at = d.policy.List.FirstPlace(gap.Offset, request.Size, request.Alignment); plan.at+request.Size <= gap.End() {
			break
		}
		from = gap.End()
	}
	plan.top = max(d.roster.top(), plan.at+request.Size)
	return plan
}

// drop takes a plan's moves out of the roster again.
func (d *mover) drop(plan draft) {
	for _, move := range plan.Moves {
		d.roster.edit(move.Slot).Offset = d.policy.List.Interval(d.policy.Chunks[move.Slot]).Offset
	}
}

// trial implements defrag.Trial.
type trial struct {
	list *freelist.List
	// found is the spot that Lowest last returned, which is good while fresh is set.
	found freelist.Spot
	fresh bool
}

func (t *trial) Lowest(shape defrag.Shape) units.Bytes {
	if shape.Size <= 0 {
		return 0
	}
	if alignment := max(shape.Alignment, 1); t.list.HoleBytes() < shape.Size {
		t.found = t.list.Above(t.list.FirstPlace(t.list.Top(), shape.Size, alignment))
	} else {
		t.found = t.list.Find(shape.Size, alignment)
	}
	t.fresh = true
	return t.found.Offset
}

func (t *trial) Take(offset, size units.Bytes) {
	if size <= 0 {
		return
	}
	if !t.fresh || t.found.Offset != offset {
		t.found = t.list.SpotAt(max(offset, 0), chunks.None)
	}
	if offset < 0 || !t.list.IsFree(t.found, size) {
		panic(fmt.Errorf("the %d bytes at offset %d of the trial layout are not free", size, offset))
	}
	t.list.Fill(t.found, size)
	t.fresh = false
}

func (t *trial) Top() units.Bytes { return t.list.Top() }

func (t *trial) Clear() {
	t.list.Clear()
	t.fresh = false
}
