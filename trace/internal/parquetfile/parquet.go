// Package parquetfile reads a Parquet file that any program may have written, or damaged, as a table.
package parquetfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/allocsim/allocsim/internal/table"
)

// ErrTooLarge is the cause when a Parquet file holds more than its limit allows.
var ErrTooLarge = errors.New("its data is too large")

// File is an open Parquet file.
type File struct {
	file *parquet.File
	// limit bounds the count of rows, and the bytes that the pages in use at one time decode to.
	limit int64
}

// Open reads a Parquet file's footer.
func Open(input io.ReaderAt, size, limit int64) (opened *File, err error) {
	defer catch(&err)
	var end [4]byte
	if _, err := input.ReadAt(end[:], max(size-4, 0)); err != nil || size < 12 || string(end[:]) != "PAR1" {
		return nil, fmt.Errorf("the file is cut off: it ends at byte %d without a Parquet footer", size)
	}
	file, err := parquet.OpenFile(input, size,
		parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(64<<10))
	if err != nil {
		return nil, damaged(err)
	}
	var total int64
	for _, group := range file.RowGroups() {
		if group.NumRows() < 0 || group.NumRows() > file.NumRows()-total {
			return nil, damaged(errors.New("its row groups hold more rows than the file"))
		}
		total += group.NumRows()
	}
	if total != file.NumRows() {
		return nil, damaged(errors.New("its row groups hold fewer rows than the file"))
	}
	if total > limit {
		return nil, ErrTooLarge
	}
	return &File{file: file, limit: limit}, nil
}

// Lookup returns a value of the file's metadata.
func (p *File) Lookup(key string) (string, bool) { return p.file.Lookup(key) }

// Rows returns a reader that streams the columns, a page of each at a time. Rows count from 1.
func (p *File) Rows(columns []table.Column) (reader *table.Reader, err error) {
	defer catch(&err)
	fields := p.file.Root().Columns()
	titles := make([]string, len(fields))
	for i, field := range fields {
		titles[i] = field.Name()
	}
	return table.NewReader(titles, columns, &rows{File: p})
}

// rows is a table.ColumnSource.
type rows struct {
	*File
	cursors []*cursor
	// nextGroup is the row group to begin once the rows left in this one are read.
	nextGroup int
	left, row int64
}

func (p *rows) Bind(position int, cell *table.Cell) error {
	cursor, err := newCursor(p.file, p.file.Root().Columns()[position], cell)
	p.cursors = append(p.cursors, cursor)
	return err
}

func (p *rows) Next() (int64, error) {
	p.row++
	for p.left == 0 {
		if p.nextGroup == len(p.file.RowGroups()) {
			return p.row, io.EOF
		}
		if err := p.beginGroup(); err != nil {
			return p.row, err
		}
	}
	p.left--
	for _, c := range p.cursors {
		if c.row == c.rows {
			if err := c.nextPage(); err != nil {
				return p.row, err
			}
		}
		c.advance()
	}
	return p.row, nil
}

func (p *rows) Ahead() int {
	ahead := p.left
	for _, c := range p.cursors {
		ahead = min(ahead, int64(c.rows-c.row))
	}
	return int(ahead)
}

func (p *rows) Vector(cell *table.Cell, rows int) table.Vector {
	return p.cursors[slices.IndexFunc(p.cursors, func(c *cursor) bool { return c.cell == cell })].vector(rows)
}

func (p *rows) Skip(rows int) {
	p.row, p.left = p.row+int64(rows), p.left-int64(rows)
	for _, c := range p.cursors {
		c.skip(rows)
	}
}

func (p *rows) beginGroup() (err error) {
	defer catch(&err)
	p.Close()
	group, stored := p.file.RowGroups()[p.nextGroup], &p.file.Metadata().RowGroups[p.nextGroup]
	p.nextGroup++
	if p.left = group.NumRows(); p.left == 0 {
		return nil
	}
	budget := p.limit
	for _, c := range p.cursors {
		chunk := &stored.Columns[c.leaf.Index()].MetaData
		if !c.list && chunk.NumValues != p.left {
			return damaged(fmt.Errorf("column %q has %d values for %d rows", c.name, chunk.NumValues, p.left))
		}
		need, err := p.largestPage(chunk)
		if err != nil {
			return damaged(fmt.Errorf("column %q: %w", c.name, err))
		}
		if budget -= need; budget < 0 {
			return ErrTooLarge
		}
		c.pages = group.ColumnChunks()[c.leaf.Index()].Pages()
	}
	return nil
}

// largestPage estimates from their headers the memory that a column's largest page takes to
// decode. The library allocates whatever a header claims, so the claims are checked first.
func (p *rows) largestPage(chunk *format.ColumnMetaData) (int64, error) {
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		start = chunk.DictionaryPageOffset
	}
	if start < 0 || chunk.TotalCompressedSize < 0 || chunk.TotalCompressedSize > p.file.Size()-start {
		return 0, errors.New("it lies outside the file")
	}
	var largest, values int64
	buffered := bufio.NewReaderSize(nil, 512)
	for at, end := start, start+chunk.TotalCompressedSize; at < end && values < chunk.NumValues; {
		section := io.NewSectionReader(p.file, at, end-at)
		buffered.Reset(section)
		var page format.PageHeader
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(buffered)).Decode(&page); err != nil {
			return 0, fmt.Errorf("the page at byte %d: %w", at, err)
		}
		read, _ := section.Seek(0, io.SeekCurrent)
		next := at + read - int64(buffered.Buffered()) + int64(page.CompressedPageSize)
		count := int64(max(page.DataPageHeader.V.NumValues, page.DataPageHeaderV2.V.NumValues))
		if values += count; next <= at || next > end || values > chunk.NumValues {
			return 0, fmt.Errorf("the page at byte %d is larger than its column", at)
		}
		const bytesPerValue = 16
		count = max(count, int64(page.DictionaryPageHeader.V.NumValues))
		largest, at = max(largest, 2*int64(page.UncompressedPageSize)+bytesPerValue*count), next
	}
	return largest, nil
}

func (p *rows) Close() {
	for _, c := range p.cursors {
		c.close()
	}
}

// damaged does not wrap its cause, lest an io.EOF inside the file pass for the end of the table.
func damaged(cause error) error {
	return errors.New("the Parquet data is damaged: " + cause.Error())
}

// catch turns the Parquet library's panics at corrupt data into errors.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(fmt.Errorf("%v", cause))
	}
}
