package parquetfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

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
	// at has for each row of the page the index of its value, or -1 for a null.
	at                []int32
	plain, dictionary values
	dictionaryOf      parquet.Dictionary
	row, rows         int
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
	at := c.at[c.row]
	if c.row++; at < 0 {
		c.cell.Kind = table.EmptyCell
		return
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
	count, levels := c.rows, c.page.DefinitionLevels()
	if c.defined > 0 {
		if len(levels) != c.rows {
			return errors.New("a page does not say which values are null")
		}
		count = bytes.Count(levels, []byte{c.defined})
	}
	c.number(levels, count)
	// A page of nulls may have no type to decode by.
	if count > 0 {
		if err := c.decodeValues(count); err != nil {
			return err
		}
	}
	if c.list {
		return c.joinLists()
	}
	return nil
}

// number sets at as if the page stored its count values in order, without a dictionary.
func (c *cursor) number(levels []byte, count int) {
	at := slices.Grow(c.at[:0], c.rows)[:c.rows]
	if c.at = at; count == c.rows {
		for row := range at {
			at[row] = int32(row)
		}
		return
	}
	next, defined := int32(0), c.defined
	for row, level := range levels {
		null := -int32(level^defined) >> 31 // all ones or all zeros, since nulls fall at random and a branch would be slow
		at[row] = next | null
		next += 1 + null
	}
}

func (c *cursor) decodeValues(count int) error {
	data, stored := c.page.Data(), 0
	if dictionary := c.page.Dictionary(); dictionary != nil {
		if dictionary != c.dictionaryOf {
			c.dictionaryOf = dictionary
			c.dictionary.set(c.leaf.Type(), dictionary.Page().Data(), dictionary.Len())
			c.dictionary.scale(c.tick)
		}
		indexes := data.Int32()
		c.values, stored = &c.dictionary, len(indexes)
		length := uint(c.dictionary.length)
		if slices.ContainsFunc(indexes[:min(count, stored)], func(index int32) bool { return uint(index) >= length }) {
			return errors.New("a page refers past its dictionary")
		}
		if stored >= count {
			lookUp(c.at, indexes)
		}
	} else {
		c.plain.set(c.leaf.Type(), data, count)
		c.plain.scale(c.tick)
		c.values, stored = &c.plain, c.plain.length
	}
	if stored < count {
		return errors.New("a page lacks some of its values")
	}
	return nil
}

// lookUp replaces each position that is not null by the dictionary index that is stored there.
func lookUp(positions, indexes []int32) {
	for row, at := range positions {
		null := at >> 31
		positions[row] = indexes[at&^null] | null
	}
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
	c.number(nil, c.rows)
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
