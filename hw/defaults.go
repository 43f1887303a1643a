package hw

import (
	"math"

	"github.com/allocsim/allocsim/units"
)

// complete works out the figures that a file leaves out, and marks them as assumed.
func (d *draft) complete() error {
	base := d.base
	if base == nil {
		base = &Profile{Capacity: 1, TotalBytes: 1, Bandwidth: 1, AchievedBandwidth: 1, PeakOperations: 1, AchievedOperations: 1}
	}
	follow(d, "memory.capacity", "memory.total", &d.Capacity, &d.TotalBytes, base.Capacity, base.TotalBytes)
	follow(d, "memory.achieved_bandwidth", "memory.bandwidth", &d.AchievedBandwidth, &d.Bandwidth, base.AchievedBandwidth, base.Bandwidth)
	follow(d, "compute.achieved_operations", "compute.peak_operations", &d.AchievedOperations, &d.PeakOperations, base.AchievedOperations, base.PeakOperations)

	required := []string{"memory.capacity", "memory.bandwidth", "compute.peak_operations"}
	if d.SRAM != nil {
		required = append(required, keysOf("sram")...)
	}
	for _, key := range required {
		if !d.has(key) {
			return d.root.Errorf(`%s is missing: give it, or start from a shipped profile, as in base = "h200"`, key)
		}
	}
	fallBack(d, "memory.alignment", &d.Alignment, 256, "the default")
	fallBack(d, "memory.page_size", &d.PageSize, max(2*units.MiB, d.Alignment), "the default")
	fallBack(d, "memory.host_link", &d.HostLink, d.AchievedBandwidth, "as fast as the memory")
	if power := d.Power; power.Idle > 0 {
		fallBack(d, "power.limit", &d.Power.Limit, power.Idle+power.Memory+power.SRAM+power.Compute, "no limit below the sum of the parts")
	} else if d.written["power.idle"] != nil && len(d.root.Get("power").Items) == 1 {
		d.dropPower()
	}
	d.deriveCopyCost()
	return nil
}

func (d *draft) has(key string) bool {
	_, ok := d.marks[key]
	return ok
}

func fallBack[T any](d *draft, key string, at *T, value T, why string) {
	if !d.has(key) {
		*at, d.marks[key] = value, mark{Assumed, why}
	}
}

// follow keeps a pair of figures in the base's proportion when the file gives only one of them.
// Otherwise raising a base's peak bandwidth, say, would change no result.
func follow[T ~int64 | ~float64](d *draft, keyA, keyB string, a, b *T, baseA, baseB T) {
	if d.written[keyA] == nil {
		keyA, keyB, a, b, baseA, baseB = keyB, keyA, b, a, baseB, baseA
	}
	if d.written[keyA] == nil || d.written[keyB] != nil {
		return
	}
	*b, d.marks[keyB] = *a, mark{Assumed, "follows " + keyA}
	if baseA != baseB {
		*b = T(math.Round(float64(*a) / float64(baseA) * float64(baseB)))
	}
}

// dropPower lets `idle = 0` switch off the power model of a base.
func (d *draft) dropPower() {
	d.Power = Power{}
	for _, key := range keysOf("power") {
		delete(d.marks, key)
	}
}

// deriveCopyCost prices a copy by the speed of the memory that the policy manages, unless the file
// gives the cost, or inherits it together with that speed.
func (d *draft) deriveCopyCost() {
	const key = "costs.copy"
	speed, speedChanged := d.AchievedBandwidth, d.written["memory.bandwidth"] != nil || d.written["memory.achieved_bandwidth"] != nil
	if d.SRAM != nil {
		speed, speedChanged = d.SRAM.Bandwidth, d.written["sram.bandwidth"] != nil
	}
	if d.written[key] != nil || d.has(key) && !speedChanged {
		return
	}
	const length = units.GiB
	transfer := units.Nanos(math.Round(2 * float64(length) / max(speed, lowestRate) * float64(units.Second)))
	d.Costs.Copy = Curve{{Size: 0, Cost: d.Costs.Sync}, {Size: length, Cost: min(d.Costs.Sync+transfer, longestCost)}}
	d.marks[key] = mark{Assumed, "one read and one write at the memory's speed, and a wait"}
}
