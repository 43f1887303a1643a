package table

// VectorLength is the most rows in a Vector: few enough to stay in the processor's nearest cache.
const VectorLength = 256

// Vector is one column's cells in consecutive rows. It is good until the reader passes the last of them.
type Vector struct {
	// Kind is that of all the values. Those of a UintCell vector may be small enough for an IntCell.
	Kind CellKind
	// Count is how many of the Rows have a value. Unless all do, Present has 1 for those and 0 for the nulls.
	Rows, Count int
	Present     []byte
	// Wholes or Texts holds the values in order or, if there are Indexes, a dictionary that those refer to.
	Indexes []int32
	Wholes  []int64
	Texts   [][]byte
	// Negative is false if no whole number is below 0.
	Negative bool
}

// Null reports whether a row has no value.
func (v *Vector) Null(row int) bool { return v.Count < v.Rows && v.Present[row] == 0 }

// Spread writes each row's whole number to out, with -1 for a null. The values must be Wholes.
func (v *Vector) Spread(out *[VectorLength]int64) {
	if v.Indexes == nil {
		copy(out[:v.Count], v.Wholes)
	} else {
		lookUp(out[:v.Count], v.Indexes, v.Wholes)
	}
	if v.Count < v.Rows {
		insertNulls(out, v.Count, v.Present[:v.Rows])
	}
}

// These loops are functions of their own, so that their variables stay in registers.

//go:noinline
func lookUp(out []int64, indexes []int32, dictionary []int64) {
	for i, index := range indexes[:len(out)] {
		out[i] = dictionary[index]
	}
}

// insertNulls moves the first count values to their rows. Nulls fall at random, so it has no branch on them.
//
//go:noinline
func insertNulls(out *[VectorLength]int64, count int, present []byte) {
	next := int64(count)
	for row := len(present) - 1; row >= 0; row-- {
		step := int64(present[row])
		next -= step
		out[uint8(row)] = out[uint8(next)] | (step - 1)
	}
}

// ColumnSource is a Source that stores by column, and so can show rows before Next reaches them.
type ColumnSource interface {
	Source
	// Ahead counts the rows after the current one that are decoded already.
	Ahead() int
	// Vector returns the first of those rows, in the column that is bound to cell.
	Vector(cell *Cell, rows int) Vector
	// Skip passes over some of those rows, without filling the cells.
	Skip(rows int)
}

// ByColumn reports whether the table is stored by column. Only then may Ahead, Vector and Skip be called.
func (r *Reader) ByColumn() bool {
	_, ok := r.source.(ColumnSource)
	return ok
}

// Ahead counts the rows after the current one that Vector can show. If there are none, Next decodes more.
func (r *Reader) Ahead() int { return r.source.(ColumnSource).Ahead() }

// Vector returns the next rows of a column that the table has.
func (r *Reader) Vector(column, rows int) Vector {
	return r.source.(ColumnSource).Vector(&r.cells[column], rows)
}

// Skip passes over rows that Ahead has counted. The cells mean nothing until Next is called.
func (r *Reader) Skip(rows int) {
	r.source.(ColumnSource).Skip(rows)
	r.row += int64(rows)
}
