package tables

import (
	"fmt"
	"io"
	"reflect"
	"strconv"

	json "github.com/go-json-experiment/json/v1"
	"github.com/parquet-go/parquet-go"

	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
)

// rowGroupLength bounds the writer's memory, which holds a row group until it is complete.
const rowGroupLength = 256 * input.BatchLength

// parquetSchema lays out the columns in order. Times and ids change little from row to row, and
// most other columns repeat a few values.
func parquetSchema(columns []int) *parquet.Schema {
	fields := make([]reflect.StructField, len(columns))
	for i, column := range columns {
		typ, options := reflect.TypeFor[int64](), "optional,dict"
		switch column {
		case colOp:
			typ, options = reflect.TypeFor[string](), "dict"
		case colID, colTime:
			options = "optional,delta"
		case colStream, colAddress:
			typ = reflect.TypeFor[uint64]()
		case colPinned, colFailed:
			typ, options = reflect.TypeFor[bool](), "optional"
		case colName, colKind, colPlace, colBuffers:
			typ = reflect.TypeFor[string]()
		case colOccupancy:
			typ = reflect.TypeFor[float64]()
		}
		tag := fmt.Sprintf(`parquet:"%s,%s"`, eventColumns[column].Name, options)
		fields[i] = reflect.StructField{Name: "Column" + strconv.Itoa(i), Type: typ, Tag: reflect.StructTag(tag)}
	}
	return parquet.NewSchema("events", parquet.SchemaOf(reflect.New(reflect.StructOf(fields)).Interface()))
}

// parquetWriter writes by column, which lets the file leave out the columns that a trace does not use.
type parquetWriter struct {
	file    *parquet.GenericWriter[any]
	columns []int
	values  [][]parquet.Value
	ops     [opLivePending + 1]parquet.Value
	rows    int64
}

// WriteParquet writes the whole trace, with its header in the file's metadata.
func WriteParquet(t *model.Trace, w io.Writer) error {
	version := 1
	used, err := usedColumns(t, func(row *outRow) columnSet {
		if row.Op == model.Configure || row.Op == model.Hole {
			version = 2
		}
		return row.filled()
	})
	if err != nil {
		return err
	}
	// A reader of version 1 would pass over these, and give other results without a word.
	if used.has(colPlace) || used.has(colWeights) || t.Predicted {
		version = 2
	}
	// The starting blocks are rows, so that a copy made by another program still has them.
	header := t.Header
	header.Start.Blocks = nil
	stored, err := json.Marshal(header)
	if err != nil {
		return err
	}
	out := &parquetWriter{columns: used.list()}
	out.values = make([][]parquet.Value, len(out.columns))
	for op, name := range rowOpNames {
		out.ops[op] = parquet.ByteArrayValue([]byte(name))
	}
	out.file = parquet.NewGenericWriter[any](w, parquetSchema(out.columns), parquet.Compression(&parquet.Zstd),
		parquet.KeyValueMetadata(parquetVersionKey, strconv.Itoa(version)),
		parquet.KeyValueMetadata(parquetHeaderKey, string(stored)))
	if err := eachRow(t, out.add); err != nil {
		return err
	}
	if err := out.flush(); err != nil {
		return err
	}
	return out.file.Close()
}

func (w *parquetWriter) add(row *outRow) error {
	filled := row.filled()
	for i, column := range w.columns {
		switch {
		case column == colOp:
			w.values[i] = append(w.values[i], w.ops[row.Op])
		case filled.has(column):
			w.values[i] = append(w.values[i], row.value(column))
		default:
			w.values[i] = append(w.values[i], parquet.Value{})
		}
	}
	if w.rows++; w.rows%input.BatchLength != 0 {
		return nil
	}
	if err := w.flush(); err != nil || w.rows%rowGroupLength != 0 {
		return err
	}
	return w.file.Flush()
}

func (row *outRow) value(column int) parquet.Value {
	switch column {
	case colPinned, colFailed:
		return parquet.BooleanValue(true)
	case colName:
		return parquet.ByteArrayValue([]byte(row.name))
	case colPlace:
		return parquet.ByteArrayValue([]byte(placeNames[row.Place]))
	case colKind:
		return parquet.ByteArrayValue([]byte(kindNames[row.work.Kind]))
	case colOccupancy:
		return parquet.DoubleValue(row.work.Occupancy)
	case colBuffers:
		var list []byte
		for _, slot := range row.work.Buffers {
			list = strconv.AppendInt(append(list, ' '), int64(slot), 10)
		}
		return parquet.ByteArrayValue(list[1:])
	default:
		return parquet.Int64Value(row.number(column))
	}
}

func (w *parquetWriter) flush() error {
	for i, column := range w.file.ColumnWriters() {
		// A pass of its own is faster than setting the level as each value is made.
		for at := range w.values[i] {
			if value := &w.values[i][at]; !value.IsNull() && w.columns[i] != colOp {
				*value = value.Level(0, 1, i)
			}
		}
		if _, err := column.WriteRowValues(w.values[i]); err != nil {
			return err
		}
		w.values[i] = w.values[i][:0]
	}
	return nil
}
