package sim

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/sim/internal/driver"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// RunID returns the run_id that the run will have, or the reason why it cannot start. The id
// stands for all that the figures depend on; Check, Detail and the simulator's build are not in it.
func (c Config) RunID() (string, error) {
	c, err := c.resolve()
	if err != nil {
		return "", err
	}
	return c.id(), nil
}

// resolve fills in every default. The methods below, apart from validate, need a resolved Config.
func (c Config) resolve() (Config, error) {
	if err := c.validate(); err != nil {
		return c, err
	}
	if c.Hardware == nil {
		c.Trace = c.withProfileWarning()
		c.Hardware, c.Capacity = c.Profile(), cmp.Or(c.Capacity, c.Trace.Recorded.Capacity)
	}
	if sram := c.Hardware.SRAM; sram != nil {
		c.Capacity, c.Spill = cmp.Or(c.Capacity, sram.Capacity), cmp.Or(c.Spill, SpillLRU)
	} else if c.Spill != "" {
		return c, fmt.Errorf("spill=%s needs a device with SRAM, and %s has none", c.Spill, c.Hardware.Name)
	}
	c.Capacity = cmp.Or(c.Capacity, c.Hardware.Capacity)
	c.Limit = max(cmp.Or(c.Limit, c.Trace.Recorded.Limit), 0)
	return c, nil
}

func (c Config) validate() error {
	rules := []string{string(SpillNone), string(SpillDRAM), string(SpillLRU), string(SpillFIFO), string(SpillLargest)}
	switch {
	case c.Trace == nil:
		return errors.New("a run needs a trace")
	case c.Policy.Name() == "":
		return errors.New("a run needs a policy")
	case c.Capacity < 0 || c.Capacity > units.MaxBytes:
		return fmt.Errorf("capacity %d is out of range", int64(c.Capacity))
	case c.Limit < NoLimit || c.Limit > units.MaxBytes:
		return fmt.Errorf("limit %d is out of range", int64(c.Limit))
	case c.Spill != "" && !slices.Contains(rules, string(c.Spill)):
		return fmt.Errorf("unknown spill rule %q: %s", c.Spill, suggest.Hint(string(c.Spill), rules))
	case c.Hardware != nil:
		return c.Hardware.Validate()
	}
	return nil
}

func (c Config) id() string {
	device := -1
	if c.Trace.Device != nil {
		device = *c.Trace.Device
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %q %q %q %q %d %d %q %t %t",
		c.Trace.Name, c.Trace.Hash, device, c.Policy.Name(), c.Policy.Fingerprint(), c.Hardware.Name, c.Hardware.Hash,
		int64(c.Capacity), int64(c.Limit), c.Spill, c.KeepGoing, c.Repack))
	if c.AddressSeed != 0 {
		sum = sha256.Sum256(fmt.Appendf(sum[:], " %d", c.AddressSeed))
	}
	if c.CapacityRule != "" {
		sum = sha256.Sum256(fmt.Appendf(sum[:], " %q", c.CapacityRule))
	}
	return hex.EncodeToString(sum[:8])
}

// newEngine returns the run's device. script may be nil.
func (c Config) newEngine(script driver.Script) *engine.Engine {
	return engine.New(engine.Config{
		Policy: c.Policy, Hardware: c.Hardware, Capacity: c.Capacity, Limit: c.Limit, Spill: engine.Spill(c.Spill),
		KeepGoing: c.KeepGoing, Metered: c.Trace.Summary.Computes > 0, SeveralStreams: c.Trace.Summary.SeveralStreams,
		Script: script, Backend: backend.Of(c.realDevice), Stacks: c.Trace.Stacks,
	})
}

// layoutFits reports whether the device could hold the layout that the trace starts from, and within limit if that is not 0.
func (c Config) layoutFits(limit units.Bytes) bool {
	var pool units.Bytes
	for _, segment := range c.Trace.Start.Segments {
		pool += segment.Size
	}
	withinLimit := limit == 0 || pool <= limit || limit == c.Trace.Recorded.Limit
	return c.Hardware.SRAM == nil && pool > 0 && pool <= c.Capacity && withinLimit
}

// finish ends a run and returns its row, apart from the profile.
func (c Config) finish(e *engine.Engine) result.Run {
	row, t, traits := e.Finish(), c.Trace, c.Policy.Traits()
	warnings := append(append([]string{}, t.Warnings...), c.Policy.Notes()...)
	row.Identity = result.Identity{
		RunID: c.id(), Trace: t.Name, TraceHash: t.Hash, Seed: t.Seed,
		Policy: c.Policy.Name(), Spec: c.Policy.String(), Options: c.Policy.OptionsJSON(),
		Hardware: c.Hardware.Name, CapacityBytes: int64(c.Capacity), LimitBytes: engine.Known(c.Limit),
		Baseline: c.isBaseline(), MovesData: traits.MovesData, NeedsFuture: traits.NeedsFuture,
		Estimate: row.Estimate || t.Predicted || traits.Approximate, Repacked: row.Repacked,
		TimeBasis: string(c.Hardware.TimeBasis(e.Metered)), Warnings: append(warnings, row.Warnings...),
	}
	if c.CapacityRule != "" {
		row.CapacityRule = new(c.CapacityRule)
	}
	if t.Device != nil {
		row.Device = new(int64(*t.Device))
	}
	if c.Hardware.SRAM != nil {
		row.Spill = new(string(c.Spill))
	}
	if e.HasPower() {
		row.PowerBasis = new(string(c.Hardware.PowerBasis()))
	}
	return row
}
