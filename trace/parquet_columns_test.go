package trace_test

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/trace"
)

// numberRow is a row of the event table whose numbers are stored as N.
type numberRow[N any] struct {
	Op        string `parquet:"op,dict"`
	ID        *N     `parquet:"id"`
	Size      *N     `parquet:"size,dict"`
	Stream    *N     `parquet:"stream"`
	Time      *N     `parquet:"time_ns"`
	Alignment *N     `parquet:"alignment"`
	Pool      *N     `parquet:"pool"`
	Pinned    *N     `parquet:"pinned"`
	Failed    *N     `parquet:"failed"`
	Address   *N     `parquet:"address"`
}

// Whole numbers are read a column at a time, and texts a row at a time, which makes them twins.
func TestParquetOfNumbersReadsAsItsTextDoes(t *testing.T) {
	extremes := []int64{-1, 0, 1, 2, 1 << 16, 1 << 32, 1e18, 1 << 62, math.MaxInt64}
	rapid.Check(t, func(rt *rapid.T) {
		var numbers []numberRow[int64]
		ids := rapid.SampledFrom([]int64{2, 7, math.MaxInt64}).Draw(rt, "ids")
		for i := range rapid.Int64Range(1, 400).Draw(rt, "blocks") {
			numbers = append(numbers,
				numberRow[int64]{Op: "alloc", ID: new(i % ids), Size: new(i%7 + 1), Stream: new(i % 3), Time: new(10 * i), Address: new(i << 9)})
			if i > 0 {
				numbers = append(numbers, numberRow[int64]{Op: "free", ID: new((i - 1) % ids)})
			}
		}
		for range rapid.IntRange(0, 3).Draw(rt, "changes") {
			row := reflect.ValueOf(&numbers[rapid.IntRange(0, len(numbers)-1).Draw(rt, "row")]).Elem()
			if column := rapid.IntRange(0, row.NumField()-1).Draw(rt, "column"); column == 0 {
				row.Field(0).SetString(rapid.SampledFrom([]string{"alloc", "Free", "free_request", "free_complete", "sync", ""}).Draw(rt, "op"))
			} else {
				row.Field(column).Set(reflect.ValueOf(rapid.Ptr(rapid.SampledFrom(extremes), true).Draw(rt, "value")))
			}
		}
		texts := make([]numberRow[string], len(numbers))
		for i, row := range numbers {
			texts[i].Op = row.Op
			for column := 1; column < reflect.TypeOf(row).NumField(); column++ {
				if cell := reflect.ValueOf(row).Field(column); !cell.IsNil() {
					reflect.ValueOf(&texts[i]).Elem().Field(column).Set(reflect.ValueOf(new(strconv.FormatInt(cell.Elem().Int(), 10))))
				}
			}
		}
		read := func(content string) []any {
			path := fileWith(t, "t.parquet", content)
			opened, err := trace.Open(path, trace.Options{})
			if err != nil {
				return []any{strings.TrimPrefix(err.Error(), path)}
			}
			return []any{opened.Warnings, opened.Recorded, opened.Summary, spelled(rt, opened)}
		}
		layout := []parquet.WriterOption{parquet.PageBufferSize(4096), parquet.MaxRowsPerRowGroup(600)}
		if rapid.Bool().Draw(rt, "ours") {
			layout = append(layout, parquet.KeyValueMetadata("allocsim.trace.version", "1"), parquet.KeyValueMetadata("allocsim.trace.header", "{}"))
		}
		require.Equal(rt, read(parquetOf(t, texts, layout...)), read(parquetOf(t, numbers, layout...)))
	})
}
