package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
)

// The header is looked for this far into a file, since a title or an export's details may precede it.
const (
	headerSearchBytes = 64 << 10
	headerSearchRows  = 100
)

// header is the row that names a file's columns.
type header struct {
	Fit
	delimiter byte
	line      int64
	titles    []string
}

// Sniff returns how well the likeliest header among a file's first bytes suits the columns.
func Sniff(head []byte, columns []Column) Fit {
	text, _ := io.ReadAll(plaintext.Decode(bytes.NewReader(head))) // Decoding replaces what it cannot read.
	return findHeader(text, columns).Fit
}

func findHeader(text []byte, columns []Column) header {
	best := header{Fit: fitOf(nil, columns)}
	for _, delimiter := range []byte(",;\t|") {
		rows := &scanner{unread: text, atEnd: true, delimiter: delimiter, nextLine: 1}
		for n := 0; n < headerSearchRows && best.Missing > 0 && rows.scan() == nil; n++ {
			titles := make([]string, len(rows.cells))
			for i, cell := range rows.cells {
				titles[i] = string(cell)
			}
			if fit := fitOf(titles, columns); fit.Better(best.Fit) {
				best = header{Fit: fit, delimiter: delimiter, line: rows.line, titles: titles}
			}
		}
	}
	return best
}

// NewCSV reads delimited text. It finds the delimiter and the header by itself.
// Rows are numbered as the lines of the file.
func NewCSV(input io.Reader, columns []Column) (*Reader, error) {
	rows := newScanner(plaintext.Decode(input), 0)
	if err := rows.fill(); err != nil {
		return nil, err
	}
	found := findHeader(rows.unread[:min(len(rows.unread), headerSearchBytes)], columns)
	if found.Found == 0 {
		return nil, errors.New("no row names the columns")
	}
	source := &csvRows{scanner: rows, width: len(found.titles)}
	reader, err := NewReader(found.titles, columns, source)
	if err != nil {
		return nil, fmt.Errorf("row %d: %w", found.line, err)
	}
	for rows.delimiter = found.delimiter; rows.line < found.line; {
		if err := rows.scan(); err != nil {
			return nil, err
		}
	}
	// Where commas do not separate the cells, the decimal mark may be one.
	if reader.csv = source; found.delimiter != ',' {
		reader.numbers.decimalMark = 0
	}
	return reader, nil
}

type csvRows struct {
	*scanner
	// width is the header's count of cells, and firstWidth the first row's.
	width, firstWidth int
	// ragged says that some row has left out its last cells, and cut is Reader.Cut.
	ragged, cut bool
	bound       []boundCell
}

type boundCell struct {
	*Cell
	position int
}

func (c *csvRows) Bind(position int, cell *Cell) error {
	c.bound = append(c.bound, boundCell{cell, position})
	return nil
}

func (c *csvRows) Next() (int64, error) {
	err := c.scan()
	for err == nil && c.skippable() {
		err = c.scan()
	}
	if err != nil {
		return c.line, err
	}
	return c.line, c.fillCells()
}

func (c *csvRows) fillCells() error {
	if c.openQuote && c.nextLine > c.line+1 {
		return errOpenQuote
	}
	if len(c.cells) > c.width && c.overflows() {
		return fmt.Errorf("it has %d cells, and the header has %d: put quotes around a number or a text that contains %q",
			len(c.cells), c.width, c.delimiter)
	}
	if c.firstWidth == 0 {
		c.firstWidth = len(c.cells)
	}
	short := len(c.cells) < c.width
	c.cut = c.openQuote || c.unended && short && !c.ragged
	c.ragged = c.ragged || short
	for _, cell := range c.bound {
		if at := cell.position; at < len(c.cells) && len(c.cells[at]) > 0 {
			cell.Kind, cell.Text = TextCell, c.cells[at]
		} else {
			cell.Kind = EmptyCell
		}
	}
	return nil
}

func (c *csvRows) Close() {}

// skippable reports whether the row is blank, a comment or a Markdown fence.
func (c *csvRows) skippable() bool {
	first := c.cells[0]
	switch {
	case len(first) == 0:
		return !slices.ContainsFunc(c.cells, filled)
	case first[0] == '#':
		return len(c.cells) == 1 || len(c.cells) != c.width && bytes.HasPrefix(first, []byte("# "))
	}
	return len(c.cells) == 1 && string(first) == "```"
}

// overflows reports whether a row with more cells than the header is at fault. Empty cells at its
// end are harmless, unless they are there because an unquoted 1,024 has become two cells.
func (c *csvRows) overflows() bool {
	if slices.ContainsFunc(c.cells[c.width:], filled) {
		return true
	}
	for i := 1; i < len(c.cells) && c.delimiter == ','; i++ {
		before, group := c.cells[i-1], c.cells[i]
		split := len(before) <= 3 && allDigits(string(before)) && len(group) == 3 && allDigits(string(group))
		if split && (group[0] == '0' || c.firstWidth > 0 && len(c.cells) > c.firstWidth) {
			return true
		}
	}
	return false
}

// checkUnsplit looks at a small size for the start of an unquoted 1,024, whose other groups have
// fallen into the next columns. A row may leave out its last cells, so its width does not show that.
func (c *csvRows) checkUnsplit(r *Reader, column int) {
	at := r.position[column]
	if c.delimiter != ',' || at+1 >= len(c.cells) || !allDigits(string(c.cells[at])) {
		return
	}
	switch group := c.cells[at+1]; {
	case len(group) != 3 || !allDigits(string(group)):
	case group[0] == '0':
		r.Reject(column, fmt.Sprintf("is followed by %q, as if a number were split at its commas: put quotes around it", group))
	case len(c.cells) != c.firstWidth || len(c.cells) < c.width:
		r.Note("In column "+r.Title(column)+", a number may have been split at its commas, as in 1,234, "+
			"and only its first part was read; if so, put quotes around it", r.row)
	}
}

func filled(cell []byte) bool { return len(cell) > 0 }

// Escape keeps a spreadsheet from running a CSV cell as a formula, by putting an apostrophe before
// it. Reader.Text takes it off again.
func Escape(text string) string {
	if startsFormula(text) {
		return "'" + text
	}
	return text
}

func unescape(text string) string {
	if strings.HasPrefix(text, "'") && startsFormula(text) {
		return text[1:]
	}
	return text
}

// startsFormula looks past apostrophes, so that text which already has some survives a round trip.
func startsFormula(text string) bool {
	text = strings.TrimLeft(text, "' ")
	return text != "" && strings.IndexByte("=+-@\t\r", text[0]) >= 0
}
