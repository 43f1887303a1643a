package sim

import (
	"math/rand/v2"

	"github.com/allocsim/allocsim/sim/internal/driver"
	"github.com/allocsim/allocsim/units"
)

// shuffler answers for a driver whose addresses come in no order. The driver itself finds another
// address in the rare case that one is taken.
type shuffler struct{ random *rand.PCG }

// addresses returns the script that AddressSeed asks for, or nil.
func (c Config) addresses() driver.Script {
	if c.AddressSeed == 0 {
		return nil
	}
	return shuffler{rand.NewPCG(uint64(c.AddressSeed), 0)}
}

// Answer implements driver.Script.
func (s shuffler) Answer(driver.Call, units.Bytes, units.Bytes) (units.Address, bool) {
	const spacingBits = 40 // A TiB holds a region or a range of any real device.
	return units.Address(s.random.Uint64() >> (spacingBits + 2) << spacingBits), true
}
