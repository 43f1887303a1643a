package driver

import (
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Addresses are given out downwards from firstAddress, and from lastAddress once those run out.
const (
	firstAddress units.Address = 0x7f00_0000_0000
	lastAddress  units.Address = 1 << 63
)

// open makes a region or a range, with nothing in it yet.
func (d *Driver) open(call Call, size units.Bytes) (*space, error) {
	if most := d.config.Hardware.MaxRegions; most > 0 && d.spaces.Len() >= most {
		return nil, tooManyRegions(most)
	}
	if d.config.Real != nil {
		return d.openReal(call, size)
	}
	address, granted := d.ask(call, size)
	if !granted {
		return nil, errRecorded
	}
	s := &space{Extent: units.Extent{Address: address, Size: size}, virtual: call == CallReserve}
	if !d.layOut(s) && (address == 0 || !d.makeRoom(s)) {
		var found bool
		if s.Address, found = d.invent(size); !found {
			return nil, fmt.Errorf("%w: no run of %v is left in the address space", hw.ErrOutOfMemory, size)
		}
	}
	d.insert(s)
	return s, nil
}

func (d *Driver) openReal(call Call, size units.Bytes) (s *space, err error) {
	s = &space{Extent: units.Extent{Size: size}, virtual: call == CallReserve}
	if s.virtual {
		s.Address, err = d.config.Real.Reserve(size)
	} else {
		s.Address, err = d.config.Real.Alloc(size)
	}
	if err == nil {
		d.insert(s)
	}
	return s, err
}

func (d *Driver) insert(s *space) {
	d.created++
	s.serial = d.created
	d.spaces.Set(s.Address, s)
}

// layOut places a space as a real driver would. Under a script it does not, since the script may
// put a later space at any address.
func (d *Driver) layOut(s *space) bool {
	if d.config.Script != nil {
		return false
	}
	if d.layout == nil {
		d.layout, d.floor = newLayout(d.cursor, d.config.Hardware.PageSize), d.cursor
	}
	s.piece, s.Address = d.layout.take(s.Size)
	return s.piece != chunks.None
}

// remove forgets the space that starts at an address, and returns it, or nil.
func (d *Driver) remove(address units.Address) *space {
	s, ok := d.spaces.Delete(address)
	if ok && s.piece != chunks.None {
		d.layout.give(s.piece)
	}
	return s
}

// invent finds free addresses between the floor and the cursor.
func (d *Driver) invent(size units.Bytes) (units.Address, bool) {
	page := units.Address(d.config.Hardware.PageSize)
	for wrapped := false; ; {
		if d.cursor < d.floor.Add(size)+page {
			if wrapped {
				return 0, false
			}
			d.cursor, wrapped = lastAddress, true
			continue
		}
		start := (d.cursor - units.Address(size)) / page * page
		below := d.spaceBelow(start.Add(size) - 1)
		if below == nil || below.End() <= start {
			d.cursor = start
			return start, true
		}
		d.cursor = below.Address
	}
}

// makeRoom fits a space at a recorded address. A recording does not tell how long its ranges were,
// so the unmapped end of a range gives way to whatever the recording puts there.
func (d *Driver) makeRoom(s *space) bool {
	below, above := d.spaceBelow(s.Address), d.spaceAbove(s.Address)
	hitsBelow := below != nil && below.End() > s.Address
	hitsAbove := above != nil && above.Address < s.End()
	if s.End() < s.Address || hitsAbove && !s.virtual || hitsBelow && (below.Address == s.Address || below.mappedEnd() > s.Address) {
		return false
	}
	if hitsBelow {
		below.clip(s.Address)
	}
	if hitsAbove {
		s.clip(above.Address)
	}
	return true
}

// spaceBelow returns the last space that starts at or before address, or nil.
func (d *Driver) spaceBelow(address units.Address) (found *space) {
	d.spaces.Descend(address, func(_ units.Address, s *space) bool {
		found = s
		return false
	})
	return found
}

// spaceAbove returns the first space that starts after address, or nil.
func (d *Driver) spaceAbove(address units.Address) (found *space) {
	d.spaces.Ascend(address+1, func(_ units.Address, s *space) bool {
		found = s
		return false
	})
	return found
}

// rangeAt returns the range in which an extent of whole pages starts.
func (d *Driver) rangeAt(call string, extent units.Extent, page units.Bytes) *space {
	granule := d.config.Hardware.PageSize
	if page <= 0 || page%granule != 0 || extent.Size <= 0 || extent.Size%page != 0 {
		fault("%s of %v in pages of %d bytes, which must divide it and be a multiple of %v", call, extent, int64(page), granule)
	}
	s := d.spaceBelow(extent.Address)
	if s == nil || !s.virtual || extent.Address >= s.End() && !s.clipped {
		fault("%s of %v, which is in no reserved range", call, extent)
	}
	if extent.Address.Sub(s.Address)%granule != 0 {
		fault("%s of %v, which does not start on a page", call, extent)
	}
	return s
}

// Adopt takes over the segments, in address order, that a recorded allocator held, at no cost.
func (d *Driver) Adopt(segments []trace.Segment) error {
	for _, segment := range segments {
		extent := units.Extent{Address: segment.Address, Size: segment.Size}
		s, ok := d.spaces.Get(segment.Range)
		if !ok || !s.virtual {
			s = &space{Extent: extent}
			if segment.Range != 0 {
				s = &space{Extent: units.Extent{Address: segment.Range, Size: units.MaxBytes}, virtual: true}
			}
			if !d.makeRoom(s) {
				return fmt.Errorf("the starting segment %v overlaps another", extent)
			}
			d.insert(s)
		}
		s.add(extent)
		s.handles.add(handleRow{Extent: extent})
		d.held += segment.Size
		d.cursor = min(d.cursor, s.Address)
	}
	d.recent = d.held
	return nil
}

// Holds reports whether an extent lies in one region, or in one mapped run of a range.
func (d *Driver) Holds(extent units.Extent) bool {
	s := d.spaceBelow(extent.Address)
	return s != nil && s.runHolding(extent) >= 0
}

// Segment is a region, or a stretch of a range that is mapped from end to end.
type Segment struct {
	units.Extent
	// Serial orders regions and ranges by age.
	Serial int64
	// Slack is the end of a region that the policy did not ask for.
	Slack units.Bytes
}

// AppendSegments appends all the memory that is given out, in address order.
func (d *Driver) AppendSegments(segments []Segment) []Segment {
	d.spaces.Scan(func(_ units.Address, s *space) bool {
		for _, extent := range s.runs {
			segments = append(segments, Segment{Extent: extent, Serial: s.serial, Slack: s.slack})
		}
		return true
	})
	return segments
}
