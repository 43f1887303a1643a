package parquetfile

import (
	"math/big"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"

	"github.com/allocsim/allocsim/internal/table"
)

// values are a Parquet page's or dictionary's, whatever their stored type, as one kind of cell.
type values struct {
	kind   table.CellKind
	length int
	ints   []int64
	floats []float64
	texts  [][]byte
	// negative says that one of ints is below 0.
	negative bool
}

// set converts count stored values, and may share their memory. Data that holds fewer gives a shorter length or panics.
func (v *values) set(typ parquet.Type, data encoding.Values, count int) {
	var logical format.LogicalTypeValue
	if annotation := typ.LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	integer, _ := logical.(*format.IntType)
	unsigned := integer != nil && !integer.IsSigned
	v.kind, v.ints, v.floats, v.texts = table.IntCell, v.ints[:0], v.floats[:0], v.texts[:0]
	switch typ.Kind() {
	case parquet.Boolean:
		bits := data.Boolean()
		for i := range count {
			v.ints = append(v.ints, int64(bits[i/8]>>(i%8)&1))
		}
	case parquet.Int32:
		if unsigned {
			v.ints = widen(v.ints, data.Uint32())
		} else {
			v.ints = widen(v.ints, data.Int32())
		}
	case parquet.Int64:
		if v.ints = data.Int64(); unsigned {
			v.kind = table.UintCell
		}
	case parquet.Float:
		v.kind, v.floats = table.FloatCell, widen(v.floats, data.Float())
	case parquet.Double:
		v.kind, v.floats = table.FloatCell, append(v.floats, data.Double()...)
	case parquet.FixedLenByteArray:
		stored, size := data.FixedLenByteArray()
		v.kind, v.texts = table.TextCell, slices.AppendSeq(v.texts, slices.Chunk(stored, size))
	default:
		stored, offsets := data.ByteArray()
		v.kind = table.TextCell
		for i := 1; i < len(offsets); i++ {
			v.texts = append(v.texts, stored[offsets[i-1]:offsets[i]])
		}
	}
	v.length = len(v.ints) + len(v.floats) + len(v.texts)
	if decimal, ok := logical.(*format.DecimalType); ok {
		v.spellDecimals(int(decimal.Scale))
	}
}

// tickOf returns the nanoseconds in a unit of a column of times, and 1 for any other column.
func tickOf(file *parquet.File, field *parquet.Column) int64 {
	if field.Leaf() && field.Type().LogicalType() != nil {
		switch logical := field.Type().LogicalType().Value.(type) {
		case *format.TimestampType:
			return int64(logical.Unit.Value.Duration())
		case *format.TimeType:
			return int64(logical.Unit.Value.Duration())
		}
	}
	// Parquet has no type for a span of time, so pandas notes the unit beside plain integers.
	var pandas struct {
		Columns []struct {
			Name string `json:"field_name"`
			Type string `json:"numpy_type"`
		} `json:"columns"`
	}
	metadata, _ := file.Lookup("pandas")
	_ = json.Unmarshal([]byte(metadata), &pandas) // Most files have none.
	ticks := map[string]int64{"timedelta64[us]": 1e3, "timedelta64[ms]": 1e6, "timedelta64[s]": 1e9}
	for _, column := range pandas.Columns {
		if tick, ok := ticks[column.Type]; ok && column.Name == field.Name() {
			return tick
		}
	}
	return 1
}

func widen[To int64 | float64, From int32 | uint32 | float32](to []To, from []From) []To {
	for _, value := range from {
		to = append(to, To(value))
	}
	return to
}

// scale multiplies the whole numbers, and sets negative.
func (v *values) scale(factor int64) {
	if factor != 1 {
		for i := range v.ints {
			v.ints[i] *= factor
		}
	}
	var signs int64
	ints := v.ints
	for ; len(ints) >= 4; ints = ints[4:] {
		signs |= ints[0] | ints[1] | ints[2] | ints[3]
	}
	for _, value := range ints {
		signs |= value
	}
	v.negative = signs < 0
}

// spellDecimals turns fixed-point numbers, stored as integers or as big-endian bytes, into text.
func (v *values) spellDecimals(scale int) {
	const mostDigits = 76
	scale = min(max(scale, 0), mostDigits)
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	spell := func(unscaled *big.Int) []byte {
		text := new(big.Rat).SetFrac(unscaled, divisor).FloatString(scale)
		if scale > 0 {
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		return []byte(text)
	}
	for i, stored := range v.texts {
		unscaled := new(big.Int).SetBytes(stored)
		if len(stored) > 0 && stored[0] >= 0x80 {
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(stored))))
		}
		v.texts[i] = spell(unscaled)
	}
	for _, unscaled := range v.ints {
		v.texts = append(v.texts, spell(big.NewInt(unscaled)))
	}
	v.kind, v.length = table.TextCell, len(v.texts)
}
