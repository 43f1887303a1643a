// Package sim replays a trace against a policy on modelled hardware, under a virtual clock.
//
// A run is deterministic and owns all its state, so runs may go on side by side, on one trace too.
package sim

import (
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Config describes a run. Only Trace and Policy are required.
type Config struct {
	Trace  *trace.Trace
	Policy policies.Spec
	// Hardware is the device; nil means the default for the trace, which Profile returns.
	Hardware *hw.Profile
	// Capacity is the memory that the driver can give (the SRAM, on a device that has any).
	// If it is 0: that of Hardware if one is given, else what a physical out-of-memory in the
	// trace shows, else the default profile's.
	Capacity units.Bytes
	// CapacityRule, if set, says how Capacity was chosen, as in "1.05x". It changes no figure, but is part
	// of the row and of its id, since the same capacity may be given as a size too.
	CapacityRule string
	// Limit is the allocator's own cap. If it is 0: what the trace shows, if anything.
	Limit units.Bytes
	// Spill says what happens to a block that does not fit the SRAM; the default is SpillLRU.
	// Setting it for a device without SRAM is an error.
	Spill Spill
	// Check tests every placement and move for overlap, alignment, capacity and byte accounting.
	Check bool
	// KeepGoing skips a request that fails, where the run would otherwise stop.
	KeepGoing bool
	// Baseline is the trace's recorded allocator with its recorded settings, from ChooseBaseline. If
	// Policy is the same, the row is marked so, and a history that starts mid-run resumes from its
	// exact layout. If Baseline is zero, any settings that the trace says it may have had count.
	Baseline policies.Spec
	// Repack starts even the recorded policy from the live blocks alone, as any other policy
	// starts a history that begins mid-run, so that the two can be compared.
	Repack bool
	// AddressSeed, if not 0, seeds a random order of the driver's addresses; see also RecordedAddresses.
	// Allocators break ties by address, so such runs show how far a result rests on that order.
	AddressSeed int64
	// Detail says which tables to fill besides the run row, which it never changes.
	Detail Detail
	// Progress, if set, is called after each batch with the number of events in it.
	Progress func(events int)

	realDevice
}

// realDevice holds the GPU on which package live repeats all that the simulated device does.
type realDevice = backend.Holder

// NoLimit is the Config.Limit that lifts a limit that the trace shows.
const NoLimit units.Bytes = -1

// Detail selects the tables of a result.Record.
type Detail struct {
	Timeline, Layout, Profiles, Allocations bool
}

// Spill is a rule for blocks that do not fit the SRAM.
type Spill string

// The rules.
const (
	// SpillNone fails the request.
	SpillNone Spill = "none"
	// SpillDRAM places the new block in main memory.
	SpillDRAM Spill = "dram"
	// SpillLRU evicts the blocks that were used longest ago.
	SpillLRU Spill = "lru"
	// SpillFIFO evicts the blocks that were placed first.
	SpillFIFO Spill = "fifo"
	// SpillLargest evicts the largest blocks.
	SpillLargest Spill = "largest"
)

// Monitor adds up operations and energy over virtual time, through RecordOperations, RecordPower
// and Advance, until Reset. The zero value is ready. Every run with compute events keeps one.
type Monitor = engine.Monitor

// Reading is what a Monitor's Snapshot returns.
type Reading = engine.Reading
