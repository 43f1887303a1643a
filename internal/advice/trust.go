package advice

import (
	"cmp"
	"context"
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/fit"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Trust says how far an Advice can be relied on.
type Trust struct {
	// Verify is the model against this very recording, or nil if it holds no addresses to check.
	Verify *Verified `json:"verify"`
	// Unproven says that the replays do not show the recommendations to cure the failure.
	Unproven bool `json:"unproven"`
	// Assumptions are the advice's own; the reader's are the warnings of Run.
	Assumptions []string `json:"assumptions"`
}

// Verified is the outcome of "simulate verify".
type Verified struct {
	Allocations       int64 `json:"allocations"`
	MatchingAddresses int64 `json:"matching_addresses"`
	Diverges          bool  `json:"diverges"`
}

func (a *adviser) assume(text string) { a.Assumptions = append(a.Assumptions, text) }

func (a *adviser) timed() bool {
	return a.Config.Trace.Clock == trace.HostClock || a.Config.Trace.Summary.Computes > 0
}

// verify tests the model in the recording's own memory, which the question may have replaced.
// If that diverges, the limit in the question may be the one that the recording really had.
func (a *adviser) verify(ctx context.Context) error {
	t := a.Config.Trace
	if !t.Recorded.Addresses || t.Recorded.Unverifiable != "" {
		return nil
	}
	config := sim.Config{Trace: t}
	if len(t.Recorded.Policies) == 0 {
		config.Policy = a.Config.Policy
	}
	found, err := sim.Verify(ctx, config)
	if err == nil && found.FirstDivergence != nil {
		config.Policy, config.Limit = a.Config.Policy, a.Config.Limit
		if second, secondErr := sim.Verify(ctx, config); secondErr == nil && second.FirstDivergence == nil {
			found = second
		}
	}
	if err != nil {
		// A recording whose own settings are not modelled can still be asked about with --policy.
		return ctx.Err()
	}
	a.Verify = &Verified{Allocations: found.Allocations, MatchingAddresses: found.MatchingAddresses, Diverges: found.FirstDivergence != nil}
	return nil
}

// allowForOthers takes the memory outside the allocator off the device, and says what was allowed.
func (a *adviser) allowForOthers(context.Context) error {
	config, device := &a.Config, cmp.Or(a.Config.Hardware, hw.Default())
	whole := config.Capacity
	if shown := config.Trace.Recorded.Capacity; whole == 0 && config.Hardware == nil && shown > 0 {
		whole = shown
		a.assume("The memory is what the allocator held at the OOM plus what the driver had left, so the context and NCCL are allowed for.")
	}
	switch {
	case a.Outside != nil:
		if config.Capacity = whole - *a.Outside; whole == 0 {
			config.Capacity = fit.Room(device, a.Outside)
		}
		if config.Capacity <= 0 {
			return fmt.Errorf("%v outside the allocator leaves it no memory", *a.Outside)
		}
		a.assume(fmt.Sprintf("Memory outside the allocator takes %v, which leaves %v.", *a.Outside, config.Capacity))
	case whole == 0 && cmp.Or(config.Limit, config.Trace.Recorded.Limit) <= 0:
		a.assume(fmt.Sprintf("The device is taken to be %s, with %v outside the allocator (context, NCCL); see --hw, --capacity and --outside.",
			device.Name, max(device.TotalBytes-device.Capacity, 0)))
	}
	return nil
}

// qualify adds what the finished advice does not prove.
func (a *adviser) qualify() {
	t, recorded := a.Config.Trace, &a.Config.Trace.Recorded
	if capacity := units.Bytes(a.Run.CapacityBytes); a.Verdict == Full && a.Limited && a.Memory+*a.Shortfall <= capacity {
		a.assume(a.framework.liftLimit(a.Memory+*a.Shortfall, capacity))
	}
	if a.Config.Limit == 0 && recorded.LimitBelow > 0 {
		use := "The advice takes the cautious low end."
		if a.MemoryBelow != nil {
			use = "Nothing helps at the cautious low end, so a setting works only if the limit covers its need."
		}
		a.assume(fmt.Sprintf("A memory fraction caused the OOM, and the trace only puts it between %v and %v. %s Give the real one with --limit.",
			recorded.Limit, recorded.LimitBelow, use))
	}
	if a.Verdict == Full {
		return
	}
	if len(a.framework.families) == 0 {
		a.assume(fmt.Sprintf("No deployable settings are known for %s, so none were searched; \"simulate fit\" compares any.", a.Run.Policy))
	}
	if a.Verdict == Fits && a.Current.Safe > a.Memory {
		a.assume(fmt.Sprintf("It fits by luck: it failed with some sizes of memory up to %v.", a.Current.Safe))
	}
	if t.Start.MidRun() {
		a.assume("The history starts mid-run, so each setting starts from the live blocks packed afresh, and its need is a low estimate.")
	}
	if a.Run.OOM && a.controlPasses && t.Start.MidRun() {
		a.assume("The present settings also pass when packed afresh, so passing proves nothing: settings are ranked against them by need.")
	}
	if recorded.OOM != nil {
		a.assume("The trace holds nothing of what the job would have done after its OOM: a setting is shown only to get that request through.")
	}
}
