package trace

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/units"
)

// olderBlock is a block that was live before the first entry. Its Held is 0 until it is known.
type olderBlock struct {
	Block
	// found is its order of discovery. seen is the entry that begins its free, and gone the one
	// that completes it, if there are any.
	found, seen, gone int
	region            int32
	// doubtful says that Held is only the least that the block can have had.
	doubtful bool
}

// survives is olderBlock.gone for a block that is never freed.
const survives = math.MaxInt

// slotOf returns the slot of an entry. While pairing it is not yet known how many older blocks
// there are, so an entry numbers those from -1 down, and the history's own from 0 up.
func (s *snapshot) slotOf(e *snapshotEntry) Slot {
	if e.slot < 0 {
		return s.olderSlots[-1-e.slot]
	}
	return Slot(len(s.older)) + Slot(e.slot)
}

type pairedBlock struct {
	slot    int32
	pending bool
}

// blockPairer matches frees to allocations by address.
type blockPairer struct {
	*snapshot
	live  map[units.Address]pairedBlock
	slots slots.Pool[int32]
	// cooling are the slots freed since the last request. The next request does not take one, so
	// that explainReleases can move a completion behind it.
	cooling []int32
	// requests and completions say which halves of a free the recording kept.
	requests, completions bool
}

// pairBlocks gives every entry its slot, joins the halves of frees that completed at once, and
// finds the older blocks: those freed without having been allocated, and those that only the
// final state has.
func (s *snapshot) pairBlocks() error {
	p := &blockPairer{snapshot: s, live: map[units.Address]pairedBlock{}}
	p.findHalves()
	for i := range s.history.length {
		if err := p.pair(i, s.history.at(i)); err != nil {
			return fmt.Errorf("device_traces[%d][%d]: %w", *s.header.Device, i, err)
		}
	}
	if err := s.findDoubleFree(); err != nil {
		return err
	}
	for _, segment := range s.final {
		for _, block := range segment.blocks {
			if known, ok := p.live[block.Address]; !ok {
				s.older = append(s.older, olderBlock{Block: block, found: len(s.older), gone: survives})
			} else if known.slot < 0 {
				older := &s.older[-1-known.slot]
				older.Held, older.Stack = block.Held, block.Stack
			}
		}
	}
	s.numberOlder()
	return nil
}

// findDoubleFree looks for a block that passed for an older one although its address had been used before.
func (s *snapshot) findDoubleFree() error {
	if len(s.older) == 0 {
		return nil
	}
	last := map[units.Address]int{} // the entry that revealed the last older block there
	for _, block := range s.older {
		last[block.Address] = block.seen
	}
	for i := range s.older[len(s.older)-1].seen {
		if e := s.history.at(i); (e.action == actionFree || e.action == actionFreeCompleted) && i < last[e.address] {
			return fmt.Errorf("device_traces[%d][%d]: the block at %v is freed twice: entry %d freed it already", *s.header.Device, last[e.address], e.address, i)
		}
	}
	return nil
}

// numberOlder puts the older blocks in address order, which gives them their slots.
func (s *snapshot) numberOlder() {
	slices.SortStableFunc(s.older, func(a, b olderBlock) int { return cmp.Compare(a.Address, b.Address) })
	for slot, block := range s.older {
		*slots.At(&s.olderSlots, int32(block.found)) = Slot(slot)
	}
}

// findHalves notices a recording made with skip_actions, which nothing in the file announces.
func (p *blockPairer) findHalves() {
	for i := 0; i < p.history.length && (!p.requests || !p.completions); i++ {
		action := p.history.at(i).action
		p.requests, p.completions = p.requests || action == actionFreeRequested, p.completions || action == actionFreeCompleted
	}
	for _, segment := range p.final {
		p.completions = p.completions || slices.ContainsFunc(segment.blocks, func(b Block) bool { return b.Pending })
	}
}

func (p *blockPairer) pair(i int, e *snapshotEntry) error {
	if e.size == 0 && e.action != actionNone && e.action != actionFreeRequested && e.action != actionFreeCompleted {
		p.oddities.Note("Entries for zero bytes were left out", "entry", int64(i))
		e.action = actionNone
	}
	switch e.action {
	case actionAlloc, actionOOM:
		return p.request(e)
	case actionFreeRequested, actionFreeCompleted:
		return p.free(i, e)
	case actionWorkspace:
		e.action = actionNone
	}
	return nil
}

func (p *blockPairer) request(e *snapshotEntry) error {
	e.slot = p.slots.Take()
	for _, slot := range p.cooling {
		p.slots.Give(slot)
	}
	p.cooling = p.cooling[:0]
	if e.action == actionOOM {
		p.slots.Give(e.slot)
		return nil
	}
	if _, taken := p.live[e.address]; taken {
		hint := ""
		if !p.requests && !p.completions {
			hint = "; the history has no frees at all, so record it without skip_actions"
		}
		return fmt.Errorf("a block is allocated at %v, where one is still live%s", e.address, hint)
	}
	p.live[e.address] = pairedBlock{slot: e.slot}
	return nil
}

func (p *blockPairer) free(i int, e *snapshotEntry) error {
	block, known := p.live[e.address]
	if !known {
		if e.size == 0 {
			e.action = actionNone
			return nil
		}
		block = p.discover(i, e)
	}
	e.slot = block.slot
	switch {
	case e.action == actionFreeRequested && block.pending:
		return fmt.Errorf("the block at %v is freed twice", e.address)
	case e.action == actionFreeRequested && p.completesAtOnce(i, e):
		e.action, p.history.at(i+1).action = actionFree, actionNone
	case e.action == actionFreeRequested && p.completions:
		p.live[e.address] = pairedBlock{slot: block.slot, pending: true}
		return nil
	case e.action == actionFreeRequested:
		p.oddities.Note("The history has no free_completed entries, so frees were taken to complete at once", "entry", int64(i))
		e.action = actionFree
	case !block.pending:
		p.oddities.Note("Frees that have no free_requested entry were taken to be requested when they complete", "entry", int64(i))
		e.action = actionFree
	}
	delete(p.live, e.address)
	if block.slot < 0 {
		p.older[-1-block.slot].gone = i
	} else {
		p.cooling = append(p.cooling, block.slot)
	}
	return nil
}

func (p *blockPairer) completesAtOnce(i int, e *snapshotEntry) bool {
	if i+1 == p.history.length {
		return false
	}
	next := p.history.at(i + 1)
	return next.action == actionFreeCompleted && next.address == e.address
}

// discover adds the older block that an entry frees.
func (p *blockPairer) discover(i int, e *snapshotEntry) pairedBlock {
	pending := e.action == actionFreeCompleted && p.requests
	p.older = append(p.older, olderBlock{
		Block: Block{Address: e.address, Size: e.size, Stream: p.streams[e.stream], Pending: pending},
		found: len(p.older), seen: i, gone: survives,
	})
	return pairedBlock{slot: int32(-len(p.older)), pending: pending}
}
