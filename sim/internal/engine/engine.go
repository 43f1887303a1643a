// Package engine is a simulated device that can be stepped: a clock with its streams, a driver, and
// one policy.
//
// A feeder, such as the replay of a trace, calls Start, then the methods that request memory, queue
// work and let time pass, with Next after each event, and last Finish. A policy that breaks a rule
// causes a panic, so the feeder makes its calls inside Guard. Observers are told what happens.
// Feeders and observers read the exported fields; only the engine writes them.
package engine

import (
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/driver"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Config describes a device and its policy. Every default is already filled in.
type Config struct {
	Policy   policies.Spec
	Hardware *hw.Profile
	// Capacity is the memory that the driver can give, and Limit the allocator's own cap, or 0.
	Capacity, Limit units.Bytes
	// Spill is the rule for a device with SRAM.
	Spill Spill
	// KeepGoing lets the run go on after a request has failed.
	KeepGoing bool
	// Metered says that kernels will run, so that the energy of copies is counted too.
	Metered bool
	// SeveralStreams says that requests will name more than one stream, so that reuse across them must be followed.
	SeveralStreams bool
	// Stacks are the call stacks that requests refer to.
	Stacks [][]trace.Frame
	// Script, if set, chooses the driver's addresses and refusals.
	Script driver.Script
	// Backend, if set, is a real device that does all that this one does.
	Backend backend.Backend
}

// BeforeHistory is the Event of the starting state.
const BeforeHistory = -1

// Engine is the state of one device.
type Engine struct {
	Config
	Observers
	blockTable
	privatePools
	outcome
	Driver *driver.Driver
	// Event is the index of the present event.
	Event int64
	// Requests counts the requests so far, the starting blocks included. Served counts those placed
	// since the start, and Hits those of them that needed no driver call.
	Requests, Served, Hits int64
	allocations, retries   int64

	// policy takes the calls of Alloc and Free. It is allocator, or passes them on to it.
	policy, allocator policies.Policy
	reserver          policies.Reserver
	toucher           policies.Toucher
	// site is the call site of the latest request, and phase the name of the present phase.
	site  policies.Site
	phase string

	clock      clock
	mover      mover
	meter      meter
	latencies  latencies
	memoryMap  MemoryMap
	prefetcher prefetcher
	// tiers is nil on a device without SRAM.
	tiers *tiers
	// handovers is nil with a single stream.
	handovers *handovers
	// bare says that there are no tiers, handovers or observers of memory, which opens a short path to most requests.
	bare bool
}

// New returns an empty device at time 0, with no policy yet.
func New(config Config) *Engine {
	e := &Engine{Config: config, Event: BeforeHistory, meter: meter{power: config.Hardware.Power}}
	e.mover.bySlot = map[trace.Slot]*backgroundCopy{}
	limit := e.Limit
	if e.Policy.Traits().OwnLimit {
		limit = 0
	}
	e.Driver = driver.New(driver.Config{
		Hardware: e.Hardware, Capacity: e.Capacity, Limit: limit, Clock: &e.clock, Script: e.Script, OnRelease: e.released,
		Real: e.Backend,
	})
	if e.Hardware.SRAM != nil {
		e.tiers = newTiers(e.Spill)
	}
	if e.Hardware.Caveat != "" {
		e.Warn(e.Hardware.Caveat)
	}
	if e.SeveralStreams {
		e.handovers = &handovers{}
	}
	return e
}

// Env returns what the policy is given to work with. A feeder may add the future to it, or wrap
// its driver and host, before it passes it to Start.
func (e *Engine) Env() policies.Env {
	env := policies.Env{
		Driver: e.Driver, Host: host{e}, Capacity: e.Capacity, DeviceBytes: e.Capacity, Limit: e.Limit,
		Alignment: e.Hardware.Alignment, PageSize: e.Hardware.PageSize, MaxRegionSize: e.Hardware.MaxRegionSize,
	}
	// Frameworks take their fractions of the whole device. Another capacity stands for a device of that size.
	if e.Capacity == e.Hardware.Capacity {
		env.DeviceBytes = max(e.Hardware.TotalBytes, e.Capacity)
	}
	return env
}

// Start makes the policy, or stops the run if it cannot. For a history that starts mid-run, preload
// then gives the policy the blocks that are already live, and neither step is charged or counted.
func (e *Engine) Start(env policies.Env, preload func()) {
	e.clock.frozen = preload != nil
	if e.Backend != nil {
		e.attachBackend()
	}
	e.bare = e.tiers == nil && e.handovers == nil && len(e.OnMemory) == 0
	policy, err := e.Policy.New(env)
	if err != nil {
		e.refused(0, err)
		e.Stopped = true
		return
	}
	e.policy, e.allocator = policy, policy
	if replayer, ok := e.Backend.(backend.Replayer); ok {
		e.policy = timedPolicy{policy, replayer}
	}
	e.reserver, _ = policy.(policies.Reserver)
	e.toucher, _ = policy.(policies.Toucher)
	if preload != nil {
		preload()
		e.clock.frozen, e.Driver.Counters, e.mover.moveTotals = false, driver.Counters{}, moveTotals{}
	}
}

// Allocator returns the running policy, or nil if Start has not made it.
func (e *Engine) Allocator() policies.Policy { return e.allocator }

// Next ends the present event, or the starting state.
func (e *Engine) Next() {
	if e.Event++; e.Event >= e.wake {
		e.stepped()
	}
}

// Now returns the host's time.
func (e *Engine) Now() units.Nanos { return e.clock.host }

// Stalled returns how much of the host's time went on the allocator's driver calls, copies and waits.
func (e *Engine) Stalled() units.Nanos { return e.clock.stall }

// Advance lets the host spend time on the program's own work. Timers that fall due run meanwhile.
func (e *Engine) Advance(length units.Nanos) {
	if len(e.clock.timers.heap) > 0 {
		length = e.clock.runTimers(length)
	}
	e.clock.host += length
}

// Sync lets the program wait until the device is idle.
func (e *Engine) Sync() {
	e.clock.waitUntil(e.clock.deviceIdle)
	if watcher, ok := e.allocator.(policies.SyncWatcher); ok {
		watcher.Synchronized()
	}
}
