// Package table reads tables as people, Windows and spreadsheets really save them.
package table

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/units"
)

// CellKind says which field of a Cell holds its value.
type CellKind uint8

// The kinds of cell.
const (
	EmptyCell CellKind = iota
	TextCell
	IntCell
	// UintCell holds the bits of an unsigned number that is too large for an IntCell.
	UintCell
	FloatCell
)

// Cell is a value as its file stores it.
type Cell struct {
	Kind  CellKind
	Whole int64
	Float float64
	Text  []byte
}

// Bytes returns the cell as text.
func (c *Cell) Bytes() []byte {
	switch c.Kind {
	case TextCell:
		return c.Text
	case IntCell:
		return strconv.AppendInt(nil, c.Whole, 10)
	case UintCell:
		return strconv.AppendUint(nil, uint64(c.Whole), 10)
	case FloatCell:
		return strconv.AppendFloat(nil, c.Float, 'f', -1, 64)
	default:
		return nil
	}
}

// Source is one way of storing a table.
type Source interface {
	// Bind names the cell that Next is to fill from the column at a position among the titles.
	Bind(position int, cell *Cell) error
	// Next fills the cells and returns the row's number. After the last row it returns io.EOF.
	Next() (row int64, err error)
	Close()
}

// Reader walks the rows of a CSV or Parquet table. Columns go by their index in the list that the
// reader was made with. An empty cell reads as zero, and so does a bad one, which sets Fault.
type Reader struct {
	layout
	// Note is told of each number whose reading is an assumption, in a sentence without
	// its full stop. By default it does nothing.
	Note func(what string, row int64)

	source  Source
	cells   []Cell
	numbers numbers
	// csv is the source if the table is a CSV, and otherwise nil.
	csv        *csvRows
	row        int64
	err, fault error
}

// NewReader finds the columns among a table's titles, and reads their cells from source.
func NewReader(titles []string, columns []Column, source Source) (*Reader, error) {
	l, err := newLayout(titles, columns)
	if err != nil {
		return nil, err
	}
	r := &Reader{layout: l, source: source, cells: make([]Cell, len(columns)), numbers: numbers{decimalMark: '.'}}
	r.Note = func(string, int64) {}
	for i := range columns {
		if !l.Has(i) {
			continue
		}
		if err := source.Bind(l.position[i], &r.cells[i]); err != nil {
			return nil, fmt.Errorf("column %q: %w", l.Title(i), err)
		}
	}
	return r, nil
}

// Next moves to the next row. When it returns false, Err tells whether the table was read to its end.
func (r *Reader) Next() bool {
	row, err := r.source.Next()
	r.row, r.fault = row, nil
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = fmt.Errorf("row %d: %w", r.row, err)
	}
	return err == nil
}

// Close releases the reader's buffers; it does not close the file.
func (r *Reader) Close() { r.source.Close() }

// Err returns what stopped Next, if not the end of the table.
func (r *Reader) Err() error { return r.err }

// Fault returns what was wrong with the first bad cell that was read from this row.
func (r *Reader) Fault() error { return r.fault }

// Row returns the row's number, as a user would look it up.
func (r *Reader) Row() int64 { return r.row }

// Unended reports whether the file ends in this row without a line end.
func (r *Reader) Unended() bool { return r.csv != nil && r.csv.unended }

// Cut reports whether the file ends in this row before the cells that every other row has.
func (r *Reader) Cut() bool { return r.csv != nil && r.csv.cut }

// Reject sets Fault for a cell whose value the caller cannot use; cause completes a sentence that
// begins with the column and the value.
func (r *Reader) Reject(column int, cause string) {
	if r.fault != nil {
		return
	}
	if name := r.Title(column); r.Empty(column) {
		r.fault = fmt.Errorf("%s is missing", name)
	} else {
		r.fault = fmt.Errorf("%s %.60q %s", name, r.Text(column), cause)
	}
}

// RequireNumber rejects a cell that is Absent.
func (r *Reader) RequireNumber(column int) {
	if r.Absent(column) {
		r.Reject(column, errNotNumber.Error())
	}
}

// Empty reports whether a cell has nothing in it, or the file lacks its column.
func (r *Reader) Empty(column int) bool { return r.cells[column].Kind == EmptyCell }

// Absent is Empty for a column of numbers, where words such as n/a and NaN also mean no value.
func (r *Reader) Absent(column int) bool {
	c := &r.cells[column]
	return c.Kind == EmptyCell || c.Kind == TextCell && meansNothing(c.Text)
}

func meansNothing(text []byte) bool {
	if len(text) > 4 || text[0] >= '0' && text[0] <= '9' {
		return false
	}
	switch strings.ToLower(string(text)) {
	case "-", "na", "n/a", "<na>", "nan", "null", "none", `\n`:
		return true
	}
	return false
}

// IsNumber reports whether a cell holds a number without a unit, in any notation and of any size.
func (r *Reader) IsNumber(column int) bool {
	c := &r.cells[column]
	if c.Kind != TextCell {
		return c.Kind != EmptyCell
	}
	if _, ok := parseUint(string(c.Text)); ok {
		return true
	}
	_, err := r.numbers.parse(r.Text(column), false)
	return err == nil
}

// Bytes returns a cell's text as it is stored, good until the next row.
func (r *Reader) Bytes(column int) []byte { return r.cells[column].Bytes() }

// Text returns a cell's text. Bytes that are not UTF-8 are kept, so ids in any code page stay apart.
func (r *Reader) Text(column int) string {
	text := string(r.Bytes(column))
	if r.csv != nil {
		return unescape(text)
	}
	return text
}

