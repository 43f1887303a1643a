package table

// Vector is one column's cells in consecutive rows. It is good until the reader passes the last of them.
type Vector struct {
	// Kind is that of all the values. Those of a UintCell vector may be small enough for an IntCell.
	Kind CellKind
	// At has for each row the index of its value in Wholes or Texts, or -1 for a null.
	At     []int32
	Wholes []int64
	Texts  [][]byte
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
