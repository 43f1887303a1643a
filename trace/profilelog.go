package trace

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/ledger"
	"github.com/allocsim/allocsim/internal/slots"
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
		header.warnf("The profile has no addresses, so each free is paired with the youngest live block of its size.")
	}
	if len(l.Older) > 0 {
		header.startsLate()
		if freed := l.olderFreed(); freed > 0 {
			header.warnf("Frees without an allocation (%d) are taken for blocks that were live from the start.", freed)
		}
	}
	if l.Unseen > 0 {
		header.warnf("%v was allocated before the profile and is never freed in it. Its blocks are unknown, "+
			"so it is replayed as pieces that pack without waste.", l.Unseen)
	}
	if l.Gaps > 0 {
		header.Recorded.Unverifiable = "the profile has lost events"
		header.warnf("The allocator's running total shows that the profile lacks events (gaps: %d), as when a thread is "+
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
func (l *profileLog) addLost(out *batcher, i int) {
	for ; len(l.unsent) > 0 && l.unsent[0].Before == i; l.unsent = l.unsent[1:] {
		l.change(out, Event{Time: l.entries[i].Time}, l.unsent[0].Kind, l.unsent[0].Block)
	}
}

func (l *profileLog) add(out *batcher, i int) {
	entry := &l.entries[i]
	if entry.Kind != ledger.Failure {
		l.change(out, Event{Time: entry.Time}, entry.Kind, l.BlockOf[i])
		return
	}
	slot := l.slots.Take()
	out.add(Event{Op: Alloc, Time: entry.Time, Size: entry.Size, Slot: slot, Failed: true})
	l.slots.Give(slot)
}

func (l *profileLog) change(out *batcher, e Event, kind ledger.Kind, block int32) {
	if kind == ledger.Alloc {
		l.slotOf[block] = l.slots.Take()
		e.Op, e.Size, e.Address = Alloc, l.Blocks[block].Size, l.Blocks[block].Address
	} else {
		l.slots.Give(l.slotOf[block])
		e.Op = Free
	}
	e.Slot = l.slotOf[block]
	out.add(e)
}

func (h *Header) warnf(format string, args ...any) {
	h.Warnings = append(h.Warnings, fmt.Sprintf(format, args...))
}

func (h *Header) startsLate() {
	if h.Recorded.Unverifiable == "" {
		h.Recorded.Unverifiable = "the profile starts mid-run, and does not show the layout of the pool at that time; " +
			"start the profiler before the first allocation"
	}
}

// deviceActivity is what the choice among a profile's devices goes by.
type deviceActivity struct {
	allocations int
	ranOut      bool
}

// pickProfiledDevice takes the device asked for, else one that ran out of memory, else the busiest.
func pickProfiledDevice(devices map[int]deviceActivity, asked *int, header *Header) (int, error) {
	numbers := slices.Sorted(maps.Keys(devices))
	names := make([]string, len(numbers))
	best := numbers[0]
	for i, number := range numbers {
		names[i] = strconv.Itoa(number)
		if d, b := devices[number], devices[best]; d.ranOut && !b.ranOut || d.ranOut == b.ranOut && d.allocations > b.allocations {
			best = number
		}
	}
	switch list := strings.Join(names, ", "); {
	case asked != nil && !slices.Contains(numbers, *asked):
		return 0, fmt.Errorf("it has no memory events for device %d, only for: %s", *asked, list)
	case asked != nil:
		best = *asked
	case len(numbers) > 1 && devices[best].ranOut:
		header.warnf("Of devices %s, this is %d, which ran out of memory; choose another with --device.", list, best)
	case len(numbers) > 1:
		header.warnf("Of devices %s, this is %d, the busiest; choose another with --device.", list, best)
	}
	header.Device = &best
	return best, nil
}
