package advice

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// listed is how many blocks and source lines an Advice names.
const listed = 5

// Moment is the pool at the failure or, for a job that fits, at the peak of requested bytes.
type Moment struct {
	Event         int64        `json:"event"`
	FailedRequest *units.Bytes `json:"failed_request_bytes"`
	// Live is what the program had asked for and not yet freed, and Reserved what the allocator held.
	Live        units.Bytes `json:"live_bytes"`
	Reserved    units.Bytes `json:"reserved_bytes"`
	LargestHole units.Bytes `json:"largest_hole_bytes"`
	// PinningBlocks are the live blocks with the most free memory right beside them, which can
	// neither be joined nor returned while they live.
	PinningBlocks []Pin `json:"pinning_blocks"`
	// LargestHolders are the source lines whose blocks hold the most.
	LargestHolders []Holder `json:"largest_holders"`
}

// Pin is a live block and the free memory beside it.
type Pin struct {
	ID     string      `json:"id"`
	Size   units.Bytes `json:"size_bytes"`
	Pinned units.Bytes `json:"pinned_bytes"`
	// Source is the user's own line that made the block, if the trace has stacks.
	Source *string `json:"source"`
}

// Holder is the live blocks of one source line. Without stacks, each block is a holder of its own,
// with an ID.
type Holder struct {
	Source *string     `json:"source"`
	ID     *string     `json:"id"`
	Bytes  units.Bytes `json:"bytes"`
	Blocks int         `json:"blocks"`
}

// origin is where a live block came from.
type origin struct {
	id      string
	ordinal int64
	stack   int32
}

func (o origin) name() string { return cmp.Or(o.id, strconv.FormatInt(o.ordinal, 10)) }

func describe(t *trace.Trace, state sim.State, request *int64) (Moment, error) {
	origins, err := originsAt(t, state.Event)
	if err != nil {
		return Moment{}, err
	}
	m := Moment{Event: state.Event, PinningBlocks: []Pin{}, LargestHolders: []Holder{}}
	if request != nil {
		m.FailedRequest = new(units.Bytes(*request))
	}
	sources, holders := sourceLines{trace: t}, map[string]int{}
	for _, region := range state.Regions {
		m.Reserved += region.Size
		holes := holesOf(region)
		m.LargestHole = max(m.LargestHole, slices.Max(holes))
		for i, block := range region.Blocks {
			if block.Slot < 0 {
				continue
			}
			m.Live += block.Requested
			from := origins[block.Slot]
			source := sources.of(from.stack)
			if pinned := holes[i] + holes[i+1]; pinned > 0 {
				m.PinningBlocks = append(m.PinningBlocks, Pin{ID: from.name(), Size: block.Requested, Pinned: pinned, Source: source})
			}
			m.hold(holders, source, from, block.Requested)
		}
	}
	// Two blocks share each hole; the smaller is the likelier to have been put there by chance.
	slices.SortStableFunc(m.PinningBlocks, func(a, b Pin) int { return cmp.Or(cmp.Compare(b.Pinned, a.Pinned), cmp.Compare(a.Size, b.Size)) })
	slices.SortStableFunc(m.LargestHolders, func(a, b Holder) int { return cmp.Compare(b.Bytes, a.Bytes) })
	m.PinningBlocks, m.LargestHolders = first(m.PinningBlocks, listed), first(m.LargestHolders, listed)
	return m, nil
}

func (m *Moment) hold(bySource map[string]int, source *string, from origin, size units.Bytes) {
	if source == nil {
		m.LargestHolders = append(m.LargestHolders, Holder{ID: new(from.name()), Bytes: size, Blocks: 1})
		return
	}
	i, seen := bySource[*source]
	if !seen {
		i = len(m.LargestHolders)
		bySource[*source], m.LargestHolders = i, append(m.LargestHolders, Holder{Source: source})
	}
	m.LargestHolders[i].Bytes += size
	m.LargestHolders[i].Blocks++
}

// holesOf returns the free bytes below each block of a region, and last those above them all.
func holesOf(region sim.Region) []units.Bytes {
	holes, at := make([]units.Bytes, 0, len(region.Blocks)+1), region.Address
	for _, block := range region.Blocks {
		holes, at = append(holes, block.Address.Sub(at)), block.End()
	}
	return append(holes, region.End().Sub(at))
}

func first[T any](items []T, n int) []T { return items[:min(n, len(items))] }

// originsAt returns, by slot, the latest block that had each slot by an event.
func originsAt(t *trace.Trace, last int64) ([]origin, error) {
	origins := make([]origin, t.Summary.Slots)
	for i, block := range t.Start.Blocks {
		origins[i] = origin{id: block.ID, ordinal: int64(i), stack: block.Stack}
	}
	event, ordinal := int64(0), int64(len(t.Start.Blocks))
	for batch, err := range t.Batches() {
		if err != nil {
			return nil, err
		}
		for i, e := range batch.Events {
			if event++; event > last+1 {
				return origins, nil
			}
			if e.Op != trace.Alloc && e.Op != trace.Reserve {
				continue
			}
			if origins[e.Slot] = (origin{ordinal: ordinal, stack: e.Stack}); batch.IDs != nil {
				origins[e.Slot].id = batch.IDs[i]
			}
			ordinal++
		}
	}
	return origins, nil
}

// firmPeak returns the peak of the bytes that the program has not asked to free, failed requests
// included. Deferred frees are left out, since an allocator under pressure waits for them.
func firmPeak(t *trace.Trace) (units.Bytes, error) {
	sizes := make([]units.Bytes, t.Summary.Slots)
	var live units.Bytes
	for i, block := range t.Start.Blocks {
		if !block.Pending {
			sizes[i], live = block.Size, live+block.Size
		}
	}
	peak := live
	for batch, err := range t.Batches() {
		if err != nil {
			return 0, err
		}
		for _, e := range batch.Events {
			switch e.Op {
			case trace.Alloc, trace.Reserve:
				if peak = max(peak, live+e.Size); !e.Failed {
					sizes[e.Slot], live = e.Size, live+e.Size
				}
			case trace.Free, trace.FreeRequest, trace.Release:
				live -= sizes[e.Slot]
			}
		}
	}
	return peak, nil
}
