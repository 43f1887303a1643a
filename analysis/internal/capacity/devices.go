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
	total, room := max(device.TotalBytes, device.Capacity), device.Capacity
	if device.SRAM != nil {
		total, room = device.SRAM.Capacity, device.SRAM.Capacity
	}
	if outside != nil {
		return total - *outside
	}
	return room
}

// RoomIn returns what an allocator manages of a device that has no profile, and so much memory in all.
func RoomIn(total units.Bytes) units.Bytes {
	usual := hw.Default()
	return total - min(usual.TotalBytes-usual.Capacity, total/16)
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
