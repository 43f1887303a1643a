package live

import (
	"cmp"
	"context"
	"slices"

	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/live/internal/memory"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// replayer implements backend.Replayer. All its work on the device is queued on one stream.
type replayer struct {
	*memory.Memory
	device *cuda.Device
	stream cuda.Stream
	watch  stopwatch
	blocks []block // by slot
	placed uint64
	// staging has a size only if the policy moves data. It lies outside the policy's pool.
	staging units.Extent
	// pattern is nil unless the run is checked.
	pattern *pattern
}

// block is a live block, or has no extents.
type block struct {
	extents []units.Extent
	seed    uint64
	// destination and copied are set during a background move.
	destination units.Address
	copied      cuda.Event
}

func newReplayer(ctx context.Context, device *cuda.Device, config sim.Config) (r *replayer, err error) {
	r = &replayer{Memory: memory.New(device), device: device, watch: stopwatch{ctx: ctx}}
	if r.stream, err = device.NewStream(); err != nil {
		return nil, err
	}
	if config.Policy.Traits().MovesData {
		r.staging.Size = backend.StagingSize
		if r.staging.Address, err = r.Alloc(r.staging.Size); err != nil {
			return nil, err
		}
		// The driver loads its copying code at the first copy, which a real job has long since made.
		half := units.Extent{Address: r.staging.Address, Size: r.staging.Size / 2}
		if err = cmp.Or(device.Copy(r.stream, half, half.End()), device.Synchronize()); err != nil {
			return nil, err
		}
	}
	if config.Check {
		r.pattern, err = newPattern(device, r.stream, r.Memory)
	}
	return r, err
}

func (r *replayer) close() error {
	r.device.OnCall = nil
	return cmp.Or(r.Close(), r.device.CloseStream(r.stream))
}

func (r *replayer) Attach(progress func() (int64, units.Nanos)) {
	r.watch.start(progress)
	r.device.OnCall = r.watch.driverCall
}

func (r *replayer) Enter() { r.watch.enter() }

func (r *replayer) Leave(op trace.Op, size units.Bytes) { r.watch.leave(op, size) }

func (r *replayer) Placed(slot trace.Slot, _ trace.Stream, whole units.Extent, extents []units.Extent) {
	b := slots.At(&r.blocks, slot)
	if b.extents = append(b.extents[:0], extents...); extents == nil {
		b.extents = append(b.extents, whole)
	}
	b.seed = r.newSeed()
	r.fill(b)
}

func (r *replayer) Vacated(slot trace.Slot) {
	b := &r.blocks[slot]
	r.verify(b, "when it is freed")
	if b.copied != 0 {
		memory.Must(r.device.Forget(b.copied)) // the copy runs on, ahead of whatever next uses its destination
	}
	b.extents, b.copied = b.extents[:0], 0
}

func (r *replayer) End() {
	for i := range r.blocks {
		r.verify(&r.blocks[i], "at the end")
	}
}

// Remap first fills the idle pages with a pattern, to check that the same memory arrives.
func (r *replayer) Remap(from units.Extent, to units.Address) {
	idle := block{extents: []units.Extent{from}, seed: r.newSeed()}
	r.fill(&idle)
	r.Memory.Remap(from, to)
	idle.extents[0].Address = to
	r.verify(&idle, "after a remap")
}

func (r *replayer) Moved(slot trace.Slot, to units.Address) {
	r.watch.keepPace()
	b := &r.blocks[slot]
	r.copy(b.extents[0], to)
	memory.Must(r.device.Synchronize())
	b.extents[0].Address = to
	r.verify(b, "after a move")
}

func (r *replayer) MoveStarted(slot trace.Slot, to units.Address) {
	r.watch.keepPace()
	b := &r.blocks[slot]
	r.copy(b.extents[0], to)
	copied, err := r.device.Mark(r.stream)
	memory.Must(err)
	b.destination, b.copied = to, copied
}

func (r *replayer) MoveEnded(slot trace.Slot) {
	r.watch.keepPace()
	b := &r.blocks[slot]
	memory.Must(cmp.Or(r.device.Await(b.copied), r.device.Forget(b.copied)))
	b.extents[0].Address, b.copied = b.destination, 0
	r.verify(b, "after a move in the background")
}

// copy queues a move. The driver cannot copy between places that overlap, so such a move goes in
// pieces, each before its place is overwritten: directly if the distance allows long pieces, and
// otherwise by way of the staging buffer.
func (r *replayer) copy(from units.Extent, to units.Address) {
	distance := max(from.Address, to).Sub(min(from.Address, to))
	length, staged := backend.Pieces(from.Size, distance)
	var offsets []units.Bytes
	for offset := units.Bytes(0); offset < from.Size; offset += length {
		offsets = append(offsets, offset)
	}
	if to > from.Address {
		slices.Reverse(offsets)
	}
	for _, offset := range offsets {
		piece := units.Extent{Address: from.Address.Add(offset), Size: min(length, from.Size-offset)}
		if staged {
			memory.Must(r.device.Copy(r.stream, piece, r.staging.Address))
			piece.Address = r.staging.Address
		}
		memory.Must(r.device.Copy(r.stream, piece, to.Add(offset)))
	}
}

// newSeed leaves room for each of a block's words to have a seed of its own.
func (r *replayer) newSeed() uint64 {
	r.placed++
	return r.placed << 36
}

func (r *replayer) fill(b *block) {
	if r.pattern != nil {
		r.watch.aside(func() { memory.Must(r.pattern.fill(b.extents, b.seed)) })
	}
}

func (r *replayer) verify(b *block, when string) {
	if r.pattern != nil && len(b.extents) > 0 {
		r.watch.aside(func() { memory.Must(r.pattern.verify(b.extents, b.seed, when)) })
	}
}
