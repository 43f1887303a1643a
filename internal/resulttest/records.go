package resulttest

import (
	"fmt"
	"math"
	"reflect"

	"github.com/allocsim/allocsim/sim/result"
)

// fill gives every field a value of its own; optional ones are in turn null, zero and neither.
func fill(v reflect.Value, id string, n *int64) {
	*n++
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), id, n)
		}
		if field := v.FieldByName("RunID"); field.IsValid() {
			field.SetString(id)
		}
	case reflect.Pointer:
		turn := *n % 5
		if turn > 0 {
			v.Set(reflect.New(v.Type().Elem()))
		}
		if turn > 1 {
			fill(v.Elem(), id, n)
		}
	case reflect.Slice:
		v.Set(reflect.ValueOf([]string{"first", "<second> | µ"}[:*n%3]))
	case reflect.String:
		v.SetString(fmt.Sprint("text ", *n))
	case reflect.Bool:
		v.SetBool(*n%2 == 0)
	case reflect.Int64:
		v.SetInt(*n << 20)
	case reflect.Uint64:
		v.SetUint(math.MaxUint64 - uint64(*n))
	case reflect.Float64:
		v.SetFloat(float64(*n) / 8)
	default:
		panic("no test value for " + v.Type().String())
	}
}

func rowsOf[T any](id string, count int, n *int64) []T {
	rows := make([]T, count)
	for i := range rows {
		fill(reflect.ValueOf(&rows[i]).Elem(), id, n)
	}
	return rows
}

// Records makes records in which every column has a value of its own, for tests of storage.
// The samples of format version 1 hold Records(2, 3).
func Records(count, rows int) []result.Record {
	records := make([]result.Record, count)
	var n int64
	for i := range records {
		id := fmt.Sprint("run", i)
		records[i] = result.Record{
			Run:         rowsOf[result.Run](id, 1, &n)[0],
			Timeline:    rowsOf[result.Sample](id, rows, &n),
			Layout:      rowsOf[result.Cell](id, 4*rows, &n),
			Profiles:    rowsOf[result.Phase](id, 2, &n),
			Allocations: rowsOf[result.Allocation](id, 3, &n),
		}
	}
	return records
}
