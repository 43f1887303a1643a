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
	cutter := segmentCutter{table: &t.blocks, remainder: t.addSegment(c, whole, first.Range != 0)}
	for _, run := range runs {
		end := run.Address.Add(run.Size)
		cutter.upTo(run.Address, func(id chunks.ID) { t.addUnmapped(c, id) })
		for ; len(blocks) > 0 && blocks[0].Address < end; blocks, slot = blocks[1:], slot+1 {
			b := blocks[0]
			cutter.upTo(b.Address, func(id chunks.ID) { t.index(c, id) })
			if b.Held <= 0 || b.Address.Add(b.Held) > end || cutter.remainder == chunks.None || t.blocks.At(cutter.remainder).Address != b.Address {
				return fmt.Errorf("the starting block at %v overlaps another or the edge of its segment", b.Address)
			}
			cutter.upTo(b.Address.Add(b.Held), func(id chunks.ID) { t.bySlot[slot] = id })
		}
		cutter.upTo(end, func(id chunks.ID) { t.coalesce(c, id) })
	}
	if len(blocks) > 0 {
		return fmt.Errorf("the starting block at %v lies in no segment", blocks[0].Address)
	}
	cutter.upTo(whole.End(), func(id chunks.ID) { t.addUnmapped(c, id) })
	return nil
}

// segmentCutter cuts a segment into blocks from its low end.
type segmentCutter struct {
	table     *chunks.Table[block]
	remainder chunks.ID
}

// upTo cuts off what lies below an address, if anything does, and hands it to use.
func (c *segmentCutter) upTo(address units.Address, use func(chunks.ID)) {
	id, b := c.remainder, c.table.At(c.remainder)
	if id == chunks.None || address <= b.Address {
		return
	}
	if c.remainder = chunks.None; address < b.End() {
		c.remainder = c.table.Split(id, address.Sub(b.Address))
	}
	use(id)
}
