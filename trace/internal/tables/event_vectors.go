package tables

import (
	"math"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// mostID is the largest id that is kept as a number.
const mostID = 1e18 - 1

// plainRows reads a table's allocations and frees a column at a time, which is many times as fast
// as eventRows.parse. It takes only rows whose cells are whole numbers in range, and leaves every
// other row to parse, which alone converts, warns and refuses.
type plainRows struct {
	*eventRows
	// The arrays hold the file's rows [first, end). Those that are not plain have the operation 0.
	first, end int64
	ops        [table.VectorLength]model.Op
	// A null is -1 in these. Any other negative number makes its row not plain.
	ids, sizes, times, scratch [table.VectorLength]int64
	// attributes has the other cells of each row, and is all zero unless hasAttributes.
	attributes    [table.VectorLength]model.Event
	hasStream     [table.VectorLength]bool
	hasAttributes bool
}

// decode passes rows to the decoder for as long as they are plain and decoded already. A row that
// the decoder refuses changes nothing in it, and is left for the caller to meet and report.
func (p *plainRows) decode(d *eventDecoder) {
	for !d.out.Stopped {
		next := p.Row() + 1
		if next >= p.end && !p.read(next) {
			return
		}
		start, count := int(next-p.first), int(p.end-p.first)
		i := start
		for i < count && p.ops[i] != 0 {
			if paired := p.pair(d, i, count); paired > 0 {
				i += paired
			} else if p.fillRow(i) && d.add(&p.row, p.first+int64(i)) == nil {
				i++
			} else {
				break
			}
		}
		if i > start {
			p.Skip(i - start)
		}
		if i < count {
			return
		}
	}
}

// fillRow does what parse would, and reports whether the row is sound.
func (p *plainRows) fillRow(i int) bool {
	row := &p.row
	row.Event, row.id, row.work.Name = p.attributes[i], blockID{number: p.ids[i]}, ""
	row.Op, row.Size, row.Time = p.ops[i], units.Bytes(max(p.sizes[i], 0)), units.Nanos(max(p.times[i], 0))
	row.hasStream, row.hasTime = p.hasStream[i], p.times[i] >= 0
	return p.ids[i] >= 0 && p.ids[i] <= mostID && row.Size <= units.MaxBytes && (row.Size > 0 || row.Op != model.Alloc)
}

// pair does what eventDecoder.add would for the rows [start, end) that make up most of a long trace:
// allocations and frees of small ids, with nothing to refuse or to warn of. It returns how many it
// took before any other row, or the end of the batch.
func (p *plainRows) pair(d *eventDecoder, start, end int) int {
	if !d.started || d.now < 0 {
		return 0
	}
	out := d.out.Spare()
	out = out[:min(len(out), end-start)]
	for n := range out {
		i := uint8(start + n)
		id, size, now := p.ids[i], units.Bytes(p.sizes[i]), units.Nanos(p.times[i])
		if now < 0 {
			now = d.now
		}
		if uint64(id) >= uint64(len(d.index.small)) || now < d.now {
			d.out.Extend(n)
			return n
		}
		e, slot := &out[n], d.index.small[id]
		*e = p.attributes[i]
		switch op := p.ops[i]; {
		case op == model.Alloc && slot == notLive && size > 0 && size <= units.MaxBytes:
			slot = d.slots.Take()
			block := slots.At(&d.blocks, slot)
			block.row, block.size, block.stream, block.state = p.first+int64(i), size, e.Stream, slots.Allocated
			d.index.small[id], e.Op, e.Size = slot, op, size
			if !d.native {
				d.noteRequest(n, id, e.Address)
			}
			d.requests++
		case op == model.Free && slot >= 0 && d.blocks[slot].state == slots.Allocated && (size <= 0 || size == d.blocks[slot].size):
			d.index.small[id], e.Op, e.Size = notLive, op, max(size, 0)
			if d.slots.Give(slot); !p.hasStream[i] {
				e.Stream = d.blocks[slot].stream
			}
		default:
			d.out.Extend(n)
			return n
		}
		e.Slot, e.Time, d.now = slot, now, now
	}
	d.out.Extend(len(out))
	return len(out)
}

// noteRequest keeps what a file without our header tells only by its rows, for an event in Spare.
func (d *eventDecoder) noteRequest(index int, id int64, address units.Address) {
	if d.unaddressed = d.unaddressed || address == 0; id != d.requests {
		d.out.Name(index, d.spell(blockID{number: id}))
	}
}

// read fills the arrays from the row numbered first, and reports whether there were any rows.
func (p *plainRows) read(first int64) bool {
	count := min(p.Ahead(), table.VectorLength)
	if count == 0 {
		return false
	}
	p.first, p.end = first, first+int64(count)
	if p.hasAttributes {
		clear(p.attributes[:])
		clear(p.hasStream[:])
		p.hasAttributes = false
	}
	p.readOps(p.Vector(colOp, count))
	p.readWholes(colID, count, &p.ids)
	p.readWholes(colSize, count, &p.sizes)
	p.readWholes(colTime, count, &p.times)
	for column := colOp + 1; column < eventColumnCount; column++ {
		if p.Has(column) && column != colID && column != colSize && column != colTime {
			if v := p.Vector(column, count); v.Count > 0 {
				p.readAttribute(column, &v)
			}
		}
	}
	return true
}

func (p *plainRows) readOps(v table.Vector) {
	ops := p.ops[:v.Rows]
	// Files mostly keep the operations in a dictionary, which is then looked up once.
	var known [32]model.Op
	switch {
	case v.Kind != table.TextCell || v.Count < v.Rows:
		clear(ops)
	case v.Indexes == nil:
		for i, text := range v.Texts {
			ops[i] = plainOp(text)
		}
	case len(v.Texts) > len(known):
		for i, index := range v.Indexes {
			ops[i] = plainOp(v.Texts[index])
		}
	default:
		for i, text := range v.Texts {
			known[i] = plainOp(text)
		}
		for i, index := range v.Indexes[:len(ops)] {
			ops[i] = known[index&31]
		}
	}
}

// plainOp returns the operation of a plain row, and 0 for any other.
func plainOp(text []byte) model.Op {
	switch string(text) {
	case "alloc":
		return model.Alloc
	case "free":
		return model.Free
	case "free_request":
		return model.FreeRequest
	case "free_complete":
		return model.FreeComplete
	}
	return 0
}

// readWholes reads a column that the table may lack.
func (p *plainRows) readWholes(column, count int, out *[table.VectorLength]int64) {
	if !p.Has(column) {
		*out = allNull
		return
	}
	if v := p.Vector(column, count); !p.spread(&v, out) {
		*out = allNull
	} else if v.Negative {
		p.requireAtMost(&v, out, math.MaxInt64)
	}
}

var allNull = func() (nulls [table.VectorLength]int64) {
	for i := range nulls {
		nulls[i] = -1
	}
	return nulls
}()

// spread is Vector.Spread if there are whole numbers, which it reports. Any other value makes its row not plain.
func (p *plainRows) spread(v *table.Vector, out *[table.VectorLength]int64) bool {
	if v.Kind != table.IntCell && v.Kind != table.UintCell {
		p.requireEmpty(v)
		return false
	}
	v.Spread(out)
	return true
}

func (p *plainRows) readAttribute(column int, v *table.Vector) {
	mostHandle := uint64(math.MaxInt64)
	if v.Kind == table.UintCell {
		mostHandle = math.MaxUint64
	}
	rows := p.attributes[:v.Rows]
	switch column {
	case colStream:
		for i, stream := range p.attributeValues(v, mostHandle) {
			rows[i].Stream, p.hasStream[i] = model.Stream(stream), !v.Null(i)
		}
	case colAlignment:
		for i, alignment := range p.attributeValues(v, math.MaxUint32) {
			rows[i].Alignment = uint32(alignment)
		}
	case colPool:
		for i, pool := range p.attributeValues(v, math.MaxUint16) {
			rows[i].Pool = model.Pool(pool)
		}
	case colPinned:
		for i, pinned := range p.attributeValues(v, 1) {
			rows[i].Pinned = pinned == 1
		}
	case colAddress:
		for i, address := range p.attributeValues(v, mostHandle) {
			rows[i].Address = units.Address(address)
		}
	case colStack:
		if p.native {
			for i, stack := range p.attributeValues(v, math.MaxInt32) {
				rows[i].Stack = int32(stack)
			}
		}
	default:
		p.requireEmpty(v)
	}
}

// attributeValues returns a value for each row, 0 for a null, or none if they are not whole numbers.
func (p *plainRows) attributeValues(v *table.Vector, most uint64) []int64 {
	if !p.spread(v, &p.scratch) {
		return nil
	}
	values := p.scratch[:v.Rows]
	if p.hasAttributes = true; v.Count < v.Rows {
		for i, present := range v.Present[:len(values)] {
			values[i] &= -int64(present)
		}
	}
	p.requireAtMost(v, &p.scratch, most)
	return values
}

// requireAtMost takes the values as unsigned, so that a negative one is too large.
func (p *plainRows) requireAtMost(v *table.Vector, values *[table.VectorLength]int64, most uint64) {
	for i, value := range values[:v.Rows] {
		if uint64(value) > most && !v.Null(i) {
			p.ops[i] = 0
		}
	}
}

func (p *plainRows) requireEmpty(v *table.Vector) {
	if v.Count == v.Rows {
		clear(p.ops[:v.Rows])
		return
	}
	for i, present := range v.Present {
		p.ops[i] &= model.Op(present - 1)
	}
}
