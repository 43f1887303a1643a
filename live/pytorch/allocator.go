// Package pytorch puts a policy under PyTorch. A main package that imports it, built with
// -buildmode=c-shared, is the library that allocsim_torch.py loads, with every policy that it registers:
//
//	import _ "github.com/allocsim/allocsim/live/pytorch"
//
//	func main() {}
package pytorch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/live/internal/memory"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

var errCapture = errors.New("CUDA graphs and memory pools are not supported: a graph goes on using memory that the policy would give to others")

// allocator serves one GPU. A simulated device runs the policy, exactly as in a replay, and the
// allocator is its backend.
type allocator struct {
	*memory.Memory
	gpu    *cuda.Device
	driver policies.Driver
	device *sim.Device
	step   func(trace.Event) (trace.Slot, error)
	spec   policies.Spec
	began  time.Time
	blocks []block // by slot
	slotAt map[units.Address]trace.Slot
	// pending are the freed blocks that other streams may still use.
	pending   []trace.Slot
	handovers handovers
	// fault is a failure inside a free, which cannot report it. Every later allocation does.
	fault error
	// recentInUse and recentPool are the peaks since PyTorch last reset them.
	recentInUse, recentPool units.Bytes
}

type block struct {
	units.Extent
	scattered bool
	stream    *stream
	// users are the other streams that use the block, and once it is freed, events mark their work.
	users  []cuda.Stream
	events []cuda.Event
}

func newAllocator(ordinal int, spec policies.Spec, limit func(total units.Bytes) units.Bytes) (*allocator, error) {
	gpu, err := cuda.Open(ordinal)
	if err != nil {
		return nil, err
	}
	profile, _, err := memory.Profile(gpu)
	if err != nil {
		return nil, errors.Join(err, gpu.Close())
	}
	a := &allocator{Memory: memory.New(gpu), gpu: gpu, spec: spec, began: time.Now(), slotAt: map[units.Address]trace.Slot{}}
	a.handovers = handovers{gpu: gpu, streams: map[cuda.Stream]*stream{}}
	config := sim.Config{Policy: spec, Hardware: profile, Limit: limit(profile.TotalBytes)}
	backend.Set(&config, a)
	if a.device, err = sim.NewDevice(config); err != nil {
		return nil, errors.Join(err, a.Close(), gpu.Close())
	}
	a.driver = a.device.Driver()
	return a, nil
}

func (a *allocator) allocate(size units.Bytes, stream cuda.Stream) (units.Address, error) {
	if err := a.prepare(stream); err != nil {
		return 0, err
	}
	slot, err := a.step(trace.Event{Op: trace.Alloc, Size: size, Stream: trace.Stream(stream)})
	if errors.Is(err, hw.ErrOutOfMemory) {
		inUse, pool := a.usage()
		return 0, fmt.Errorf("CUDA out of memory. Tried to allocate %v. The allocsim policy %s holds %v, of which %v is in use: %w",
			size, a.spec, pool, inUse, err)
	}
	if err != nil {
		return 0, err
	}
	b := &a.blocks[slot]
	if b.scattered {
		return 0, errors.Join(fmt.Errorf("%s places a block in several pieces, and a tensor must be contiguous", a.spec), a.device.Free(slot))
	}
	a.slotAt[b.Address] = slot
	inUse, pool := a.usage()
	a.recentInUse, a.recentPool = max(a.recentInUse, inUse), max(a.recentPool, pool)
	return b.Address, nil
}

// prepare refuses an allocation that cannot be served safely, and brings the policy up to date.
func (a *allocator) prepare(stream cuda.Stream) error {
	if a.fault != nil {
		return a.fault
	}
	if stream != 0 { // the default stream cannot be captured
		if capturing, err := a.gpu.Capturing(stream); err != nil {
			return err
		} else if capturing {
			return errCapture
		}
	}
	if err := a.completeFrees(); err != nil {
		return err
	}
	// The policy's timers and timeouts go by its clock, which follows the wall clock.
	return a.device.Advance(max(units.Nanos(time.Since(a.began))-a.device.Now(), 0))
}

// completeFrees gives the policy the freed blocks that other streams have finished with.
func (a *allocator) completeFrees() error {
	for i := 0; i < len(a.pending); {
		done, err := a.finished(&a.blocks[a.pending[i]])
		if done {
			_, err = a.step(trace.Event{Op: trace.FreeComplete, Slot: a.pending[i]}) // Vacated takes it off the list
		} else {
			i++
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *allocator) finished(b *block) (bool, error) {
	for _, event := range b.events {
		if done, err := a.gpu.Done(event); !done {
			return false, err
		}
	}
	return true, nil
}

// recordStream notes that a stream uses a block. Like PyTorch, it ignores memory that is not its own.
func (a *allocator) recordStream(address units.Address, stream cuda.Stream) {
	if slot, ok := a.slotAt[address]; ok {
		if b := &a.blocks[slot]; stream != b.stream.id && !slices.Contains(b.users, stream) {
			b.users = append(b.users, stream)
		}
	}
}

func (a *allocator) free(address units.Address) {
	if slot, ok := a.slotAt[address]; ok && a.fault == nil {
		delete(a.slotAt, address)
		a.fault = a.freeSlot(slot)
	}
}

func (a *allocator) freeSlot(slot trace.Slot) error {
	b := &a.blocks[slot]
	if len(b.users) == 0 {
		return a.device.Free(slot)
	}
	for _, stream := range b.users {
		event, err := a.gpu.Mark(stream)
		if err != nil {
			return err
		}
		b.events = append(b.events, event)
	}
	a.pending = append(a.pending, slot)
	_, err := a.step(trace.Event{Op: trace.FreeRequest, Slot: slot})
	return err
}

func (a *allocator) emptyCache() error {
	_, err := a.step(trace.Event{Op: trace.EmptyCache})
	return err
}

// stats are PJRT's, and the peaks that PyTorch's own functions report.
type stats struct {
	result.MemoryStats
	RecentInUse units.Bytes `json:"recent_peak_bytes_in_use"`
	RecentPool  units.Bytes `json:"recent_peak_pool_bytes"`
}

func (a *allocator) stats() stats { return stats{a.device.Stats(), a.recentInUse, a.recentPool} }

func (a *allocator) resetPeaks() { a.recentInUse, a.recentPool = a.usage() }

func (a *allocator) usage() (inUse, pool units.Bytes) {
	return a.device.InUse(), a.driver.Held()
}

func (a *allocator) Bind(step func(trace.Event) (trace.Slot, error)) { a.step = step }

func (a *allocator) Placed(slot trace.Slot, on trace.Stream, whole units.Extent, extents []units.Extent) {
	b := slots.At(&a.blocks, slot)
	if *b = (block{Extent: whole, scattered: extents != nil, stream: a.handovers.stream(cuda.Stream(on))}); !b.scattered {
		a.handovers.take(b.stream, whole)
	}
}

// Vacated waits for the block's other streams, since a policy that is short of memory completes frees early.
func (a *allocator) Vacated(slot trace.Slot) {
	b := &a.blocks[slot]
	if !b.scattered {
		a.handovers.leave(b.stream, b.Extent)
	}
	if len(b.events) == 0 {
		return
	}
	a.pending = slices.DeleteFunc(a.pending, func(s trace.Slot) bool { return s == slot })
	for _, event := range b.events {
		memory.Must(a.gpu.Await(event))
		memory.Must(a.gpu.Forget(event))
	}
}
