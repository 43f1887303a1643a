package capacity

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/units"
)

// Room returns the memory of a device that an allocator manages. outside is what others take of
// the device's total, such as the driver's context and NCCL; if it is nil, the profile's own
// allowance holds.
func Room(device *hw.Profile, outside *units.Bytes) units.Bytes {
	switch {
	case device.SRAM != nil && outside != nil:
		return device.SRAM.Capacity - *outside
	case device.SRAM != nil:
		return device.SRAM.Capacity
	case outside != nil:
		return max(device.TotalBytes, device.Capacity) - *outside
	}
	return device.Capacity
}

// Devices names the devices that have room for memory, smallest first: the shipped ones, and the
// user's own unless that is nil.
func Devices(memory units.Bytes, outside *units.Bytes, own *hw.Profile) []string {
	devices := slices.Clone(hw.List())
	if own != nil {
		devices = append(slices.DeleteFunc(devices, func(d *hw.Profile) bool { return d.Name == own.Name }), own)
	}
	devices = slices.DeleteFunc(devices, func(d *hw.Profile) bool { return Room(d, outside) < memory })
	slices.SortStableFunc(devices, func(a, b *hw.Profile) int { return cmp.Compare(Room(a, outside), Room(b, outside)) })
	names := []string{}
	for _, device := range devices {
		names = append(names, device.Name)
	}
	return names
}
