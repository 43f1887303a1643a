//go:build cgo && linux

package pytorch

/*
#cgo LDFLAGS: -ldl
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// answer has an error, which the caller frees, or else the address.
typedef struct {
	uintptr_t address;
	char *error;
	bool out_of_memory;
} answer;

// frees are blocks that PyTorch has freed and the policy has not yet been told of.
enum { most_frees = 64 };
typedef struct {
	int count, devices[most_frees];
	uintptr_t addresses[most_frees];
} frees;
*/
import "C"

import (
	"errors"

	"github.com/go-json-experiment/json"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/units"
)

// The functions here are called by hooks.c alone, which frees the text that they return.

var theProcess process

func message(err error) *C.char {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, hw.ErrOutOfMemory):
		return C.CString(err.Error()) // programs look for the words that it begins with
	}
	return C.CString("allocsim: " + err.Error())
}

//export allocsimInstall
func allocsimInstall(spec, limit *C.char) *C.char {
	return message(theProcess.install(C.GoString(spec), C.GoString(limit)))
}

//export allocsimAllocate
func allocsimAllocate(waiting *C.frees, size C.size_t, device C.int, stream C.uintptr_t) C.answer {
	allocsimFree(waiting)
	address, err := theProcess.allocate(int(device), units.Bytes(min(size, C.size_t(units.MaxBytes))), cuda.Stream(stream))
	return C.answer{address: C.uintptr_t(address), error: message(err), out_of_memory: C.bool(errors.Is(err, hw.ErrOutOfMemory))}
}

//export allocsimFree
func allocsimFree(waiting *C.frees) {
	for i := range waiting.count {
		theProcess.with(int(waiting.devices[i]), func(a *allocator) { a.free(units.Address(waiting.addresses[i])) })
	}
	waiting.count = 0
}

//export allocsimRecordStream
func allocsimRecordStream(address, stream C.uintptr_t) {
	theProcess.each(func(a *allocator) { a.recordStream(units.Address(address), cuda.Stream(stream)) })
}

//export allocsimEmptyCache
func allocsimEmptyCache() *C.char {
	var err error
	theProcess.each(func(a *allocator) { err = errors.Join(err, a.emptyCache()) })
	return message(err)
}

//export allocsimSetFraction
func allocsimSetFraction(fraction C.double, device C.int) *C.char {
	return message(theProcess.setFraction(int(device), float64(fraction)))
}

//export allocsimRefusePool
func allocsimRefusePool() *C.char { return message(errCapture) }

//export allocsimStats
func allocsimStats(device C.int) *C.char {
	var s stats
	theProcess.with(int(device), func(a *allocator) { s = a.stats() })
	text, _ := json.Marshal(s) // it has only numbers
	return C.CString(string(text))
}

//export allocsimResetPeaks
func allocsimResetPeaks(device C.int) { theProcess.with(int(device), (*allocator).resetPeaks) }
