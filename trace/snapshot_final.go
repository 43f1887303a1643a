package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/pickle"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/units"
)

// finalSegment is a segment, or a mapped run of an expandable one, when the snapshot was taken.
type finalSegment struct {
	units.Extent
	stream            Stream
	pool              Pool
	small, expandable bool
	// early says that it is in the layout from before PyTorch 2.1, whose blocks have no addresses.
	early bool
	// blocks are the live ones.
	blocks []Block
}

// finalSegments returns a device's segments by address.
func (f *snapshotFile) finalSegments(segments []pickle.Value, device int, pools *poolNumbers) ([]finalSegment, error) {
	var final []finalSegment
	blocks := int64(0)
	for i, dict := range segments {
		if on, _ := f.deviceOf(dict); on != device {
			continue
		}
		if blocks += int64(len(f.Items(f.Get(dict, "blocks")))); blocks > f.size {
			return nil, fmt.Errorf("segments[%d] shares its blocks with other segments", i)
		}
		segment, err := f.finalSegment(dict, pools)
		if err != nil {
			return nil, fmt.Errorf("segments[%d]: %w", i, err)
		}
		if segment.Size > 0 {
			final = append(final, segment)
		}
	}
	slices.SortStableFunc(final, func(a, b finalSegment) int { return cmp.Compare(a.Address, b.Address) })
	return final, nil
}

func (f *snapshotFile) finalSegment(dict pickle.Value, pools *poolNumbers) (s finalSegment, err error) {
	if s.Size, err = snapshotSize(f.Document, f.Get(dict, "total_size"), "total_size"); err != nil {
		return s, err
	}
	address, ok := f.Bits(f.Get(dict, "address"))
	if s.Address = units.Address(address); !ok || s.End() < s.Address {
		return s, errors.New("\"address\" is not an address")
	}
	if s.stream, err = snapshotStream(f.Document, f.Get(dict, "stream")); err != nil {
		return s, err
	}
	s.pool, s.expandable = pools.of(f.Get(dict, "segment_pool_id")), f.Get(dict, "is_expandable").True()
	class := f.Text(f.Get(dict, "segment_type"))
	s.small = class == "small" || class == "" && s.Size == torchconf.SmallSegment
	next := s.Address
	for i, item := range f.Items(f.Get(dict, "blocks")) {
		block, live, err := f.finalBlock(item, next)
		if err != nil {
			return s, fmt.Errorf("blocks[%d]: %w", i, err)
		}
		s.early = f.Get(item, "address") == 0
		if next = block.Address.Add(block.Held); live && block.Held > 0 {
			block.Stream, block.Pool = s.stream, s.pool
			s.blocks = append(s.blocks, block)
		}
	}
	return s, nil
}

// finalBlock reads a block. Before PyTorch 2.1 it has no address, so it lies where the previous
// one ends, and its stack and requested size are in the first item of its "history".
func (f *snapshotFile) finalBlock(dict pickle.Value, next units.Address) (b Block, live bool, err error) {
	if b.Held, err = snapshotSize(f.Document, f.Get(dict, "size"), "size"); err != nil {
		return b, false, err
	}
	b.Address = next
	if address, ok := f.Bits(f.Get(dict, "address")); ok {
		b.Address = units.Address(address)
	}
	switch state := f.Text(f.Get(dict, "state")); state {
	case "inactive":
		return b, false, nil
	case "active_pending_free", "active_awaiting_free":
		b.Pending = true
	case "active_allocated":
	default:
		return b, false, fmt.Errorf("its state %.40q is unknown", state)
	}
	var origin pickle.Value
	if history := f.Items(f.Get(dict, "history")); len(history) > 0 {
		origin = history[0]
	}
	if requested := cmp.Or(f.Get(dict, "requested_size"), f.Get(origin, "real_size")); requested != 0 {
		b.Size, err = snapshotSize(f.Document, requested, "requested_size")
	}
	b.Size, b.Stack = cmp.Or(b.Size, b.Held), stackOf(cmp.Or(f.Get(dict, "frames"), f.Get(origin, "frames")))
	return b, true, err
}
