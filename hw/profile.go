// Package hw describes devices: their memory, rates and power, and what their drivers' calls cost.
//
// Load returns a shipped profile or reads a user's TOML file.
package hw

import (
	"errors"

	"github.com/allocsim/allocsim/units"
)

// Profile describes a device. Rates are per second. In a profile that passes Validate, as every
// loaded one does, all rates and sizes are above 0, the two region limits aside.
type Profile struct {
	Name        string
	Description string
	// Caveat is what every result on this device must say of its figures, if anything.
	Caveat string
	// Hash identifies the figures, so that a changed file is never taken for the old one. Whoever
	// changes a figure in code should change Hash or Name too, since run ids depend on them.
	Hash string
	// Capacity is the memory that the driver can give.
	Capacity units.Bytes
	// TotalBytes is the device's whole memory, of which PyTorch and JAX take their fractions.
	TotalBytes units.Bytes
	// Alignment is what every block's address is a multiple of.
	Alignment units.Bytes
	// PageSize is the driver's granule: every region and mapping is a multiple of it.
	PageSize units.Bytes
	// MaxRegions and MaxRegionSize limit what the driver hands out; 0 means no limit.
	MaxRegions    int
	MaxRegionSize units.Bytes
	// Bandwidth and PeakOperations are the peak rates, in bytes and operations.
	Bandwidth      float64
	PeakOperations float64
	// AchievedBandwidth and AchievedOperations are the rates that the best kernels reach.
	AchievedBandwidth  float64
	AchievedOperations float64
	// HostLink is the rate of copies to and from the host, in bytes.
	HostLink float64
	// SRAM is on-chip memory in front of the main memory, if the device has any. The policy then
	// manages the SRAM, and Capacity bounds what spills.
	SRAM  *SRAM
	Power Power
	Costs Costs
	// Figures says where each figure of the profile's file comes from.
	Figures []Figure

	devices []string // the names that drivers give the device
	text    string
}

// Text returns the TOML that the profile was read from, for a user to copy and change.
func (p *Profile) Text() string { return p.text }

// SRAM describes on-chip memory.
type SRAM struct {
	Capacity  units.Bytes
	Bandwidth float64
}

// Power is the power model, in watts. The device draws Idle, and on top of it a share of Memory,
// SRAM and Compute: the share of the achieved rate at which each is working. It never draws more
// than Limit. A profile whose Idle is 0 has no power model.
type Power struct {
	Idle, Memory, SRAM, Compute, Limit float64
}

// Costs are the host's times for calls.
type Costs struct {
	// Call is an allocator call that does not reach the driver.
	Call units.Nanos
	// Sync is a wait for a device that is already idle.
	Sync units.Nanos
	// Alloc and Free are by the size of the region, Reserve by the size of the virtual range.
	Alloc, Free, Reserve Curve
	// Create, Map, Unmap and Release are for one page, by the size of the page: making the
	// physical page, mapping it for access, and the reverse of each.
	Create, Map, Unmap, Release Curve
	// Copy is a copy within the device with the wait for its end, by length.
	Copy Curve
}

// Curve is a cost by size: points in rising order of size, joined by straight lines.
type Curve []Point

// Point is the cost at one size.
type Point struct {
	Size units.Bytes
	Cost units.Nanos
}

// At returns the cost for a size. Below the first point it is the first point's; beyond the last
// it grows in proportion to size, unless the curve is a single point, which is a constant.
// An empty curve costs nothing, and no size costs more than an hour.
func (c Curve) At(size units.Bytes) units.Nanos {
	if len(c) == 0 {
		return 0
	}
	if len(c) == 1 || size <= c[0].Size {
		return c[0].Cost
	}
	for i, high := range c[1:] {
		if low := c[i]; size <= high.Size {
			share := float64(size-low.Size) / float64(high.Size-low.Size)
			return low.Cost + units.Nanos(share*float64(high.Cost-low.Cost))
		}
	}
	last := c[len(c)-1]
	return units.Nanos(min(float64(last.Cost)*float64(size)/float64(last.Size), float64(longestCost)))
}

// ErrOutOfMemory is wrapped by every refusal for lack of memory, or for another limit of the
// device. The wrapping error names the limit that was hit.
var ErrOutOfMemory = errors.New("out of memory")
