package cuda

import (
	"bytes"
	"cmp"
	"fmt"
	"time"
	"unsafe"

	"github.com/allocsim/allocsim/units"
)

// Device is one GPU, in its primary context, which is the one that frameworks use. Its methods may
// be called from any thread, one at a time, and leave that thread's current context as it was.
type Device struct {
	Name string
	// PageSize is the granule of physical memory and of address ranges.
	PageSize units.Bytes
	// OnCall, if set, is told of each call that succeeded, with the bytes that it concerned.
	OnCall func(name string, size units.Bytes, began time.Time, length time.Duration)

	id         int32
	context    uintptr
	properties allocationProperties
	access     accessDescriptor
}

// The driver's structures CUmemLocation, CUmemAllocationProp and CUmemAccessDesc.
type (
	location             struct{ kind, id int32 }
	allocationProperties struct {
		kind, handleTypes int32
		location          location
		_                 uintptr
		_, rdmaCapable    uint8
		_                 [6]uint8
	}
	accessDescriptor struct {
		location location
		flags    int32
	}
)

// Values of the driver's enumerations.
const (
	supportsVirtualMemory  = 102
	supportsFileDescriptor = 103
	supportsRDMA           = 110

	pinnedAllocation = 1
	onDevice         = 1
	readAndWrite     = 3
	nonBlocking      = 1
	disableTiming    = 2
)

// Open opens the GPU with this ordinal among those that the process can see.
func Open(ordinal int) (*Device, error) {
	if err := Load(); err != nil {
		return nil, err
	}
	d := &Device{}
	var count int32
	if err := deviceCount.call(uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= int(count) {
		return nil, fmt.Errorf("there is no GPU %d: the driver shows %d", ordinal, count)
	}
	var name [256]byte
	var virtual, shareable, rdma int32
	if err := cmp.Or(
		deviceGet.call(uintptr(unsafe.Pointer(&d.id)), uintptr(ordinal)),
		deviceName.call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)-1), uintptr(d.id)),
		attribute.call(uintptr(unsafe.Pointer(&virtual)), supportsVirtualMemory, uintptr(d.id)),
		attribute.call(uintptr(unsafe.Pointer(&shareable)), supportsFileDescriptor, uintptr(d.id)),
		attribute.call(uintptr(unsafe.Pointer(&rdma)), supportsRDMA, uintptr(d.id)),
	); err != nil {
		return nil, err
	}
	if d.Name = string(name[:bytes.IndexByte(name[:], 0)]); virtual == 0 {
		return nil, fmt.Errorf("%s has no virtual memory management, which policies need", d.Name)
	}
	// Pages are made as PyTorch makes them, so that they cost the same and NCCL can use them.
	here := location{kind: onDevice, id: d.id}
	d.properties = allocationProperties{kind: pinnedAllocation, handleTypes: shareable, location: here, rdmaCapable: uint8(rdma)}
	d.access = accessDescriptor{location: here, flags: readAndWrite}
	if err := cmp.Or(
		memGranularity.call(uintptr(unsafe.Pointer(&d.PageSize)), uintptr(unsafe.Pointer(&d.properties)), 0),
		ctxRetain.call(uintptr(unsafe.Pointer(&d.context)), uintptr(d.id)),
	); err != nil {
		return nil, err
	}
	return d, nil
}

// Close lets go of the context. If nothing else holds it, its regions, streams and events end with it.
func (d *Device) Close() error { return ctxRelease.call(uintptr(d.id)) }

// call calls a function in the device's context.
//
//go:uintptrescapes
func (d *Device) call(f *function, size units.Bytes, args ...uintptr) error {
	if d.OnCall == nil {
		return f.outcome(invoke(f, d.context, args))
	}
	began := time.Now()
	result := invoke(f, d.context, args)
	if result == success {
		d.OnCall(f.name, size, began, time.Since(began))
	}
	return f.outcome(result)
}

// Memory returns the bytes that are free now, and all that the device has.
func (d *Device) Memory() (free, total units.Bytes, err error) {
	err = d.call(memInfo, 0, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, total, err
}

// Alloc returns a region, as cudaMalloc does.
func (d *Device) Alloc(size units.Bytes) (address units.Address, err error) {
	err = d.call(memAlloc, size, uintptr(unsafe.Pointer(&address)), uintptr(size))
	return address, err
}

// Free takes back a whole region.
func (d *Device) Free(region units.Extent) error {
	return d.call(memFree, region.Size, uintptr(region.Address))
}

// Reserve returns a range of addresses that starts on a page.
func (d *Device) Reserve(size units.Bytes) (address units.Address, err error) {
	err = d.call(addressReserve, size, uintptr(unsafe.Pointer(&address)), uintptr(size), 0, 0, 0)
	return address, err
}

// Unreserve takes back a whole range, in which nothing may be mapped.
func (d *Device) Unreserve(whole units.Extent) error {
	return d.call(addressFree, whole.Size, uintptr(whole.Address), uintptr(whole.Size))
}

// Physical is memory that has no address of its own. It is mapped and unmapped only as a whole.
type Physical struct {
	handle uint64
	Size   units.Bytes
}

// Create returns physical memory.
func (d *Device) Create(size units.Bytes) (Physical, error) {
	p := Physical{Size: size}
	err := d.call(memCreate, size, uintptr(unsafe.Pointer(&p.handle)), uintptr(size), uintptr(unsafe.Pointer(&d.properties)), 0)
	return p, err
}

// Release gives physical memory back, once it is unmapped.
func (d *Device) Release(p Physical) error { return d.call(memRelease, p.Size, uintptr(p.handle)) }

// Map puts physical memory at an address of a range. It cannot be used before Allow.
func (d *Device) Map(address units.Address, p Physical) error {
	return d.call(memMap, p.Size, uintptr(address), uintptr(p.Size), 0, uintptr(p.handle), 0)
}

// Allow lets the device read and write an extent that is mapped from end to end.
func (d *Device) Allow(extent units.Extent) error {
	return d.call(memSetAccess, extent.Size, uintptr(extent.Address), uintptr(extent.Size), uintptr(unsafe.Pointer(&d.access)), 1)
}

// Unmap reverses one Map. It need not wait for work that still uses the memory.
func (d *Device) Unmap(address units.Address, p Physical) error {
	return d.call(memUnmap, p.Size, uintptr(address), uintptr(p.Size))
}
