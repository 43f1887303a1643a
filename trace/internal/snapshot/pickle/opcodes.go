package pickle

import (
	"bytes"
	"fmt"
)

// The opcodes of plain data, under the names that Python's pickletools gives them.
const (
	opMark            = '('
	opEmptyTuple      = ')'
	opStop            = '.'
	opBinBytes        = 'B'
	opShortBinBytes   = 'C'
	opBinFloat        = 'G'
	opBinInt          = 'J'
	opBinInt1         = 'K'
	opBinInt2         = 'M'
	opNone            = 'N'
	opBinString       = 'T'
	opShortBinString  = 'U'
	opBinUnicode      = 'X'
	opEmptyList       = ']'
	opAppend          = 'a'
	opAppends         = 'e'
	opBinGet          = 'h'
	opLongBinGet      = 'j'
	opBinPut          = 'q'
	opLongBinPut      = 'r'
	opSetItem         = 's'
	opTuple           = 't'
	opSetItems        = 'u'
	opEmptyDict       = '}'
	opProto           = 0x80
	opTuple1          = 0x85
	opTuple2          = 0x86
	opTuple3          = 0x87
	opNewTrue         = 0x88
	opNewFalse        = 0x89
	opLong1           = 0x8a
	opLong4           = 0x8b
	opShortBinUnicode = 0x8c
	opBinUnicode8     = 0x8d
	opBinBytes8       = 0x8e
	opEmptySet        = 0x8f
	opAddItems        = 0x90
	opFrozenSet       = 0x91
	opMemoize         = 0x94
	opFrame           = 0x95
	opByteArray8      = 0x96

	opGlobal      = 'c'
	opStackGlobal = 0x93
)

// codeOpcodes make Python import or call something.
var codeOpcodes = map[byte]string{
	opGlobal: "GLOBAL", opStackGlobal: "STACK_GLOBAL", 'R': "REDUCE", 'b': "BUILD", 'i': "INST", 'o': "OBJ",
	0x81: "NEWOBJ", 0x92: "NEWOBJ_EX", 0x82: "EXT1", 0x83: "EXT2", 0x84: "EXT4", 'P': "PERSID", 'Q': "BINPERSID",
}

// otherOpcodes belong to protocols 0 and 1, to data that contains itself, or to data kept outside the file.
var otherOpcodes = map[byte]string{
	'0': "POP", '1': "POP_MARK", '2': "DUP", 'F': "FLOAT", 'I': "INT", 'L': "LONG", 'S': "STRING", 'V': "UNICODE",
	'd': "DICT", 'l': "LIST", 'g': "GET", 'p': "PUT", 0x97: "NEXT_BUFFER", 0x98: "READONLY_BUFFER",
}

// refuse explains an opcode that the decoder does not run.
func (d *decoder) refuse(op byte) error {
	if name, ok := codeOpcodes[op]; ok {
		return fmt.Errorf("opcode %s names a class or calls code%s; only plain data is read, and nothing was run", name, d.named(op))
	}
	if name, ok := otherOpcodes[op]; ok {
		return fmt.Errorf("opcode %s is not part of plain data in protocols 2 to 5", name)
	}
	return fmt.Errorf("%#02x is not a pickle opcode: the file is damaged", op)
}

// named returns the class or function that an opcode names, for a message.
func (d *decoder) named(op byte) string {
	var module, name string
	if top := len(d.stack); op == opStackGlobal && top >= 2 {
		module, name = d.Text(d.stack[top-2]), d.Text(d.stack[top-1])
	} else if lines := bytes.SplitN(d.in.peek(200), []byte("\n"), 3); op == opGlobal && len(lines) == 3 {
		module, name = string(lines[0]), string(lines[1])
	}
	if name == "" {
		return ""
	}
	return fmt.Sprintf(" (%.200q)", module+"."+name)
}
