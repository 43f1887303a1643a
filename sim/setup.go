package sim

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// setup is a Config with every default filled in, and what follows from it.
type setup struct {
	Config
	runID    string
	trace    *trace.Trace
	hardware *hw.Profile
	// recordedOn is the profile of the recording's device, or nil if there is none.
	recordedOn    *hw.Profile
	recordedCosts *hw.Costs
	// timed says that the gaps between events are host time.
	timed bool
	// callCost is an allocator call here, and recordedCall one that the gaps already contain.
	callCost, recordedCall units.Nanos
	alignment              units.Bytes
	// baseline says that the policy is the recorded one, with its recorded settings.
	baseline bool
}

// RunID returns the run_id that the run will have, or the reason why it cannot start. The id
// stands for all that the figures depend on; Check, Detail and the simulator's build are not in it.
func (c Config) RunID() (string, error) {
	s, err := c.resolve()
	return s.runID, err
}

func (c Config) resolve() (setup, error) {
	if err := c.validate(); err != nil {
		return setup{}, err
	}
	s := setup{Config: c, trace: c.Trace, hardware: c.Hardware}
	recorded := &c.Trace.Recorded
	if s.hardware == nil {
		s.hardware = hw.Default()
		s.Capacity = cmp.Or(s.Capacity, recorded.Capacity)
	}
	if sram := s.hardware.SRAM; sram != nil {
		s.Capacity, s.Spill = cmp.Or(s.Capacity, sram.Capacity), cmp.Or(s.Spill, SpillLRU)
	} else if s.Spill != "" {
		return setup{}, fmt.Errorf("spill=%s needs a device with SRAM, and %s has none", s.Spill, s.hardware.Name)
	}
	s.Capacity = cmp.Or(s.Capacity, s.hardware.Capacity)
	s.Limit = max(cmp.Or(s.Limit, recorded.Limit), 0)

	s.recordedOn, _ = hw.Recognize(recorded.Hardware)
	if s.recordedOn == nil && s.hardware.Describes(recorded.Hardware) {
		s.recordedOn = s.hardware
	}
	s.recordedCosts = &cmp.Or(s.recordedOn, hw.Default()).Costs
	s.timed = c.Trace.Clock == trace.HostClock
	s.callCost, s.alignment = s.hardware.Costs.Call, s.hardware.Alignment
	if s.timed && len(recorded.Policies) > 0 {
		s.recordedCall = s.recordedCosts.Call
	}
	s.runID = s.identify()
	return s, nil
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

func (s *setup) identify() string {
	device := -1
	if s.trace.Device != nil {
		device = *s.trace.Device
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %q %q %q %q %d %d %q %t %t",
		s.trace.Name, s.trace.Hash, device, s.Policy.Name(), s.Policy.OptionsJSON(), s.hardware.Name, s.hardware.Hash,
		int64(s.Capacity), int64(s.Limit), s.Spill, s.KeepGoing, s.Repack))
	return hex.EncodeToString(sum[:8])
}

// deviceBytes is all the memory of the device, of which frameworks take their fractions. A given
// capacity stands for a device of that size.
func (s *setup) deviceBytes() units.Bytes {
	if s.Capacity == s.hardware.Capacity {
		return max(s.hardware.TotalBytes, s.Capacity)
	}
	return s.Capacity
}

func (s *setup) hasPower() bool { return s.trace.Summary.Computes > 0 && s.hardware.Power.Idle > 0 }
