package parquetfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	json "github.com/go-json-experiment/json/v1"
	"github.com/parquet-go/parquet-go"

	"github.com/allocsim/allocsim/internal/table"
)

// cursor walks one Parquet column, and keeps its cell filled with the current row's value.
type cursor struct {
	name string
	leaf *parquet.Column
	cell *table.Cell
	// list says that each row is a list, which reads as a JSON array of texts.
	list bool
	// defined is the definition level of a value that is not null.
	defined byte
	// tick is the nanoseconds in a unit of a column of times, and 1 for any other column.
	tick int64

	pages parquet.Pages
	page  parquet.Page
	// values are the page's or its dictionary's. Nulls are not among them.
	values *values
	// indexes has the place in the dictionary of each value, or is nil if the page has none.
	indexes []int32
	// present has 1 for each row with a value and 0 for each null, or is nil if there are no nulls.
	present           []byte
	plain, dictionary values
	dictionaryOf      parquet.Dictionary
	// The next of the page's rows is row, and the next of its count values is next.
	row, rows, next, count int
}

func newCursor(file *parquet.File, field *parquet.Column, cell *table.Cell) (*cursor, error) {
	leaf := field
	for len(leaf.Columns()) == 1 {
		leaf = leaf.Columns()[0]
	}
	if !leaf.Leaf() || leaf.MaxRepetitionLevel() > 1 || leaf != field && leaf.MaxRepetitionLevel() == 0 {
		return nil, errors.New("it holds nested values, not numbers or text")
	}
	if leaf.Type().Kind() == parquet.Int96 {
		return nil, errors.New("it holds 96-bit timestamps: store whole numbers")
	}
	return &cursor{
		name: field.Name(), leaf: leaf, cell: cell, tick: tickOf(file, field),
		list: leaf.MaxRepetitionLevel() == 1, defined: byte(leaf.MaxDefinitionLevel()),
	}, nil
}

// advance moves to the page's next row. nextPage has checked every index that it uses.
func (c *cursor) advance() {
	if c.row++; c.present != nil && c.present[c.row-1] == 0 {
		c.cell.Kind = table.EmptyCell
		return
	}
	at := c.next
	if c.next++; c.indexes != nil {
		at = int(c.indexes[at])
	}
	switch v, cell := c.values, c.cell; v.kind {
	case table.IntCell:
		cell.Kind, cell.Whole = table.IntCell, v.ints[at]
	case table.UintCell:
		if cell.Kind, cell.Whole = table.IntCell, v.ints[at]; cell.Whole < 0 {
			cell.Kind = table.UintCell
		}
	case table.FloatCell:
		if cell.Kind, cell.Float = table.FloatCell, v.floats[at]; math.IsNaN(cell.Float) {
			cell.Kind = table.EmptyCell
		}
	default:
		if cell.Kind, cell.Text = table.TextCell, v.texts[at]; len(cell.Text) == 0 {
			cell.Kind = table.EmptyCell
		}
	}
}

// valuesAhead counts the values in the next rows.
func (c *cursor) valuesAhead(rows int) int {
	switch {
	case c.present == nil:
		return rows
	case c.next == c.count:
		return 0
	}
	return bytes.Count(c.present[c.row:c.row+rows], []byte{1})
}

func (c *cursor) vector(rows int) table.Vector {
	v := table.Vector{Kind: c.values.kind, Rows: rows, Count: c.valuesAhead(rows)}
	v.Wholes, v.Texts, v.Negative = c.values.ints, c.values.texts, c.values.negative
	if c.present != nil {
		v.Present = c.present[c.row : c.row+rows]
	}
	switch end := c.next + v.Count; {
	case c.indexes != nil:
		v.Indexes = c.indexes[c.next:end]
	case v.Kind == table.TextCell:
		v.Texts = v.Texts[c.next:end]
	case v.Kind == table.IntCell || v.Kind == table.UintCell:
		v.Wholes = v.Wholes[c.next:end]
	}
	return v
}

func (c *cursor) skip(rows int) { c.row, c.next = c.row+rows, c.next+c.valuesAhead(rows) }

