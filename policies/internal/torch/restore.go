package torch

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Restore cuts the recorded segments into their live blocks and the free ones between them.
// Their ages are unknown. They are taken from the highest address down, as drivers tend to give them.
func (t *allocator) Restore(start model.Start) error {
	t.bySlot = make([]chunks.ID, len(start.Blocks))
	segments, blocks := start.Segments, start.Blocks
	for len(segments) > 0 {
		last := segments[len(segments)-1]
		first := len(segments) - 1
		for first > 0 && last.Range != 0 && segments[first-1].Range == last.Range {
			first--
		}
		inside := len(blocks)
		for inside > 0 && blocks[inside-1].Address >= segments[first].Address {
			inside--
		}
		if err := t.restoreSegment(segments[first:], blocks[inside:], inside); err != nil {
			return err
		}
		segments, blocks = segments[:first], blocks[:inside]
	}
	if len(blocks) > 0 {
		return fmt.Errorf("the starting block at %v lies in no segment", blocks[0].Address)
	}
	return nil
}

// restoreSegment rebuilds an ordinary segment, or a range from its mapped runs. The first of the
// blocks has the given slot.
func (t *allocator) restoreSegment(runs []model.Segment, blocks []model.Block, slot int) error {
	first, last := runs[0], runs[len(runs)-1]
	class := largeClass
	if first.Small {
		class = smallClass
	}
	c := t.cache(first.Pool, class, first.Stream)
	whole := units.Extent{Address: first.Address, Size: first.Size}
	if first.Range != 0 {
		whole = units.Extent{Address: first.Range, Size: max(t.rangeSize(c), last.Address.Add(last.Size).Sub(first.Range))}
	}
	remainder := t.addSegment(c, whole, first.Range != 0)
	// cutBelow cuts off what remains below an address, if anything does, and hands it to use.
	cutBelow := func(address units.Address, use func(chunks.ID)) {
		id, b := remainder, t.blocks.At(remainder)
		if id == chunks.None || address <= b.Address {
			return
		}
		if remainder = chunks.None; address < b.End() {
			remainder = t.blocks.Split(id, address.Sub(b.Address))
		}
		use(id)
	}
	for _, run := range runs {
		end := run.Address.Add(run.Size)
		cutBelow(run.Address, func(id chunks.ID) { t.addUnmapped(c, id) })
		for ; len(blocks) > 0 && blocks[0].Address < end; blocks, slot = blocks[1:], slot+1 {
			b := blocks[0]
			cutBelow(b.Address, func(id chunks.ID) { t.index(c, id) })
			if b.Held <= 0 || b.Address.Add(b.Held) > end || remainder == chunks.None || t.blocks.At(remainder).Address != b.Address {
				return fmt.Errorf("the starting block at %v overlaps another or the edge of its segment", b.Address)
			}
			cutBelow(b.Address.Add(b.Held), func(id chunks.ID) { t.bySlot[slot] = id })
		}
		cutBelow(end, func(id chunks.ID) { t.coalesce(c, id) })
	}
	if len(blocks) > 0 {
		return fmt.Errorf("the starting block at %v lies in no segment", blocks[0].Address)
	}
	cutBelow(whole.End(), func(id chunks.ID) { t.addUnmapped(c, id) })
	return nil
}
