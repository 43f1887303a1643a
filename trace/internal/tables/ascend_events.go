package tables

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/allocator"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// ascendStep is an event of the block with a number, which has no slot yet.
type ascendStep struct {
	model.Event
	block int
	id    string
}

// ascendTrace completes the header and returns the events of one device's blocks.
func ascendTrace(blocks []*ascendBlock, header *model.Header) model.Source {
	var torchCalls, cannCalls []ascendCall
	for _, b := range blocks {
		if b.ofCANN() {
			cannCalls = append(cannCalls, b.calls...)
		} else {
			torchCalls = append(torchCalls, b.calls...)
		}
	}
	header.Recorded = model.Recorded{
		Policies:     allocator.Specs(allocator.Torch{Sizes: torchconf.DefaultSizes(), Ascend: true}),
		Profile:      allocator.AscendProfile,
		Unverifiable: "an operator_memory.csv has no addresses",
	}
	input.Warnf(header, "The sizes are those of the allocator's blocks, already rounded, and its settings are taken to be the defaults.")
	var a ascendTimeline
	hasTotals := !slices.ContainsFunc(torchCalls, func(c ascendCall) bool { return !c.hasTotal })
	header.Warnings = append(header.Warnings, a.add(torchCalls, hasTotals)...)
	for _, call := range torchCalls {
		header.Recorded.PeakPoolBytes = max(header.Recorded.PeakPoolBytes, call.pool)
	}
	if len(a.starting) > 0 {
		header.Start.PoolBytes = torchCalls[0].pool
	}
	if len(cannCalls) > 0 {
		// A release's total in that pool is the one before it, or after a whole group of them, so it is not used.
		a.add(cannCalls, false)
		input.Warnf(header, "Blocks of CANN's operators (cann::) come from a pool of their own, which the recorded peak pool leaves out. They are replayed with the others.")
	}
	header.Start.Blocks = a.starting
	return a.source()
}

// ascendTimeline gathers the events of several pools.
type ascendTimeline struct {
	steps    []ascendStep
	starting []model.Block
	live     pairing[int]
	// blocks counts those of the pools so far.
	blocks int
}

// add sorts one pool's calls and accounts for them. It returns what had to be assumed.
func (a *ascendTimeline) add(calls []ascendCall, hasTotals bool) (warnings []string) {
	ledger.Sort(calls, hasTotals)
	log := ledger.NewLog(calls, ledger.Has{Addresses: true, Totals: hasTotals})
	// A block that only the totals show is taken to be on the stream of the first call.
	streams := map[int32]model.Stream{}
	for i, call := range calls {
		streams[log.BlockOf[i]] = call.block.stream
	}
	streamOf := func(block int32) model.Stream {
		if stream, known := streams[block]; known {
			return stream
		}
		return calls[0].block.stream
	}
	step := func(op model.Op, time units.Nanos, block int32, id string) {
		e := model.Event{Op: op, Time: time, Stream: streamOf(block)}
		if op == model.Alloc {
			e.Size = log.Blocks[block].Size
		}
		a.steps = append(a.steps, ascendStep{e, a.blocks + int(block), id})
	}
	for _, block := range log.Initial {
		a.live.begin(a.blocks + int(block))
		a.starting = append(a.starting, model.Block{Size: log.Blocks[block].Size, Stream: streamOf(block)})
	}
	lost := log.Lost
	for i, call := range calls {
		for ; len(lost) > 0 && lost[0].Before == i; lost = lost[1:] {
			step([]model.Op{ledger.Alloc: model.Alloc, ledger.Free: model.Free}[lost[0].Kind], call.Time, lost[0].Block, "")
		}
		switch b := call.block; {
		case call.Kind == ledger.Alloc:
			step(model.Alloc, call.Time, log.BlockOf[i], b.operator+"@"+strconv.FormatInt(b.row, 10))
		case b.reusable > call.Time:
			step(model.FreeRequest, call.Time, log.BlockOf[i], "")
			step(model.FreeComplete, b.reusable, log.BlockOf[i], "")
		default:
			step(model.Free, call.Time, log.BlockOf[i], "")
		}
	}
	a.blocks += len(log.Blocks)
	return log.Warnings()
}

func (a *ascendTimeline) source() model.Source {
	slices.SortStableFunc(a.steps, func(x, y ascendStep) int { return cmp.Compare(x.Time, y.Time) })
	var out input.Batcher
	for _, s := range a.steps {
		if s.Op == model.Free || s.Op == model.FreeComplete {
			s.Slot, _ = a.live.end(s.block)
		} else {
			s.Slot, _ = a.live.begin(s.block) // a FreeRequest's block is live, and keeps its slot
		}
		out.AddNamed(s.Event, s.id)
	}
	return out.Source()
}
