// Package memory makes the calls of a policy's driver on a real GPU.
package memory

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/units"
)

// Memory implements backend.Memory, and remembers what the driver must be told when memory goes back.
type Memory struct {
	device          *cuda.Device
	regions, ranges map[units.Address]units.Bytes
	mapped          map[units.Address]cuda.Physical
}

// New returns a memory that holds nothing.
func New(device *cuda.Device) *Memory {
	return &Memory{
		device: device, regions: map[units.Address]units.Bytes{}, ranges: map[units.Address]units.Bytes{},
		mapped: map[units.Address]cuda.Physical{},
	}
}

// Must ends the run if a call of the driver has failed.
func Must(err error) {
	if err != nil {
		panic(backend.Fault(err.Error()))
	}
}

// refusal passes on a lack of memory, which a policy can deal with, and ends the run for any other failure.
func refusal(err error, size units.Bytes) error {
	if !errors.Is(err, hw.ErrOutOfMemory) {
		Must(err)
		return nil
	}
	return fmt.Errorf("%w: the GPU's driver refused %v more", hw.ErrOutOfMemory, size)
}

// Alloc returns a region.
func (m *Memory) Alloc(size units.Bytes) (units.Address, error) {
	address, err := m.device.Alloc(size)
	if err == nil {
		m.regions[address] = size
	}
	return address, refusal(err, size)
}

// Free waits for the device and gives a region back.
func (m *Memory) Free(address units.Address) {
	Must(m.device.Synchronize())
	Must(m.device.Free(units.Extent{Address: address, Size: m.regions[address]}))
	delete(m.regions, address)
}

// Reserve returns a range.
func (m *Memory) Reserve(size units.Bytes) (units.Address, error) {
	address, err := m.device.Reserve(size)
	if err == nil {
		m.ranges[address] = size
	}
	return address, refusal(err, size)
}

// Unreserve gives an empty range back.
func (m *Memory) Unreserve(address units.Address) {
	Must(m.device.Unreserve(units.Extent{Address: address, Size: m.ranges[address]}))
	delete(m.ranges, address)
}

// Map puts new memory behind an extent, with one physical handle for each page.
func (m *Memory) Map(extent units.Extent, page units.Bytes) error {
	var err error
	done := units.Extent{Address: extent.Address}
	for ; done.Size < extent.Size; done.Size += page {
		if err = m.mapPage(done.End(), page); err != nil {
			break
		}
	}
	if err == nil {
		err = m.device.Allow(extent) // its page tables take memory too
	}
	if errors.Is(err, hw.ErrOutOfMemory) {
		m.Unmap(done)
	}
	return refusal(err, extent.Size)
}

func (m *Memory) mapPage(address units.Address, size units.Bytes) error {
	page, err := m.device.Create(size)
	if err != nil {
		return err
	}
	if err := m.device.Map(address, page); err != nil {
		Must(m.device.Release(page))
		return err
	}
	m.mapped[address] = page
	return nil
}

// Unmap waits for the device and gives back the memory behind an extent.
func (m *Memory) Unmap(extent units.Extent) {
	m.detach(extent, func(page cuda.Physical) { Must(m.device.Release(page)) })
}

// Remap waits for the device and moves the memory behind an extent to other addresses.
func (m *Memory) Remap(from units.Extent, to units.Address) {
	var pages []cuda.Physical // all leave first, since the two places may overlap
	m.detach(from, func(page cuda.Physical) { pages = append(pages, page) })
	at := to
	for _, page := range pages {
		Must(m.device.Map(at, page))
		m.mapped[at], at = page, at.Add(page.Size)
	}
	Must(m.device.Allow(units.Extent{Address: to, Size: from.Size}))
}

// detach unmaps the pages of an extent, in address order, and passes each on.
func (m *Memory) detach(extent units.Extent, then func(cuda.Physical)) {
	Must(m.device.Synchronize())
	for at := extent.Address; at < extent.End(); {
		page, ok := m.mapped[at]
		if !ok || at.Add(page.Size) > extent.End() {
			Must(fmt.Errorf("%v cuts through a page, and a real driver unmaps only what it mapped as one", extent))
		}
		Must(m.device.Unmap(at, page))
		delete(m.mapped, at)
		then(page)
		at = at.Add(page.Size)
	}
}

// Close gives everything back.
func (m *Memory) Close() error {
	err := m.device.Synchronize()
	for address, page := range m.mapped {
		err = cmp.Or(err, m.device.Unmap(address, page), m.device.Release(page))
	}
	for address, size := range m.ranges {
		err = cmp.Or(err, m.device.Unreserve(units.Extent{Address: address, Size: size}))
	}
	for address, size := range m.regions {
		err = cmp.Or(err, m.device.Free(units.Extent{Address: address, Size: size}))
	}
	return err
}
