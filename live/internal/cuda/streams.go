package cuda

import (
	"errors"
	"runtime"
	"unsafe"

	"github.com/allocsim/allocsim/units"
)

// Stream is a queue of work. 0 is the default stream.
type Stream uintptr

// Event marks the work that a stream had queued at some moment.
type Event uintptr

// Synchronize waits for all queued work.
func (d *Device) Synchronize() error { return d.call(ctxSynchronize, 0) }

// NewStream returns a stream that does not wait for the default one.
func (d *Device) NewStream() (stream Stream, err error) {
	err = d.call(streamCreate, 0, uintptr(unsafe.Pointer(&stream)), nonBlocking)
	return stream, err
}

// CloseStream ends a stream, once its work is done.
func (d *Device) CloseStream(stream Stream) error { return d.call(streamDestroy, 0, uintptr(stream)) }

// Capturing reports whether a stream's work goes into a CUDA graph.
func (d *Device) Capturing(stream Stream) (bool, error) {
	var status int32
	err := d.call(streamCapturing, 0, uintptr(stream), uintptr(unsafe.Pointer(&status)))
	return status != 0, err
}

// Mark returns an event for the work that a stream has queued so far. The caller must Forget it.
func (d *Device) Mark(stream Stream) (event Event, err error) {
	if err := d.call(eventCreate, 0, uintptr(unsafe.Pointer(&event)), disableTiming); err != nil {
		return 0, err
	}
	return event, d.MarkAgain(event, stream)
}

// MarkAgain gives an event a new meaning. Streams that follow it keep the old one.
func (d *Device) MarkAgain(event Event, stream Stream) error {
	return d.call(eventRecord, 0, uintptr(event), uintptr(stream))
}

// Forget ends an event. Streams that follow it still do.
func (d *Device) Forget(event Event) error { return d.call(eventDestroy, 0, uintptr(event)) }

// Done reports whether an event's work has ended.
func (d *Device) Done(event Event) (bool, error) {
	err := d.call(eventQuery, 0, uintptr(event))
	if f, ok := errors.AsType[*failure](err); ok && f.code == notReady {
		return false, nil
	}
	return err == nil, err
}

// Await stops the host until an event's work has ended.
func (d *Device) Await(event Event) error { return d.call(eventSynchronize, 0, uintptr(event)) }

// Follow makes a stream's later work wait for an event's. The host goes on.
func (d *Device) Follow(stream Stream, event Event) error {
	return d.call(streamWait, 0, uintptr(stream), uintptr(event), 0)
}

// Copy queues a copy between places that do not overlap.
func (d *Device) Copy(stream Stream, from units.Extent, to units.Address) error {
	return d.call(copyOnDevice, from.Size, uintptr(to), uintptr(from.Address), uintptr(from.Size), uintptr(stream))
}

// Set queues the writing of a value to every four bytes of an extent.
func (d *Device) Set(stream Stream, extent units.Extent, value uint32) error {
	return d.call(memSet, extent.Size, uintptr(extent.Address), uintptr(value), uintptr(extent.Size/4), uintptr(stream))
}

// Read returns the eight bytes at an address. It waits for the default stream only.
func (d *Device) Read(address units.Address) (value uint64, err error) {
	err = d.call(copyToHost, 8, uintptr(unsafe.Pointer(&value)), uintptr(address), 8)
	return value, err
}

// Kernel is a function that runs on the device. It lasts as long as the context.
type Kernel uintptr

// Compile makes a kernel from PTX.
func (d *Device) Compile(ptx, name string) (kernel Kernel, err error) {
	var module uintptr
	text, entry := []byte(ptx+"\x00"), []byte(name+"\x00")
	if err := d.call(moduleLoad, 0, uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&text[0]))); err != nil {
		return 0, err
	}
	err = d.call(moduleFunction, 0, uintptr(unsafe.Pointer(&kernel)), module, uintptr(unsafe.Pointer(&entry[0])))
	return kernel, err
}

// Launch queues a kernel on a row of blocks of threads. It has at least one parameter, all of 64 bits.
func (d *Device) Launch(stream Stream, kernel Kernel, blocks, threads int, parameters ...uint64) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&parameters[0])
	pointers := make([]*uint64, len(parameters))
	for i := range parameters {
		pointers[i] = &parameters[i]
	}
	return d.call(launchKernel, 0, uintptr(kernel), uintptr(blocks), 1, 1, uintptr(threads), 1, 1, 0, uintptr(stream),
		uintptr(unsafe.Pointer(&pointers[0])), 0)
}
