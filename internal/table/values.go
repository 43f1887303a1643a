package table

import (
	"math/big"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"
)

// values are a Parquet page's or dictionary's, whatever their stored type, as one kind of cell.
type values struct {
	kind   cellKind
	length int
	ints   []int64
	floats []float64
	texts  [][]byte
}

// set converts count stored values. Data that holds fewer gives a shorter length or panics.
func (v *values) set(typ parquet.Type, data encoding.Values, count int) {
	var logical format.LogicalTypeValue
	if annotation := typ.LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	integer, _ := logical.(*format.IntType)
	unsigned := integer != nil && !integer.IsSigned
	v.kind, v.ints, v.floats, v.texts = intCell, v.ints[:0], v.floats[:0], v.texts[:0]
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
		if v.ints = append(v.ints, data.Int64()...); unsigned {
			v.kind = uintCell
		}
	case parquet.Float:
		v.kind, v.floats = floatCell, widen(v.floats, data.Float())
	case parquet.Double:
		v.kind, v.floats = floatCell, append(v.floats, data.Double()...)
	case parquet.FixedLenByteArray:
		stored, size := data.FixedLenByteArray()
		v.kind, v.texts = textCell, slices.AppendSeq(v.texts, slices.Chunk(stored, size))
	default:
		stored, offsets := data.ByteArray()
		v.kind = textCell
		for i := 1; i < len(offsets); i++ {
			v.texts = append(v.texts, stored[offsets[i-1]:offsets[i]])
		}
	}
	v.length = len(v.ints) + len(v.floats) + len(v.texts)
	switch logical := logical.(type) {
	case *format.DecimalType:
		v.spellDecimals(int(logical.Scale))
	case *format.TimestampType:
		v.scale(int64(logical.Unit.Value.Duration()))
	case *format.TimeType:
		v.scale(int64(logical.Unit.Value.Duration()))
	}
}

func widen[To int64 | float64, From int32 | uint32 | float32](to []To, from []From) []To {
	for _, value := range from {
		to = append(to, To(value))
	}
	return to
}

// scale turns timestamps into nanoseconds.
func (v *values) scale(factor int64) {
	for i := range v.ints {
		v.ints[i] *= factor
	}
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
	v.kind, v.length = textCell, len(v.texts)
}
