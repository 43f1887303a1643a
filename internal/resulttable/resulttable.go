// Package resulttable writes and reads one Parquet table of results. It refuses a table that is
// damaged, lacks a column or has a newer format version, where the library would misread it.
package resulttable

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"
)

const (
	formatVersion = 1
	versionKey    = "allocsim.result.version"

	// A writer holds one row group in memory.
	rowsPerGroup = 1 << 18
	// The library keeps a buffer for each row of a batch, so small batches are faster.
	rowsPerBatch = 64
)

// NewWriter starts a table of the present format version.
func NewWriter[T any](w io.Writer, options ...parquet.WriterOption) *parquet.GenericWriter[T] {
	return parquet.NewGenericWriter[T](w, append([]parquet.WriterOption{
		parquet.KeyValueMetadata(versionKey, strconv.Itoa(formatVersion)),
		// The library's default names its own version, which would change the bytes between builds.
		parquet.CreatedBy("allocsim", strconv.Itoa(formatVersion), "result"),
		parquet.MaxRowsPerRowGroup(rowsPerGroup),
		parquet.WriteBufferSize(0),
	}, options...)...)
}

// contain turns a panic, which the Parquet library raises on some damaged files, into an error.
func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the file is damaged: %v", cause)
	}
}

// Open opens a table whose rows are of type T, and checks its version and its columns.
func Open[T any](r io.ReaderAt, size int64) (_ *parquet.File, err error) {
	defer contain(&err)
	if err := checkFooter(r, size); err != nil {
		return nil, err
	}
	file, err := parquet.OpenFile(r, size, parquet.SkipBloomFilters(true), parquet.SkipPageIndex(true))
	if err != nil {
		return nil, fmt.Errorf("it is damaged, or is not a Parquet file: %w", err)
	}
	if err := checkVersion(file); err != nil {
		return nil, err
	}
	return file, checkColumns(file.Schema(), parquet.SchemaOf(new(T)), addedColumns[T]())
}

// checkFooter refuses a footer longer than the file, for which the library would allocate first.
func checkFooter(r io.ReaderAt, size int64) error {
	var tail [8]byte
	if _, err := r.ReadAt(tail[:], max(size-8, 0)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if string(tail[4:]) != "PAR1" || int64(binary.LittleEndian.Uint32(tail[:])) > size {
		return errors.New("it is cut off, or is not a Parquet file")
	}
	return nil
}

func checkVersion(file *parquet.File) error {
	text, found := file.Lookup(versionKey)
	if !found {
		return fmt.Errorf("it is not an allocsim result table: its metadata has no %s", versionKey)
	}
	switch version, err := strconv.Atoi(text); {
	case err != nil || version < 1:
		return fmt.Errorf("its format version, %q, is not valid", text)
	case version > formatVersion:
		return fmt.Errorf("it has format version %d, and this allocsim reads up to version %d: use a newer allocsim",
			version, formatVersion)
	}
	return nil
}

// addedColumns names the columns that a table may lack, since older releases did not write them.
// Their fields have the tag added:"true", and read as nil or false.
func addedColumns[T any]() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if field.Tag.Get("added") != "" {
			names = append(names, field.Tag.Get("parquet"))
		}
	}
	return names
}

// checkColumns exists because the library reads a missing column as zeros, and a null as 0.
func checkColumns(have, want *parquet.Schema, added []string) error {
	for _, path := range want.Columns() {
		wanted, _ := want.Lookup(path...)
		column, found := have.Lookup(path...)
		switch {
		case !found && slices.Contains(added, path[0]):
		case !found:
			return fmt.Errorf("column %s is missing", path[0])
		case column.Node.Type().Kind() != wanted.Node.Type().Kind():
			return fmt.Errorf("column %s has type %v, not %v", path[0], column.Node.Type(), wanted.Node.Type())
		case column.MaxDefinitionLevel != wanted.MaxDefinitionLevel || column.MaxRepetitionLevel != wanted.MaxRepetitionLevel:
			return fmt.Errorf("column %s differs from the format in whether it may be null or a list", path[0])
		}
	}
	return nil
}

// span is a stretch of a table's rows.
type span struct{ first, count int64 }

// ReadAll returns every row of a table.
func ReadAll[T any](file *parquet.File) (rows []T, err error) {
	defer contain(&err)
	for _, group := range file.RowGroups() {
		if rows, err = appendSpans(rows, group, []span{{0, group.NumRows()}}); err != nil {
			return nil, err
		}
	}
	if int64(len(rows)) != file.NumRows() {
		return nil, fmt.Errorf("the file is damaged: it holds %d of its %d rows", len(rows), file.NumRows())
	}
	return rows, nil
}

// ReadRuns returns the rows of some runs. Of the others it decodes only the run_id column.
func ReadRuns[T any](file *parquet.File, wanted map[string]bool) (rows []T, err error) {
	defer contain(&err)
	column, _ := file.Schema().Lookup("run_id")
	for _, group := range file.RowGroups() {
		spans, err := findSpans(group.ColumnChunks()[column.ColumnIndex], wanted)
		if err != nil {
			return nil, fmt.Errorf("the file is damaged: %w", err)
		}
		if rows, err = appendSpans(rows, group, spans); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func findSpans(runIDs parquet.ColumnChunk, wanted map[string]bool) ([]span, error) {
	reader := parquet.NewColumnChunkValueReader(runIDs)
	defer reader.Close()
	var (
		spans  []span
		row    int64
		id     string
		keep   = wanted[id]
		values = make([]parquet.Value, 1024)
	)
	for {
		n, err := reader.ReadValues(values)
		for _, value := range values[:n] {
			if text := value.ByteArray(); string(text) != id {
				id = string(text)
				keep = wanted[id]
			}
			if last := len(spans) - 1; keep && last >= 0 && spans[last].first+spans[last].count == row {
				spans[last].count++
			} else if keep {
				spans = append(spans, span{row, 1})
			}
			row++
		}
		if errors.Is(err, io.EOF) {
			return spans, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// appendSpans grows rows as they arrive, since a damaged file may claim any number.
func appendSpans[T any](rows []T, group parquet.RowGroup, spans []span) ([]T, error) {
	if len(spans) == 0 {
		return rows, nil
	}
	reader := parquet.NewGenericRowGroupReader[T](group)
	defer reader.Close()
	for _, s := range spans {
		if s.first > 0 {
			if err := reader.SeekToRow(s.first); err != nil {
				return nil, fmt.Errorf("the file is damaged: %w", err)
			}
		}
		for left := s.count; left > 0; {
			batch := int(min(left, rowsPerBatch))
			rows = slices.Grow(rows, batch)
			n, err := reader.Read(rows[len(rows) : len(rows)+batch])
			rows, left = rows[:len(rows)+n], left-int64(n)
			if err != nil && !errors.Is(err, io.EOF) {
				return nil, fmt.Errorf("the file is damaged: %w", err)
			} else if n == 0 {
				return nil, errors.New("the file is damaged: rows are missing")
			}
		}
	}
	return rows, nil
}
