package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

func TestEveryKindOfFaultEndsItsRun(t *testing.T) {
	type alloc = func(*puppet, policies.Request) policies.Placement
	placing := func(offset, size units.Bytes, extents ...units.Bytes) alloc {
		return func(p *puppet, r policies.Request) policies.Placement {
			if r.Ordinal == 0 {
				return p.at(0, r)
			}
			placement := policies.Placement{Address: p.base.Add(offset), Size: size}
			for _, at := range extents {
				placement.Extents = append(placement.Extents, units.Extent{Address: p.base.Add(at), Size: 100})
			}
			return placement
		}
	}
	for want, behaviour := range map[string]alloc{
		"overlaps that of request 0":          placing(4992, 200),
		"not a multiple of 8":                 placing(5001, 200),
		"for 200 bytes got a block of 199":    placing(5000, 199),
		"not inside memory from the driver":   placing(99_904, 200),
		"but its extents are":                 placing(5000, 200, 5000),
		"overlaps that of request 1":          placing(5000, 200, 5000, 5050),
		"went back to the driver while":       stacked(func(p *puppet) { p.Driver.Unmap(units.Extent{Address: p.base + 4000, Size: 1000}, 1000) }),
		"where no region starts":              stacked(func(p *puppet) { p.Driver.Free(p.base + 1) }),
		"is already mapped":                   stacked(func(p *puppet) { _ = p.Driver.Map(units.Extent{Address: p.base, Size: 1000}, 1000) }),
		"request 1 at":                        stacked(func(p *puppet) { p.Host.Move(0, p.base+9000) }),
		"check: the block of request 0 at":    stacked(func(p *puppet) { p.Host.StartMove(0, p.base+1000, func() {}) }),
		"moves slot 1, which is not live":     stacked(func(p *puppet) { p.Host.Move(1, p.base) }),
		"panic in github.com/allocsim/allocs": stacked(func(*puppet) { panic("boom") }),
	} {
		run := runPuppet(t, "puppet", "alloc a 5000; alloc b 200 align=8; free b", behaviour)
		require.Equal(t, result.StatusError, run.Status, want)
		assert.Contains(t, *run.Error, "event 1: ")
		assert.Contains(t, *run.Error, want)
	}
}

func TestMovesMustBeDeclaredAndAllowed(t *testing.T) {
	move := stacked(func(p *puppet) { p.Host.Move(0, p.base+1) })
	assert.Contains(t, *runPuppet(t, "puppet", "alloc a 1 pinned; alloc b 1", move).Error, "pinned")
	assert.Contains(t, *runPuppet(t, "puppet:honest=false", "alloc a 1; alloc b 1", move).Error, "MovesData")
}
