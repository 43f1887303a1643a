package tables

import (
	"math"

	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// vectorLength is how many rows are read at once: few enough to stay in the processor's nearest caches.
const vectorLength = 128

// mostID is the largest id that is kept as a number.
const mostID = 1e18 - 1

// plainRows reads a table's allocations and frees a column at a time, which is several times as
// fast as eventRows.parse. It takes only rows whose cells are whole numbers in range, and leaves
// every other row to parse, which alone converts, warns and refuses.
type plainRows struct {
	*eventRows
	// rows holds the file's rows [first, end), of which those that are unusual must not be used.
	first, end int64
	rows       [vectorLength]eventRow
	unusual    [vectorLength]bool
	wholes     [vectorLength]uint64
}

// decode passes rows to the decoder for as long as they are plain and decoded already. A row that
// the decoder refuses changes nothing in it, and is left for the caller to meet and report.
func (p *plainRows) decode(decoder *eventDecoder) {
	for !decoder.out.Stopped {
		next := p.Row() + 1
		if next >= p.end && !p.read(next) {
			return
		}
		at := next
		for at < p.end && !p.unusual[at-p.first] && decoder.add(&p.rows[at-p.first], at) == nil {
			at++
		}
		if p.Skip(int(at - next)); at < p.end {
			return
		}
	}
}

// read fills rows from the one numbered first, and reports whether there were any.
func (p *plainRows) read(first int64) bool {
	count := min(p.Ahead(), vectorLength)
	if count == 0 {
		return false
	}
	p.first, p.end = first, first+int64(count)
	p.readOps(p.Vector(colOp, count))
	for column := colOp + 1; column < eventColumnCount; column++ {
		if p.Has(column) {
			p.readColumn(column, p.Vector(column, count))
		}
	}
	return true
}

// readOps begins each row afresh.
func (p *plainRows) readOps(v table.Vector) {
	// Files mostly keep the operations in a dictionary, which is then looked up once.
	var known [16]model.Op
	for i, text := range v.Texts[:min(len(v.Texts), len(known))] {
		known[i] = plainOp(text)
	}
	for i, at := range v.At {
		var op model.Op
		if uint(at) < uint(len(known)) {
			op = known[at]
		} else if at >= 0 && v.Kind == table.TextCell {
			op = plainOp(v.Texts[at])
		}
		p.rows[i].Event = model.Event{}
		p.rows[i].Op, p.unusual[i] = op, op == 0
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

func (p *plainRows) readColumn(column int, v table.Vector) {
	mostHandle := uint64(math.MaxInt64)
	if v.Kind == table.UintCell {
		mostHandle = math.MaxUint64
	}
	rows := p.rows[:len(v.At)]
	switch column {
	case colID:
		for i, id := range p.readWholes(v, mostID) {
			if rows[i].id.number = int64(id); v.At[i] < 0 {
				p.unusual[i] = true
			}
		}
	case colSize:
		for i, size := range p.readWholes(v, uint64(units.MaxBytes)) {
			// One comparison finds an alloc without a size, and spares a branch that cannot be predicted.
			if rows[i].Size = units.Bytes(size); size|uint64(rows[i].Op^model.Alloc) == 0 {
				p.unusual[i] = true
			}
		}
	case colStream:
		for i, stream := range p.readWholes(v, mostHandle) {
			rows[i].Stream, rows[i].hasStream = model.Stream(stream), v.At[i] >= 0
		}
	case colTime:
		for i, time := range p.readWholes(v, math.MaxInt64) {
			rows[i].Time, rows[i].hasTime = units.Nanos(time), v.At[i] >= 0
		}
	case colAlignment:
		for i, alignment := range p.readWholes(v, math.MaxUint32) {
			rows[i].Alignment = uint32(alignment)
		}
	case colPool:
		for i, pool := range p.readWholes(v, math.MaxUint16) {
			rows[i].Pool = model.Pool(pool)
		}
	case colPinned:
		for i, pinned := range p.readWholes(v, 1) {
			rows[i].Pinned = pinned == 1
		}
	case colAddress:
		for i, address := range p.readWholes(v, mostHandle) {
			rows[i].Address = units.Address(address)
		}
	case colStack:
		if p.native {
			for i, stack := range p.readWholes(v, math.MaxInt32) {
				rows[i].Stack = int32(stack)
			}
		}
	default:
		p.requireEmpty(v)
	}
}

// readWholes returns a value for each row, 0 for a null. A row that holds anything but a whole
// number from 0 to most becomes unusual.
func (p *plainRows) readWholes(v table.Vector, most uint64) []uint64 {
	wholes := p.wholes[:len(v.At)]
	if v.Kind != table.IntCell && v.Kind != table.UintCell || len(v.Wholes) == 0 {
		p.requireEmpty(v)
		clear(wholes)
		return wholes
	}
	for i, at := range v.At {
		null := at >> 31 // all ones or all zeros, since nulls fall at random and a branch would be slow
		if wholes[i] = uint64(v.Wholes[at&^null] &^ int64(null)); wholes[i] > most {
			p.unusual[i] = true
		}
	}
	return wholes
}

func (p *plainRows) requireEmpty(v table.Vector) {
	for i, at := range v.At {
		if at >= 0 {
			p.unusual[i] = true
		}
	}
}
