package sim

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/driver"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func newReplay(s setup, v *verifier) *replay {
	r := &replay{setup: s, verifier: v}
	r.blocks = make([]block, s.trace.Summary.Slots)
	r.meter.power = s.hardware.Power
	r.profiler.detailed = s.Detail.Profiles
	r.warnings = append(append([]string{}, s.trace.Warnings...), s.Policy.Notes()...)

	config := driver.Config{Hardware: s.hardware, Capacity: s.Capacity, Clock: &r.clock}
	if !s.Policy.Traits().OwnLimit {
		config.Limit = s.Limit
	}
	if v != nil {
		config.Script = v
	}
	if s.Check {
		r.checker = &checker{capacity: s.Capacity, alignment: s.alignment, blocks: map[trace.Slot]*checkedBlock{}}
		config.OnRelease = r.checker.released
	}
	r.driver = driver.New(config)
	if s.Check {
		r.checker.driver = r.driver
	}
	if s.Detail.Timeline || s.Detail.Layout {
		r.timeline = newTimeline(s.trace.Summary.Events)
	}
	if s.Detail.Allocations {
		r.log = &allocationLog{}
	}
	if s.hardware.SRAM != nil {
		r.tiers = newTiers(s.Spill)
	}
	return r
}

// start makes the policy and gives it the blocks that are older than the history. What those
// cost lies before the history too, so it is not counted.
func (r *replay) start() {
	r.event = beforeHistory
	r.clock.frozen = r.trace.Start.MidRun()
	if err := r.makePolicy(); err != nil {
		r.refused(nil, err)
		r.outcome.stopped = true
		return
	}
	if r.clock.frozen {
		if restorer, ok := r.policy.(policies.Restorer); ok && r.canRestore() {
			r.restore(restorer)
		} else {
			r.repack()
		}
		r.clock.frozen = false
		r.driver.Counters = driver.Counters{}
		r.mover.moves, r.mover.bytes, r.mover.time = 0, 0, 0
	}
	if r.outcome.stopped {
		return
	}
	if r.trace.Summary.PeakEvent == beforeHistory {
		r.atPeak()
	} else if r.timeline != nil {
		r.endStretch(0, true)
	}
	r.event = 0
}

// beforeHistory is the event index of the starting state.
const beforeHistory = -1

func (r *replay) makePolicy() (err error) {
	env := policies.Env{
		Driver: r.driver, Host: host{r},
		Capacity: r.Capacity, DeviceBytes: r.deviceBytes(), Limit: r.Limit,
		Alignment: r.alignment, PageSize: r.hardware.PageSize, MaxRegionSize: r.hardware.MaxRegionSize,
	}
	if r.Policy.Traits().NeedsFuture {
		env.Future = r.trace
	}
	if r.policy, err = r.Policy.New(env); err != nil {
		r.policy = nil
		return err
	}
	r.reserver, _ = r.policy.(policies.Reserver)
	r.toucher, _ = r.policy.(policies.Toucher)
	return nil
}

// canRestore reports whether this run could have been in the recorded layout. With less memory
// than that layout takes, it could not.
func (r *replay) canRestore() bool {
	var pool units.Bytes
	for _, segment := range r.trace.Start.Segments {
		pool += segment.Size
	}
	withinLimit := r.Limit == 0 || pool <= r.Limit || r.Limit == r.trace.Recorded.Limit || r.verifier != nil
	return r.baseline && !r.Repack && r.tiers == nil && pool > 0 && pool <= r.Capacity && withinLimit
}

func (r *replay) restore(restorer policies.Restorer) {
	start := r.trace.Start
	if err := r.driver.Adopt(start.Segments); err != nil {
		fail("%v", err)
	}
	if err := restorer.Restore(start); err != nil {
		fail("the recorded layout cannot be restored: %v", err)
	}
	for i, b := range start.Blocks {
		request := r.startingRequest(i)
		placement := policies.Placement{Address: b.Address, Size: b.Held}
		if r.checker != nil {
			r.checker.place(&request, &placement)
		}
		r.beginUse(r.enter(&request, &placement, allocated))
		r.requests++
		r.started(&request)
	}
}

func (r *replay) repack() {
	blocks := r.trace.Start.Blocks
	r.estimate = true
	r.warn(fmt.Sprintf("The history starts mid-run, and the run starts from its %d live blocks packed afresh, "+
		"so its footprint is an estimate that is likely to be low.", len(blocks)))
	for i := 0; i < len(blocks) && !r.outcome.stopped; i++ {
		request := r.startingRequest(i)
		err := r.place(&request, false)
		r.started(&request)
		if err != nil {
			r.refused(&request, err)
		}
	}
}

func (r *replay) startingRequest(i int) policies.Request {
	b := &r.trace.Start.Blocks[i]
	return policies.Request{Size: b.Size, Alignment: r.alignment, Stream: b.Stream, Ordinal: int64(i), Slot: trace.Slot(i), Pool: b.Pool}
}

func (r *replay) started(request *policies.Request) {
	b := &r.trace.Start.Blocks[request.Slot]
	if r.log != nil {
		r.log.add(r.runID, blockID(b.ID, request.Ordinal), request, &r.blocks[request.Slot])
	}
	if b.Pending {
		r.requestFree(request.Slot)
	}
}
