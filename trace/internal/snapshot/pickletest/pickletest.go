// Package pickletest writes pickles for tests.
package pickletest

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Dict is a Python dict with strings for keys.
type Dict = map[string]any

// List is a Python list.
type List = []any

// Tuple is a Python tuple.
type Tuple []any

type encoder struct {
	data     []byte
	protocol byte
	memo     map[string]int
	puts     int
}

// Encode pickles nil, a bool, an int, a uint64, a float64, a string, a Dict, a List or a Tuple.
// As Python does, it remembers every string and container, and refers to a string that it has seen.
func Encode(value any, protocol byte) []byte {
	e := &encoder{data: []byte{0x80, protocol}, protocol: protocol, memo: map[string]int{}}
	e.encode(value)
	return append(e.data, '.')
}

func (e *encoder) encode(value any) {
	switch v := value.(type) {
	case nil:
		e.data = append(e.data, 'N')
	case bool:
		e.data = append(e.data, map[bool]byte{true: 0x88, false: 0x89}[v])
	case int:
		e.data = binary.LittleEndian.AppendUint64(append(e.data, 0x8a, 8), uint64(v))
	case uint64:
		e.data = append(binary.LittleEndian.AppendUint64(append(e.data, 0x8a, 9), v), 0)
	case float64:
		e.data = binary.BigEndian.AppendUint64(append(e.data, 'G'), math.Float64bits(v))
	case string:
		e.text(v)
	case Dict:
		e.begin('}')
		for _, key := range slices.Sorted(maps.Keys(v)) {
			e.text(key)
			e.encode(v[key])
		}
		e.data = append(e.data, 'u')
	case List:
		e.begin(']')
		e.items(v, 'e')
	case Tuple:
		e.data = append(e.data, '(')
		e.items(v, 't')
	default:
		panic(fmt.Sprintf("pickletest: cannot encode a %T", value))
	}
}

func (e *encoder) begin(opcode byte) {
	e.data = append(e.data, opcode)
	e.put()
	e.data = append(e.data, '(')
}

func (e *encoder) items(items []any, opcode byte) {
	for _, item := range items {
		e.encode(item)
	}
	e.data = append(e.data, opcode)
}

func (e *encoder) text(text string) {
	if index, seen := e.memo[text]; seen {
		e.data = binary.LittleEndian.AppendUint32(append(e.data, 'j'), uint32(index))
		return
	}
	e.data = append(binary.LittleEndian.AppendUint32(append(e.data, 'X'), uint32(len(text))), text...)
	e.memo[text] = e.puts
	e.put()
}

func (e *encoder) put() {
	if e.protocol >= 4 {
		e.data = append(e.data, 0x94)
	} else {
		e.data = binary.LittleEndian.AppendUint32(append(e.data, 'r'), uint32(e.puts))
	}
	e.puts++
}
