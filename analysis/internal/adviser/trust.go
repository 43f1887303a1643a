package adviser

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func (a *adviser) assume(format string, args ...any) {
	a.Assumptions = append(a.Assumptions, hint.Text(hint.Errorf(format, args...), a.OptionName))
}

// mention notes a routine assumption: one that holds for most answers, or that a warning states too.
func (a *adviser) mention(format string, args ...any) {
	a.routine = append(a.routine, hint.Text(hint.Errorf(format, args...), a.OptionName))
}

func (a *adviser) timed() bool {
	return a.Config.Trace.Clock == trace.HostClock || a.Config.Trace.Summary.Computes > 0
}

// verify tests the model in the recording's own memory, which the question may have replaced.
// If that diverges, the limit in the question may be the one that the recording really had.
func (a *adviser) verify(ctx context.Context) error {
	t := a.Config.Trace
	if a.NoHistory {
		return nil
	}
	if !t.Recorded.Addresses || t.Recorded.Unverifiable != "" {
		a.Untested = cmp.Or(t.Recorded.Unverifiable, "it holds no addresses")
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
		// A recording whose own settings are not modelled can still be asked about under another policy.
		a.Untested = hint.Text(err, a.OptionName)
		return ctx.Err()
	}
	a.Verify = &advice.Verified{Allocations: found.Allocations, MatchingAddresses: found.MatchingAddresses, Diverges: found.FirstDivergence != nil}
	return nil
}

// allowForOthers takes the memory outside the allocator off the device, and says what was allowed.
func (a *adviser) allowForOthers(context.Context) error {
	config := &a.Config
	own := a.takeOwnDevice()
	whole, device := config.Capacity, config.Profile()
	if shown := config.Trace.Recorded.Capacity; whole == 0 && config.Hardware == nil && shown > 0 {
		whole, a.capacityShown = shown, true
		a.mention("The capacity is what was reserved at the OOM plus what was free, so the context and NCCL are allowed for.")
	}
	switch {
	case a.Outside != nil:
		if config.Capacity = whole - *a.Outside; whole == 0 {
			config.Capacity = capacity.Room(device, a.Outside)
		}
		if config.Capacity <= 0 {
			return fmt.Errorf("%v outside the allocator leaves it no memory", *a.Outside)
		}
		a.assume("Memory outside the allocator takes %v, which leaves %v.", *a.Outside, config.Capacity)
	case whole == 0 && !own && device.SRAM == nil && cmp.Or(config.Limit, config.Trace.Recorded.Limit) <= 0:
		a.assume("The device is taken to be %s, with %v outside the allocator (context, NCCL); see %s, %s and %s.",
			device.Name, max(device.TotalBytes-device.Capacity, 0), hint.Hardware, hint.Capacity, hint.Outside)
	}
	return nil
}

// takeOwnDevice reports whether the file tells the device's memory where nothing else does, and takes that.
func (a *adviser) takeOwnDevice() bool {
	config, recorded, usual := &a.Config, &a.Config.Trace.Recorded, a.Config.Profile()
	if config.Hardware != nil || config.Capacity > 0 || recorded.Capacity > 0 {
		return false
	}
	profile, known := hw.Recognize(recorded.Hardware)
	seen := max(recorded.PeakPoolBytes, recorded.Limit)
	switch total := recorded.DeviceBytes; {
	case known && profile.Capacity >= seen && (total == 0 || total >= profile.Capacity):
		config.Hardware = profile
		a.mention("The device is the recording's, %s, with %v outside the allocator (context, NCCL); see %s.",
			profile.Name, max(profile.TotalBytes-profile.Capacity, 0), hint.Outside)
	case total > 0 && a.Outside != nil:
		config.Capacity = total
	case total > 0:
		config.Capacity = max(capacity.RoomIn(total), seen)
		a.assume("The device is the recording's, which has %v in all, with %v taken to lie outside the allocator (context, NCCL); see %s.",
			total, max(total-config.Capacity, 0), hint.Outside)
	case seen > usual.Capacity:
		config.Capacity = seen
		a.assume("The file does not give the device's memory, so it is taken to be the %v that the job is seen to have had; see %s.", seen, hint.Capacity)
	default:
		return false
	}
	return true
}

