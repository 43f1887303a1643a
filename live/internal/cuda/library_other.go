//go:build !cgo || !linux

package cuda

import (
	"errors"
	"unsafe"
)

func openLibrary(string) (func(string) uintptr, error) {
	return nil, errors.New("this build cannot open it; build on Linux, with a C compiler and CGO_ENABLED=1")
}

func invoke(*function, uintptr, []uintptr) code { panic("no driver is loaded") }

func goString(unsafe.Pointer) string { return "" }