func (c *cursor) nextPage() (err error) {
	defer catch(&err)
	for c.row, c.rows = 0, 0; c.rows == 0; {
		c.release()
		if c.page, err = c.pages.ReadPage(); errors.Is(err, io.EOF) {
			err = errors.New("it has fewer values than the file has rows")
		}
		if err == nil {
			err = c.decodePage()
		}
		if err != nil {
			return damaged(fmt.Errorf("column %q: %w", c.name, err))
		}
	}
	return nil
}

func (c *cursor) decodePage() error {
	c.rows, c.values = int(c.page.NumValues()), &values{}
	c.indexes, c.present, c.next, c.count = nil, nil, 0, c.rows
	if levels := c.page.DefinitionLevels(); c.defined > 0 {
		if len(levels) != c.rows {
			return errors.New("a page does not say which values are null")
		}
		c.findNulls(levels)
	}
	// A page of nulls may have no type to decode by.
	if c.count > 0 {
		if err := c.decodeValues(); err != nil {
			return err
		}
	}
	if c.list {
		return c.joinLists()
	}
	return nil
}

// findNulls sets count and present.
func (c *cursor) findNulls(levels []byte) {
	if c.count = bytes.Count(levels, []byte{c.defined}); c.count == c.rows {
		return
	}
	if c.present = levels; c.defined == 1 && c.count+bytes.Count(levels, []byte{0}) == c.rows {
		return
	}
	c.present = make([]byte, c.rows)
	for row, level := range levels {
		if level == c.defined {
			c.present[row] = 1
		}
	}
}

func (c *cursor) decodeValues() error {
	data, stored := c.page.Data(), 0
	if dictionary := c.page.Dictionary(); dictionary != nil {
		if dictionary != c.dictionaryOf {
			c.dictionaryOf = dictionary
			c.dictionary.set(c.leaf.Type(), dictionary.Page().Data(), dictionary.Len())
			c.dictionary.scale(c.tick)
		}
		c.values, c.indexes = &c.dictionary, data.Int32()
		if stored = len(c.indexes); !allBelow(c.indexes[:min(c.count, stored)], c.dictionary.length) {
			return errors.New("a page refers past its dictionary")
		}
	} else {
		c.plain.set(c.leaf.Type(), data, c.count)
		c.plain.scale(c.tick)
		c.values, stored = &c.plain, c.plain.length
	}
	if stored < c.count {
		return errors.New("a page lacks some of its values")
	}
	return nil
}

func allBelow(indexes []int32, length int) bool {
	for _, index := range indexes {
		if uint(index) >= uint(length) {
			return false
		}
	}
	return true
}

// joinLists replaces a page of list elements by one of texts, a row each.
func (c *cursor) joinLists() error {
	var lists [][]string
	target := c.cell
	c.cell = &table.Cell{}
	defer func() { c.cell = target }()
	for _, repetition := range c.page.RepetitionLevels() {
		if repetition == 0 {
			lists = append(lists, nil)
		} else if lists == nil {
			return errors.New("a list runs from one page into the next")
		}
		if c.advance(); c.cell.Kind != table.EmptyCell {
			lists[len(lists)-1] = append(lists[len(lists)-1], string(c.cell.Bytes()))
		}
	}
	joined := &values{kind: table.TextCell, texts: make([][]byte, len(lists))}
	for i, list := range lists {
		if list != nil {
			joined.texts[i], _ = json.Marshal(list) // Strings always marshal.
		}
	}
	c.values, c.row, c.rows = joined, 0, len(lists)
	c.indexes, c.present, c.next, c.count = nil, nil, 0, len(lists)
	return nil
}

func (c *cursor) release() {
	if c.page != nil {
		parquet.Release(c.page)
		c.page = nil
	}
}

func (c *cursor) close() {
	c.release()
	if c.pages != nil {
		_ = c.pages.Close() // It only returns buffers to their pool.
		c.pages = nil
	}
	c.row, c.rows, c.dictionaryOf = 0, 0, nil
}
