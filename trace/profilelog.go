package trace

import (
	"slices"

	"github.com/allocsim/allocsim/internal/ledger"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace/internal/input"
)

// profileLog turns a profiler's memory events into a trace's, with the blocks that are older than
// the profile and the events that it lost.
type profileLog struct {
	*ledger.Ledger
	entries []ledger.Entry
	has     ledger.Has
	slots   slots.Pool[Slot]
	slotOf  []Slot // by block
	unsent  []ledger.Change
}

// newProfileLog takes entries in order, and fills in what the header has to say of them.
func newProfileLog(entries []ledger.Entry, has ledger.Has, header *Header) *profileLog {
	l := &profileLog{Ledger: ledger.Balance(entries, has), entries: entries, has: has}
	l.slotOf, l.unsent = make([]Slot, len(l.Blocks)), l.Lost
	for _, id := range l.Older {
		block := l.Blocks[id]
		l.slotOf[id] = l.slots.Take()
		header.Start.Blocks = append(header.Start.Blocks, Block{Address: block.Address, Size: block.Size, Held: block.Held})
	}
	header.Clock = HostClock
	header.Recorded.Addresses = has.Addresses && !slices.ContainsFunc(l.Lost, func(c ledger.Change) bool {
		return c.Kind == ledger.Alloc && l.Blocks[c.Block].Address == 0
	})
	l.explain(header)
	return l
}

func (l *profileLog) explain(header *Header) {
	if !l.has.Addresses {
		header.Recorded.Unverifiable = "the profile has no addresses"
		input.Warnf(header, "The profile has no addresses, so each free is paired with the youngest live block of its size.")
	}
	if len(l.Older) > 0 {
		startsLate(header)
		if freed := l.olderFreed(); freed > 0 {
			input.Warnf(header, "Frees without an allocation (%d) are taken for blocks that were live from the start.", freed)
		}
	}
	if l.Unseen > 0 {
		input.Warnf(header, "%v was allocated before the profile and is never freed in it. Its blocks are unknown, "+
			"so it is replayed as pieces that pack without waste.", l.Unseen)
	}
	if l.Gaps > 0 {
		header.Recorded.Unverifiable = "the profile has lost events"
		input.Warnf(header, "The allocator's running total shows that the profile lacks events (gaps: %d), as when a thread is "+
			"not traced. Allocations and frees were added to make up the difference.", l.Gaps)
	}
}

func (l *profileLog) olderFreed() int {
	older := make([]bool, len(l.Blocks))
	for _, block := range l.Older {
		older[block] = true
	}
	freed := 0
	for i, e := range l.entries {
		if e.Kind == ledger.Free && older[l.BlockOf[i]] {
			freed++
		}
	}
	return freed
}

// addLost adds the events that were lost just before entry i. Call it for each entry, before add.
func (l *profileLog) addLost(out *input.Batcher, i int) {
	for ; len(l.unsent) > 0 && l.unsent[0].Before == i; l.unsent = l.unsent[1:] {
		l.change(out, Event{Time: l.entries[i].Time}, l.unsent[0].Kind, l.unsent[0].Block)
	}
}

func (l *profileLog) add(out *input.Batcher, i int) {
	entry := &l.entries[i]
	if entry.Kind != ledger.Failure {
		l.change(out, Event{Time: entry.Time}, entry.Kind, l.BlockOf[i])
		return
	}
	slot := l.slots.Take()
	out.Add(Event{Op: Alloc, Time: entry.Time, Size: entry.Size, Slot: slot, Failed: true})
	l.slots.Give(slot)
}

func (l *profileLog) change(out *input.Batcher, e Event, kind ledger.Kind, block int32) {
	if kind == ledger.Alloc {
		l.slotOf[block] = l.slots.Take()
		e.Op, e.Size, e.Address = Alloc, l.Blocks[block].Size, l.Blocks[block].Address
	} else {
		l.slots.Give(l.slotOf[block])
		e.Op = Free
	}
	e.Slot = l.slotOf[block]
	out.Add(e)
}

func startsLate(h *Header) {
	if h.Recorded.Unverifiable == "" {
		h.Recorded.Unverifiable = "the profile starts mid-run, and does not show the layout of the pool at that time; " +
			"start the profiler before the first allocation"
	}
}

// countUse adds a profiler's memory event to its device's use.
func countUse(use *input.DeviceUse, kind ledger.Kind) {
	switch kind {
	case ledger.Alloc:
		use.Allocations++
	case ledger.Failure:
		use.RanOut = true
	}
}