// Index returns a cell's value if Text would give it as the plain digits of a number from 0.
func (r *Reader) Index(column int) (int64, bool) {
	c := &r.cells[column]
	if c.Kind == IntCell {
		return c.Whole, c.Whole >= 0 && c.Whole < 1e18
	}
	return ParseIndex(r.Bytes(column))
}

// ParseIndex reads up to 18 digits without a leading zero.
func ParseIndex[T string | []byte](text T) (int64, bool) {
	if len(text) > 18 || len(text) > 1 && text[0] == '0' {
		return 0, false
	}
	return plainDigits(text)
}

// Int returns a whole number.
func (r *Reader) Int(column int) int64 { return r.integer(column, exactly) }

// Rounded returns the whole number nearest to a cell's.
func (r *Reader) Rounded(column int) int64 { return r.integer(column, rounded) }

// Count returns a whole number from 0 to most.
func (r *Reader) Count(column int, most int64) int64 {
	return r.within(column, r.integer(column, exactly), most)
}

// Size returns a count of bytes, which may be written with a unit.
func (r *Reader) Size(column int) units.Bytes {
	size := r.within(column, r.integer(column, withUnit), int64(units.MaxBytes))
	if r.csv != nil && size > 0 && size < 1000 {
		r.csv.checkUnsplit(r, column)
	}
	return units.Bytes(size)
}

// SizeIfValid is Size for a cell that may hold something else, which is then no fault of the row.
func (r *Reader) SizeIfValid(column int) (size units.Bytes, valid bool) {
	earlier := r.fault
	r.fault = nil
	size = r.Size(column)
	valid, r.fault = r.fault == nil, earlier
	return size, valid
}

// Uint returns an address or a handle, which may be hexadecimal.
func (r *Reader) Uint(column int) uint64 {
	if c := &r.cells[column]; c.Kind == UintCell || c.Kind == IntCell && c.Whole >= 0 {
		return uint64(c.Whole)
	}
	if r.Absent(column) {
		return 0
	}
	text := r.Bytes(column)
	if n, ok := plainDigits(text); ok {
		return uint64(n)
	}
	if r.cells[column].Kind == TextCell {
		if n, ok := parseUint(string(text)); ok {
			return n
		}
	}
	return uint64(r.Count(column, math.MaxInt64))
}

// Float returns any finite number.
func (r *Reader) Float(column int) float64 {
	c := &r.cells[column]
	if c.Kind == FloatCell && !math.IsInf(c.Float, 0) {
		return c.Float
	}
	value, err := strconv.ParseFloat(r.decimal(column), 64)
	if err != nil {
		r.Reject(column, "is too large: it overflows")
		return 0
	}
	return value
}

// Scaled returns the whole number nearest to a cell's times a factor. Unlike Float it keeps every digit.
func (r *Reader) Scaled(column int, factor int64) int64 {
	exact, _ := new(big.Rat).SetString(r.decimal(column))
	value, err := units.Number{Plain: exact.Mul(exact, big.NewRat(factor, 1)).FloatString(0)}.Whole()
	r.tell(column, "", err)
	return value
}

// decimal returns a cell's number as package strconv reads it.
func (r *Reader) decimal(column int) string {
	if r.Absent(column) {
		return "0"
	}
	plain, assumption, err := r.notation(column).decimal(strings.TrimSuffix(r.Text(column), "%"))
	if r.tell(column, assumption, err); err != nil {
		return "0"
	}
	return plain
}

// Bool returns a truth value: true, yes or 1; false, no or 0.
func (r *Reader) Bool(column int) bool {
	if c := &r.cells[column]; c.Kind == IntCell && uint64(c.Whole) <= 1 {
		return c.Whole == 1
	}
	if r.Absent(column) {
		return false
	}
	switch strings.ToLower(string(r.Bytes(column))) {
	case "true", "t", "yes", "y", "1", "1.0":
		return true
	case "false", "f", "no", "n", "0", "0.0":
	default:
		r.Reject(column, "is neither true nor false")
	}
	return false
}

func (r *Reader) within(column int, n, most int64) int64 {
	switch {
	case n < 0:
		r.Reject(column, "is negative")
	case n > most:
		r.Reject(column, fmt.Sprintf("is too large: the most is %d", most))
	default:
		return n
	}
	return 0
}

func (r *Reader) integer(column int, mode wholeMode) int64 {
	switch c := &r.cells[column]; c.Kind {
	case IntCell:
		return c.Whole
	case FloatCell:
		if c.Float == math.Trunc(c.Float) && math.Abs(c.Float) < 1<<63 {
			return int64(c.Float)
		}
	case TextCell:
		if n, ok := plainDigits(c.Text); ok {
			return n
		}
	default:
	}
	if r.Absent(column) {
		return 0
	}
	n, assumption, err := r.notation(column).whole(r.Text(column), mode)
	r.tell(column, assumption, err)
	return n
}

// tell passes on what was wrong with a cell's number, or what was assumed of it.
func (r *Reader) tell(column int, assumption string, err error) {
	if err != nil {
		r.Reject(column, err.Error())
	} else if assumption != "" {
		r.Note("In column "+r.Title(column)+", "+assumption, r.row)
	}
}

// notation returns how to read a cell's text: as the file writes numbers, or as Bytes does.
func (r *Reader) notation(column int) *numbers {
	if r.cells[column].Kind == TextCell {
		return &r.numbers
	}
	return &numbers{decimalMark: '.'}
}
