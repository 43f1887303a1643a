package adviser

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// listed is how many blocks and source lines an Advice names.
const listed = 5

// scene is a Moment with what the search for causes needs besides.
type scene struct {
	advice.Moment
	// request is the one that failed or made the peak; it is zero if the trace starts at its peak.
	request origin.Block
	// largest is the largest request so far of each stream and pool.
	largest map[origin.Owner]origin.Block
	// holding, pinning and waiting are the lines that have live, pinned and pending memory.
	holding, pinning, waiting sites
}

func (a *adviser) describe(state sim.State, request *int64) (*scene, error) {
	t, c := a.Config.Trace, origin.Start(a.Config.Trace)
	s := &scene{
		Moment:  advice.Moment{Event: state.Event, PinningBlocks: []advice.Pin{}, LargestHolders: []advice.Holder{}},
		largest: map[origin.Owner]origin.Block{},
	}
	for _, b := range c.Blocks[:len(t.Start.Blocks)] {
		s.noteSize(&b)
	}
	recordedPool := t.Start.PoolBytes
	for c.Next(state.Event) {
		if b := c.Request(); b != nil && b.Held {
			s.noteSize(b)
		}
		recordedPool += growthOf(c.Event)
	}
	if err := c.Close(); err != nil {
		return nil, err
	}
	if b := c.Request(); b != nil {
		s.request = *b
	}
	if request != nil {
		s.FailedRequest = new(units.Bytes(*request))
	}
	for _, region := range state.Regions {
		s.addRegion(region, c.Blocks, a.sources)
	}
	// A failed request waits for pending frees. They are to blame only if it then has a hole that would do.
	if request != nil && s.LargestHole < *s.FailedRequest {
		state.Waited = nil
	}
	s.Accounting = account(state, c.Blocks, s.request.Owner, func(kind advice.Kind, b *origin.Block, bytes units.Bytes) {
		switch source := a.sources.Line(b.Stack); {
		case b.Filler && kind == advice.KindFull:
			s.Unattributed += bytes
		case b.Filler:
		case kind == advice.KindPinned:
			s.pinning.add(source, b, bytes)
		case kind == advice.KindPendingFrees:
			s.waiting.add(source, b, bytes)
		case source == "":
			s.LargestHolders = append(s.LargestHolders, advice.Holder{ID: new(b.Name()), Bytes: bytes, Blocks: 1})
			fallthrough
		default:
			s.holding.add(source, b, bytes)
		}
	})
	s.Live = s.Accounting.Live
	// A profile that starts mid-run tells the size of the real pool, which the replay packs tighter.
	if a.Run.Baseline && t.Start.PoolBytes > 0 && len(t.Start.Segments) == 0 && s.Reserved < recordedPool && recordedPool <= a.Memory {
		s.Accounting.Unseen, s.Reserved = recordedPool-s.Reserved, recordedPool
	}
	s.keepLargest()
	return s, nil
}

// growthOf returns what an event adds to the recorded allocator's pool.
func growthOf(e *trace.Event) units.Bytes {
	switch e.Op {
	case trace.SegmentAlloc, trace.SegmentMap:
		return e.Size
	case trace.SegmentFree, trace.SegmentUnmap:
		return -e.Size
	}
	return 0
}

func (s *scene) noteSize(b *origin.Block) {
	if b.Size > s.largest[b.Owner].Size {
		s.largest[b.Owner] = *b
	}
}

func (s *scene) addRegion(region sim.Region, blocks []origin.Block, sources *origin.Sources) {
	holes := holesOf(region)
	s.Reserved, s.LargestHole = s.Reserved+region.Size, max(s.LargestHole, slices.Max(holes))
	for i, block := range region.Blocks {
		if pinned := holes[i] + holes[i+1]; pinned > 0 && block.Slot >= 0 && !blocks[block.Slot].Filler {
			from := &blocks[block.Slot]
			s.PinningBlocks = append(s.PinningBlocks, advice.Pin{ID: from.Name(), Size: block.Requested, Pinned: pinned, Source: orNil(sources.Line(from.Stack))})
		}
	}
}

func (s *scene) keepLargest() {
	for _, site := range s.holding.list {
		if site.Source != nil {
			s.LargestHolders = append(s.LargestHolders, site.Holder)
		}
	}
	// Two blocks share each hole; the smaller is the likelier to have been put there by chance.
	slices.SortStableFunc(s.PinningBlocks, func(a, b advice.Pin) int { return cmp.Or(cmp.Compare(b.Pinned, a.Pinned), cmp.Compare(a.Size, b.Size)) })
	slices.SortStableFunc(s.LargestHolders, func(a, b advice.Holder) int { return cmp.Compare(b.Bytes, a.Bytes) })
	s.PinningBlocks = s.PinningBlocks[:min(listed, len(s.PinningBlocks))]
	s.LargestHolders = s.LargestHolders[:min(listed, len(s.LargestHolders))]
}

// sites adds up bytes by source line. The blocks that have no stack count as one line.
type sites struct {
	list     []*site
	bySource map[string]*site
}

type site struct {
	advice.Holder
	// stack is that of the block with the most bytes, which are most.
	stack int32
	most  units.Bytes
}

func (s *sites) add(source string, b *origin.Block, bytes units.Bytes) {
	at := s.bySource[source]
	if at == nil {
		if at = (&site{Holder: advice.Holder{Source: orNil(source)}}); s.bySource == nil {
			s.bySource = map[string]*site{}
		}
		s.bySource[source], s.list = at, append(s.list, at)
	}
	if at.Bytes, at.Blocks = at.Bytes+bytes, at.Blocks+1; bytes > at.most {
		at.stack, at.most = b.Stack, bytes
	}
}

// largest returns the largest sites, and a stack of the largest that has any.
func (s *sites) largest() (holders []advice.Holder, stack int32) {
	slices.SortStableFunc(s.list, func(a, b *site) int { return cmp.Compare(b.Bytes, a.Bytes) })
	for _, site := range s.list[:min(shown, len(s.list))] {
		if holders = append(holders, site.Holder); stack == 0 && site.Source != nil {
			stack = site.stack
		}
	}
	return holders, stack
}

func orNil(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// peakOfHeldBytes returns the peak of the bytes that the program has not asked to free, failed requests
// included. Deferred frees are left out, since an allocator under pressure waits for them.
func peakOfHeldBytes(t *trace.Trace) (units.Bytes, error) {
	var live units.Bytes
	c := origin.Start(t)
	for _, b := range c.Blocks {
		if b.Held {
			live += b.Size
		}
	}
	peak := live
	for c.Next(t.Summary.Events) {
		if b := c.Request(); b != nil {
			if peak = max(peak, live+b.Size); b.Held {
				live += b.Size
			}
		} else if b := c.Freed(); b != nil {
			live -= b.Size
		}
	}
	return peak, c.Close()
}