// qualify adds what the finished advice does not prove.
func (a *adviser) qualify(ctx context.Context) error {
	if a.Verdict == advice.Fits && !a.NoHistory && units.Bytes(a.Run.PeakPoolBytes) > scale(a.Memory, 1-matterShare) {
		if fails, err := a.failsInAnotherOrder(ctx, a.exactSearch(), a.Memory); err != nil {
			return err
		} else if fails {
			a.assume("It fits by luck: it failed when the driver gave its addresses in another order. \"simulate fit\" gives a safe figure.")
		}
	}
	a.qualifyLimit()
	if a.Verdict != advice.Full && !a.NoHistory && !a.leaks {
		a.qualifySearch()
	}
	t := a.Config.Trace
	switch {
	case t.Recorded.OOM == nil:
	case a.caught > 0:
		a.assume("The job went on after %d of its %d failed requests. The advice counts each as needed, for a moment only.",
			a.caught, t.Summary.Failures)
	case a.Verdict != advice.Full && !a.leaks:
		a.assume("The trace ends at its OOM: a cure gets this request through, and the job may need more later.")
	}
	return nil
}

func (a *adviser) qualifyLimit() {
	recorded := &a.Config.Trace.Recorded
	if a.bracketed() {
		use := "The advice takes the cautious low end."
		if a.MemoryBelow != nil && len(a.Recommendations) > 0 {
			use = "No setting helps at the cautious low end, so a setting works only if the limit covers its need."
		} else if a.MemoryBelow != nil {
			use = "No setting helps at either end."
		}
		note := a.mention // the reader's warning has the range
		if a.limitInferred {
			note = a.assume
		}
		note("What refused the memory may have been a fraction, the driver or the system; the trace only puts the limit %s. %s Give the real one with %s.",
			between(recorded.Limit, recorded.LimitBelow), use, hint.Limit)
	}
	if !a.asRecorded && a.Config.Limit == 0 && recorded.Limit > 0 {
		a.assume("The recording's limit of %v is kept; %s gives another, or none for the allocator's default.", recorded.Limit, hint.Limit)
	}
}

func (a *adviser) qualifySearch() {
	t := a.Config.Trace
	if len(a.tuning.Groups) == 0 {
		a.assume("No deployable settings are known for %s, so none were searched; \"simulate fit\" compares any.", a.Run.Policy)
	}
	if a.Verdict == advice.Fits && a.need > scale(a.Memory, 1+precision) {
		a.assume("It fits by luck: it failed with some sizes of memory up to %v.", a.need)
	}
	if len(a.Without) > 0 {
		a.assume("Settings with %s were ruled out.", strings.Join(a.Without, " or "))
	}
	listed := len(a.Recommendations)+len(a.Savings) > 0
	if t.Start.MidRun() && (listed || a.Verdict != advice.Fits || len(t.Start.Segments) == 0 || !a.Run.Baseline) {
		a.assume("The history starts mid-run, so settings start from blocks packed afresh, and may need more.")
	}
	if a.Run.OOM && a.controlPasses && t.Start.MidRun() {
		a.assume("The present settings pass too when packed so: passing proves nothing, only a lower need.")
	}
	if slices.ContainsFunc(slices.Concat(a.Recommendations, a.Savings), func(s advice.Setting) bool { return s.Estimate }) {
		a.mention("An estimate has an inexact model: the job may need %.0f%% more, and the ranking allows for that.", 100*estimateShare)
	}
	if listed {
		text := fmt.Sprintf("Times rest on %s figures for %s", a.Run.TimeBasis, a.Run.Hardware)
		if t.Summary.Computes == 0 {
			text += ", and leave out waits for kernels, which the trace lacks"
		}
		a.mention("%s.", text)
	}
}

// between words a range, whose ends may be too close to tell apart when rounded.
func between(low, high units.Bytes) string {
	if low.String() == high.String() {
		return "at about " + low.String()
	}
	return fmt.Sprintf("between %v and %v", low, high)
}
