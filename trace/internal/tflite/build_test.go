package tflite

import (
	"encoding/binary"
	"maps"
	"slices"
)

// fields is a table to write, by slot. A value is an int, a string, []int, fields or []fields.
type fields map[int]any

// build returns the FlatBuffer of a model.
func build(root fields) []byte {
	b := builder("\x00\x00\x00\x00TFL3")
	b.point(0, root)
	return b
}

type builder []byte

func (b *builder) word(n int) int {
	*b = binary.LittleEndian.AppendUint32(*b, uint32(n))
	return len(*b) - 4
}

// point appends a value, and stores the offset to it at a position.
func (b *builder) point(from int, value any) {
	at := len(*b)
	switch v := value.(type) {
	case string:
		b.word(len(v))
		*b = append(*b, v...)
	case []int:
		b.word(len(v))
		for _, n := range v {
			b.word(n)
		}
	case []fields:
		b.word(len(v))
		*b = append(*b, make([]byte, 4*len(v))...)
		for i, item := range v {
			b.point(at+4+4*i, item)
		}
	case fields:
		at = b.table(v)
	}
	binary.LittleEndian.PutUint32((*b)[from:], uint32(at-from))
}

// table gives every slot a word, which also reads rightly as a narrower number.
func (b *builder) table(f fields) int {
	const slots = 8
	directory := b.word(4 + 2*slots)
	for slot := range slots {
		offset := 0
		if f[slot] != nil {
			offset = 4 + 4*slot
		}
		*b = binary.LittleEndian.AppendUint16(*b, uint16(offset))
	}
	at := b.word(len(*b) - directory)
	for slot := range slots {
		n, _ := f[slot].(int)
		b.word(n)
	}
	for _, slot := range slices.Sorted(maps.Keys(f)) {
		if _, isNumber := f[slot].(int); !isNumber {
			b.point(at+4+4*slot, f[slot])
		}
	}
	return at
}
