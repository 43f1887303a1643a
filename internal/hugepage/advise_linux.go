package hugepage

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// advise asks for huge pages behind the whole ones that memory covers. A refusal costs only speed.
func advise(memory []byte) {
	memory = memory[-uintptr(unsafe.Pointer(&memory[0]))%size:]
	memory = memory[:len(memory)/size*size]
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(memory, unix.MADV_COLLAPSE)
}
