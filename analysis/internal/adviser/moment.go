package adviser

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// listed is how many blocks and source lines an Advice names.
const listed = 5

// origin is where a live block came from.
type origin struct {
	id      string
	ordinal int64
	stack   int32
}

func (o origin) name() string { return cmp.Or(plaintext.Valid(o.id), strconv.FormatInt(o.ordinal, 10)) }

func describe(t *trace.Trace, state sim.State, request *int64) (advice.Moment, error) {
	origins, err := originsAt(t, state.Event)
	if err != nil {
		return advice.Moment{}, err
	}
	m := advice.Moment{Event: state.Event, PinningBlocks: []advice.Pin{}, LargestHolders: []advice.Holder{}}
	if request != nil {
		m.FailedRequest = new(units.Bytes(*request))
	}
	// Many blocks share a stack, so each is searched once. Stack 0 stands for none.
	sources, holders := map[int32]*string{0: nil}, map[string]int{}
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
			source, known := sources[from.stack]
			if !known {
				source = sourceLine(t.Stacks[from.stack-1])
				sources[from.stack] = source
			}
			if pinned := holes[i] + holes[i+1]; pinned > 0 {
				m.PinningBlocks = append(m.PinningBlocks, advice.Pin{ID: from.name(), Size: block.Requested, Pinned: pinned, Source: source})
			}
			addHolder(&m, holders, source, from, block.Requested)
		}
	}
	// Two blocks share each hole; the smaller is the likelier to have been put there by chance.
	slices.SortStableFunc(m.PinningBlocks, func(a, b advice.Pin) int { return cmp.Or(cmp.Compare(b.Pinned, a.Pinned), cmp.Compare(a.Size, b.Size)) })
	slices.SortStableFunc(m.LargestHolders, func(a, b advice.Holder) int { return cmp.Compare(b.Bytes, a.Bytes) })
	m.PinningBlocks = m.PinningBlocks[:min(listed, len(m.PinningBlocks))]
	m.LargestHolders = m.LargestHolders[:min(listed, len(m.LargestHolders))]
	return m, nil
}

// addHolder counts a block towards its source line, or as a holder of its own if it has none.
func addHolder(m *advice.Moment, bySource map[string]int, source *string, from origin, size units.Bytes) {
	if source == nil {
		m.LargestHolders = append(m.LargestHolders, advice.Holder{ID: new(from.name()), Bytes: size, Blocks: 1})
		return
	}
	i, seen := bySource[*source]
	if !seen {
		i = len(m.LargestHolders)
		bySource[*source], m.LargestHolders = i, append(m.LargestHolders, advice.Holder{Source: source})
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

// originsAt returns, for each slot, the last block that took it up to and including an event.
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

// peakOfHeldBytes returns the peak of the bytes that the program has not asked to free, failed requests
// included. Deferred frees are left out, since an allocator under pressure waits for them.
func peakOfHeldBytes(t *trace.Trace) (units.Bytes, error) {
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

var (
	// Stacks may hold C++ frames too. A notebook's cells have names of their own.
	pythonFile  = regexp.MustCompile(`\.(py|ipynb)$|^<(ipython|stdin|string)`)
	libraryFile = regexp.MustCompile(`(?i)(^|[/\\])((site|dist)-packages|lib(64)?[/\\]python[\d.]*|torch|torch_npu)[/\\]`)
)

// sourceLine names the user's own line in a stack: the innermost frame of Python outside installed
// packages; failing that, of any Python; failing that, any frame with a line; or else nil.
func sourceLine(stack []trace.Frame) *string {
	for _, suits := range []func(trace.Frame) bool{
		func(f trace.Frame) bool { return pythonFile.MatchString(f.File) && !libraryFile.MatchString(f.File) },
		func(f trace.Frame) bool { return pythonFile.MatchString(f.File) },
		func(f trace.Frame) bool { return f.Line > 0 },
	} {
		if i := slices.IndexFunc(stack, suits); i >= 0 {
			return new(fmt.Sprintf("%s:%d in %s", stack[i].File, stack[i].Line, stack[i].Function))
		}
	}
	return nil
}
