package sim

import (
	"math/rand/v2"

	"github.com/allocsim/allocsim/sim/internal/driver"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// RecordedAddresses is the Config.AddressSeed under which a request that needs new memory gets the
// address that it got in the recording, if it got one there and that is free.
const RecordedAddresses = -1

// newSeededEngine returns the run's device, with a driver that follows AddressSeed. Where a script
// gives no address, or one that is taken, the driver finds one itself.
func (c Config) newSeededEngine() (*engine.Engine, error) {
	switch c.AddressSeed {
	case 0:
		return c.newEngine(nil), nil
	case RecordedAddresses:
		addresses, err := segmentAddresses(c.Trace)
		script := &recordedOrder{byEvent: addresses}
		script.engine = c.newEngine(script)
		return script.engine, err
	}
	return c.newEngine(randomOrder{rand.NewPCG(uint64(c.AddressSeed), 0)}), nil
}

type randomOrder struct{ random *rand.PCG }

// Answer implements driver.Script.
func (o randomOrder) Answer(driver.Call, units.Bytes, units.Bytes) (units.Address, bool) {
	const spacingBits = 40 // A TiB holds a region or a range of any real device.
	return units.Address(o.random.Uint64() >> (spacingBits + 2) << spacingBits), true
}

type recordedOrder struct {
	engine  *engine.Engine
	byEvent map[int64]units.Address
}

// Answer implements driver.Script.
func (o *recordedOrder) Answer(driver.Call, units.Bytes, units.Bytes) (units.Address, bool) {
	return o.byEvent[o.engine.Event], true
}

// segmentAddresses returns the address of each recorded segment, by the index of the request that it was for.
func segmentAddresses(t *trace.Trace) (map[int64]units.Address, error) {
	byEvent, index, granted := map[int64]units.Address{}, int64(0), units.Address(0)
	for batch, err := range t.Batches() {
		if err != nil {
			return nil, err
		}
		for i := range batch.Events {
			if e := &batch.Events[i]; e.Op == trace.SegmentAlloc {
				granted = e.Address
			} else if e.Op == trace.Alloc && granted != 0 {
				byEvent[index], granted = granted, 0
			}
			index++
		}
	}
	return byEvent, nil
}
