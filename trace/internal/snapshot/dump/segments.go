package dump

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickle"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Segment is an ordinary segment, or a stretch of mapped pages of an expandable one.
type Segment struct {
	units.Extent
	Stream            model.Stream
	Pool              model.Pool
	Small, Expandable bool
	// OldFormat says that it was written by PyTorch before 2.1, whose blocks have no addresses.
	OldFormat bool
	// Blocks are the live blocks; free ones are left out.
	Blocks []model.Block
}

// segments returns a device's segments by address.
func (f *file) segments(dicts []pickle.Value, device int) ([]Segment, error) {
	var final []Segment
	blocks := int64(0)
	for i, dict := range dicts {
		if on, _ := f.deviceOf(dict); on != device {
			continue
		}
		if blocks += int64(len(f.Items(f.Get(dict, "blocks")))); blocks > f.size {
			return nil, fmt.Errorf("segments[%d] shares its blocks with other segments", i)
		}
		segment, err := f.segment(dict)
		if err != nil {
			return nil, fmt.Errorf("segments[%d]: %w", i, err)
		}
		if segment.Size > 0 {
			final = append(final, segment)
		}
	}
	slices.SortStableFunc(final, func(a, b Segment) int { return cmp.Compare(a.Address, b.Address) })
	return final, nil
}

func (f *file) segment(dict pickle.Value) (s Segment, err error) {
	if s.Size, err = readSize(f.Document, f.Get(dict, "total_size"), "total_size"); err != nil {
		return s, err
	}
	address, ok := f.Bits(f.Get(dict, "address"))
	if s.Address = units.Address(address); !ok || s.End() < s.Address {
		return s, errors.New("\"address\" is not an address")
	}
	if s.Stream, err = readStream(f.Document, f.Get(dict, "stream")); err != nil {
		return s, err
	}
	s.Pool, s.Expandable = f.pool(f.Get(dict, "segment_pool_id")), f.Get(dict, "is_expandable").True()
	class := f.Text(f.Get(dict, "segment_type"))
	s.Small = class == "small" || class == "" && s.Size == torchconf.SmallSegment
	next := s.Address
	for i, item := range f.Items(f.Get(dict, "blocks")) {
		block, live, err := f.block(item, next)
		if err != nil {
			return s, fmt.Errorf("blocks[%d]: %w", i, err)
		}
		s.OldFormat = f.Get(item, "address") == 0
		if next = block.Address.Add(block.Held); live && block.Held > 0 {
			block.Stream, block.Pool = s.Stream, s.Pool
			s.Blocks = append(s.Blocks, block)
		}
	}
	return s, nil
}

// block reads a block. Before PyTorch 2.1 it has no address, so it lies where the previous
// one ends, and its stack and requested size are in the first item of its "history".
func (f *file) block(dict pickle.Value, next units.Address) (b model.Block, live bool, err error) {
	if b.Held, err = readSize(f.Document, f.Get(dict, "size"), "size"); err != nil {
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
		b.Size, err = readSize(f.Document, requested, "requested_size")
	}
	b.Size, b.Stack = cmp.Or(b.Size, b.Held), stackOf(cmp.Or(f.Get(dict, "frames"), f.Get(origin, "frames")))
	return b, true, err
}
