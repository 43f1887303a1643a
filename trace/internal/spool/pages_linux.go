package spool

import "syscall"

// preferHugePages spares most of the page faults that filling fresh memory takes, which in a virtual
// machine cost as much as packing does.
func preferHugePages(memory []byte) {
	_ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE) // It is only advice.
}
