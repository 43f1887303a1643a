// Package cuda calls NVIDIA's driver API. It opens the driver's library at run time, so building it
// needs a C compiler and no CUDA toolkit.
package cuda

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/allocsim/allocsim/hw"
)

// LibraryVariable is the environment variable that names another library than the system's driver.
const LibraryVariable = "ALLOCSIM_CUDA_DRIVER"

// function is an entry point of the driver. Its name is the symbol without its version.
type function struct {
	symbol, name string
	address      uintptr
}

var functions []*function

func declare(symbol string) *function {
	f := &function{symbol: symbol, name: strings.TrimSuffix(symbol, "_v2")}
	functions = append(functions, f)
	return f
}

var (
	initialize, errorString = declare("cuInit"), declare("cuGetErrorString")
	deviceCount, deviceGet  = declare("cuDeviceGetCount"), declare("cuDeviceGet")
	deviceName, attribute   = declare("cuDeviceGetName"), declare("cuDeviceGetAttribute")
	ctxRetain, ctxRelease   = declare("cuDevicePrimaryCtxRetain"), declare("cuDevicePrimaryCtxRelease_v2")
	ctxPush, ctxPop         = declare("cuCtxPushCurrent_v2"), declare("cuCtxPopCurrent_v2")
	ctxSynchronize          = declare("cuCtxSynchronize")

	memInfo, memGranularity = declare("cuMemGetInfo_v2"), declare("cuMemGetAllocationGranularity")
	memAlloc, memFree       = declare("cuMemAlloc_v2"), declare("cuMemFree_v2")
	addressReserve          = declare("cuMemAddressReserve")
	addressFree             = declare("cuMemAddressFree")
	memCreate, memRelease   = declare("cuMemCreate"), declare("cuMemRelease")
	memMap, memUnmap        = declare("cuMemMap"), declare("cuMemUnmap")
	memSetAccess            = declare("cuMemSetAccess")
	copyOnDevice            = declare("cuMemcpyDtoDAsync_v2")
	copyToHost, memSet      = declare("cuMemcpyDtoH_v2"), declare("cuMemsetD32Async")

	streamCreate, streamDestroy = declare("cuStreamCreate"), declare("cuStreamDestroy_v2")
	streamWait, streamCapturing = declare("cuStreamWaitEvent"), declare("cuStreamIsCapturing")
	eventCreate, eventDestroy   = declare("cuEventCreate"), declare("cuEventDestroy_v2")
	eventRecord, eventQuery     = declare("cuEventRecord"), declare("cuEventQuery")
	eventSynchronize            = declare("cuEventSynchronize")

	moduleLoad, moduleFunction = declare("cuModuleLoadData"), declare("cuModuleGetFunction")
	launchKernel               = declare("cuLaunchKernel")
)

// Load opens and starts the driver, once. Its error says what is missing.
var Load = sync.OnceValue(func() error {
	path := cmp.Or(os.Getenv(LibraryVariable), "libcuda.so.1")
	find, err := openLibrary(path)
	if err != nil {
		return fmt.Errorf("a real GPU needs NVIDIA's driver, whose library %s cannot be opened: %w", path, err)
	}
	for _, f := range functions {
		if f.address = find(f.symbol); f.address == 0 {
			return fmt.Errorf("%s has no %s: NVIDIA's driver for CUDA 11 or later is needed", path, f.symbol)
		}
	}
	if err := initialize.call(0); err != nil {
		return fmt.Errorf("NVIDIA's driver is installed, but has no GPU to offer: %w", err)
	}
	return nil
})

// call calls a function that needs no context.
//
//go:uintptrescapes
func (f *function) call(args ...uintptr) error { return f.outcome(invoke(f, 0, args)) }

func (f *function) outcome(result code) error {
	if result == success {
		return nil
	}
	return &failure{f, result}
}

// code is a CUresult.
type code int32

const (
	success     code = 0
	outOfMemory code = 2
	notReady    code = 600
)

type failure struct {
	function *function
	code     code
}

func (f *failure) Error() string {
	var text unsafe.Pointer
	_ = errorString.call(uintptr(f.code), uintptr(unsafe.Pointer(&text))) // an unknown code has no text
	return fmt.Sprintf("%s: %s (CUDA error %d)", f.function.name, goString(text), f.code)
}

// Is makes the driver's refusal for lack of memory an hw.ErrOutOfMemory.
func (f *failure) Is(target error) bool { return target == hw.ErrOutOfMemory && f.code == outOfMemory }
