package snapshot

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// initialBlock is a block that was live before the first entry. Its Held is 0 until it is known.
type initialBlock struct {
	model.Block
	// provisionalSlot is what its entries carry until pairBlocks knows all initial blocks.
	provisionalSlot model.Slot
	// firstEntry begins its free, if it is freed. lastEntry completes that, or is neverFreed.
	firstEntry, lastEntry int
	region                int32
	// mayHideSlack says that Held is only a lower bound; see findHiddenSlack.
	mayHideSlack bool
}

const neverFreed = math.MaxInt

type liveBlock struct {
	slot    model.Slot
	pending bool // Its free has been requested and has not completed.
}

// blockPairer matches frees to allocations by address. While it works, the history's own blocks
// have slots from 0 up, and initial[i] has slot -1-i.
type blockPairer struct {
	history  *dump.History
	oddities *input.Tally
	initial  []initialBlock
	live     map[units.Address]liveBlock
	slots    slots.Pool[model.Slot]
	// justFreed are the slots freed since the last request. The next request takes none of them,
	// so that deferWaitedFrees can still move the end of such a free behind it.
	justFreed []model.Slot
	// These say which halves of a free the recording kept, since skip_actions can drop either.
	hasRequested, hasCompleted bool
}

// pairBlocks gives every request and free its slot, and joins the halves of each free that
// completed at once. It returns the initial blocks by address: those that the history frees
// without allocating them, and those that only the final segments show.
func pairBlocks(history *dump.History, final []dump.Segment, device int, oddities *input.Tally) ([]initialBlock, error) {
	p := &blockPairer{history: history, oddities: oddities, live: map[units.Address]liveBlock{}}
	p.hasRequested, p.hasCompleted = recordedHalves(history, final)
	for i, e := range history.All() {
		if err := p.pair(i, e); err != nil {
			return nil, fmt.Errorf("device_traces[%d][%d]: %w", device, i, err)
		}
	}
	if err := findDoubleFree(history, p.initial, device); err != nil {
		return nil, err
	}
	for _, segment := range final {
		for _, block := range segment.Blocks {
			if known, ok := p.live[block.Address]; !ok {
				p.addInitial(block, 0)
			} else if known.slot < 0 {
				initial := &p.initial[-1-known.slot]
				initial.Held, initial.Stack = block.Held, block.Stack
			}
		}
	}
	renumberSlots(history, p.initial)
	return p.initial, nil
}

// recordedHalves reports whether frees were recorded when requested, and when completed.
func recordedHalves(history *dump.History, final []dump.Segment) (requested, completed bool) {
	for i := 0; i < history.Len() && (!requested || !completed); i++ {
		action := history.At(i).Action
		requested, completed = requested || action == dump.FreeRequested, completed || action == dump.FreeCompleted
	}
	for _, segment := range final {
		completed = completed || slices.ContainsFunc(segment.Blocks, func(b model.Block) bool { return b.Pending })
	}
	return requested, completed
}

// findDoubleFree refuses a supposedly initial block at an address that an earlier entry had freed.
func findDoubleFree(history *dump.History, initial []initialBlock, device int) error {
	freedAt, last := map[units.Address]int{}, 0
	for _, block := range initial {
		freedAt[block.Address], last = block.firstEntry, block.firstEntry
	}
	for i := range last {
		if e := history.At(i); (e.Action == dump.Free || e.Action == dump.FreeCompleted) && i < freedAt[e.Address] {
			return fmt.Errorf("device_traces[%d][%d]: the block at %v is freed twice: entry %d freed it already", device, freedAt[e.Address], e.Address, i)
		}
	}
	return nil
}

// renumberSlots sorts the initial blocks by address and gives them the first slots, as a trace must.
func renumberSlots(history *dump.History, initial []initialBlock) {
	if len(initial) == 0 {
		return
	}
	slices.SortStableFunc(initial, func(a, b initialBlock) int { return cmp.Compare(a.Address, b.Address) })
	sorted := make([]model.Slot, len(initial))
	for slot, block := range initial {
		sorted[-1-block.provisionalSlot] = model.Slot(slot)
	}
	for _, e := range history.All() {
		if e.Slot < 0 {
			e.Slot = sorted[-1-e.Slot]
		} else {
			e.Slot += model.Slot(len(initial))
		}
	}
}

func (p *blockPairer) pair(i int, e *dump.Entry) error {
	switch {
	case e.IsFree():
		return p.free(i, e)
	case e.Size == 0 && e.Action != dump.Skip:
		p.oddities.Note("Entries for zero bytes were left out", "entry", int64(i))
		e.Action = dump.Skip
	case e.IsRequest():
		return p.request(e)
	case e.Action == dump.Workspace:
		e.Action = dump.Skip
	}
	return nil
}

func (p *blockPairer) request(e *dump.Entry) error {
	e.Slot = p.slots.Take()
	for _, slot := range p.justFreed {
		p.slots.Give(slot)
	}
	p.justFreed = p.justFreed[:0]
	if e.Action == dump.OOM {
		p.slots.Give(e.Slot)
		return nil
	}
	if _, taken := p.live[e.Address]; taken {
		hint := ""
		if !p.hasRequested && !p.hasCompleted {
			hint = "; the history has no frees at all, so record it without skip_actions"
		}
		return fmt.Errorf("a block is allocated at %v, where one is still live%s", e.Address, hint)
	}
	p.live[e.Address] = liveBlock{slot: e.Slot}
	return nil
}

func (p *blockPairer) free(i int, e *dump.Entry) error {
	block, known := p.live[e.Address]
	if !known {
		if e.Size == 0 {
			e.Action = dump.Skip
			return nil
		}
		block.pending = e.Action == dump.FreeCompleted && p.hasRequested
		block.slot = p.addInitial(model.Block{Address: e.Address, Size: e.Size, Stream: p.history.StreamOf(e), Pending: block.pending}, i)
	}
	e.Slot = block.slot
	switch requested := e.Action == dump.FreeRequested; {
	case requested && block.pending:
		return fmt.Errorf("the block at %v is freed twice", e.Address)
	case requested && followedBy(p.history, i, dump.FreeCompleted):
		e.Action, p.history.At(i+1).Action = dump.Free, dump.Skip
	case requested && p.hasCompleted:
		p.live[e.Address] = liveBlock{slot: block.slot, pending: true}
		return nil
	case requested:
		p.oddities.Note("The history has no free_completed entries, so frees were taken to complete at once", "entry", int64(i))
		e.Action = dump.Free
	case !block.pending:
		p.oddities.Note("Frees that have no free_requested entry were taken to be requested when they complete", "entry", int64(i))
		e.Action = dump.Free
	}
	delete(p.live, e.Address)
	if block.slot < 0 {
		p.initial[-1-block.slot].lastEntry = i
	} else {
		p.justFreed = append(p.justFreed, block.slot)
	}
	return nil
}

func (p *blockPairer) addInitial(block model.Block, firstEntry int) model.Slot {
	slot := model.Slot(-1 - len(p.initial))
	p.initial = append(p.initial, initialBlock{Block: block, provisionalSlot: slot, firstEntry: firstEntry, lastEntry: neverFreed})
	return slot
}

// followedBy reports whether the entry after entry i has this action and the same address.
func followedBy(history *dump.History, i int, action dump.Action) bool {
	return i+1 < history.Len() && history.At(i+1).Action == action && history.At(i+1).Address == history.At(i).Address
}
