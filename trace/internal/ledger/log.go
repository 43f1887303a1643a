package ledger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Log turns one device's entries into a trace's events, those that the profile lost included.
type Log struct {
	*Ledger
	entries []Entry
	has     Has
	slots   slots.Pool[model.Slot]
	slotOf  []model.Slot // by block
	// unsent are the lost changes that AddLost has yet to add.
	unsent []Change
}

// NewLog takes entries in the order that Sort gave them.
func NewLog[T Logged](list []T, has Has) *Log {
	entries := make([]Entry, len(list))
	for i := range list {
		entries[i] = list[i].entry()
	}
	l := &Log{Ledger: Balance(entries, has), entries: entries, has: has}
	l.slotOf, l.unsent = make([]model.Slot, len(l.Blocks)), l.Lost
	for _, block := range l.Initial {
		l.slotOf[block] = l.slots.Take()
	}
	return l
}

// StartBlocks returns the blocks that were live before the first entry.
func (l *Log) StartBlocks() (blocks []model.Block) {
	for _, id := range l.Initial {
		blocks = append(blocks, l.Blocks[id])
	}
	return blocks
}

// HasAddresses reports whether the address of every allocation is known.
func (l *Log) HasAddresses() bool {
	return l.has.Addresses && !slices.ContainsFunc(l.Lost, func(c Change) bool {
		return c.Kind == Alloc && l.Blocks[c.Block].Address == 0
	})
}

// Unverifiable returns why the addresses cannot be checked against a model, or "". usedPool says
// that the allocator had been in use before the profile, which the entries need not show.
func (l *Log) Unverifiable(usedPool bool) string {
	switch {
	case l.Gaps > 0:
		return "the profile has lost events"
	case !l.has.Addresses:
		return "the profile has no addresses"
	case usedPool || len(l.Initial) > 0:
		return "the profile starts mid-run, and does not show the layout of the pool at that time; " +
			"start the profiler before the first allocation"
	}
	return ""
}

// Warnings says what had to be assumed.
func (l *Log) Warnings() (warnings []string) {
	if !l.has.Addresses {
		warnings = append(warnings, "The profile has no addresses, so each free is paired with the youngest live block of its size.")
	}
	if l.initialFreed > 0 {
		warnings = append(warnings, fmt.Sprintf("Frees without an allocation (%d) are taken for blocks that were live from the start.", l.initialFreed))
	}
	if l.Unseen > 0 {
		warnings = append(warnings, fmt.Sprintf("%v was allocated before the profile and is never freed in it. Its blocks are unknown, "+
			"so it is replayed as pieces that pack without waste.", l.Unseen))
	}
	if l.Gaps > 0 {
		warnings = append(warnings, fmt.Sprintf("The allocator's running total shows that the profile lacks events (gaps: %d), as when a thread is "+
			"not traced. Allocations and frees were added to make up the difference.", l.Gaps))
	}
	return warnings
}

// AddLost adds the events that were lost just before entry i. Call it for each entry, before Add.
func (l *Log) AddLost(out *input.Batcher, i int) {
	for ; len(l.unsent) > 0 && l.unsent[0].Before == i; l.unsent = l.unsent[1:] {
		out.Add(l.event(l.entries[i].Time, l.unsent[0].Kind, l.unsent[0].Block))
	}
}

// Add adds the event of entry i.
func (l *Log) Add(out *input.Batcher, i int) {
	entry := &l.entries[i]
	if entry.Kind != Failure {
		out.Add(l.event(entry.Time, entry.Kind, l.BlockOf[i]))
		return
	}
	slot := l.slots.Take()
	out.Add(model.Event{Op: model.Alloc, Time: entry.Time, Size: entry.Size, Slot: slot, Stack: entry.Stack, Failed: true})
	l.slots.Give(slot)
}

func (l *Log) event(time units.Nanos, kind Kind, id int32) model.Event {
	if kind == Free {
		l.slots.Give(l.slotOf[id])
		return model.Event{Op: model.Free, Time: time, Slot: l.slotOf[id]}
	}
	l.slotOf[id] = l.slots.Take()
	block := &l.Blocks[id]
	return model.Event{Op: model.Alloc, Time: time, Slot: l.slotOf[id], Size: block.Size, Address: block.Address, Stack: block.Stack}
}

// Operators makes call stacks of the names of operators, each a single frame with no file.
type Operators struct {
	Stacks  [][]model.Frame
	numbers map[string]int32
}

// Stack returns the Entry.Stack of an operator, which is 0 if it has no name.
func (o *Operators) Stack(name string) int32 {
	if o.numbers == nil {
		o.numbers = map[string]int32{"": 0}
	}
	if _, known := o.numbers[name]; !known {
		o.Stacks = append(o.Stacks, []model.Frame{{Function: strings.ToValidUTF8(name, "\ufffd")}})
		o.numbers[name] = int32(len(o.Stacks))
	}
	return o.numbers[name]
}

// Count returns use with one more entry.
func Count(use input.DeviceUse, kind Kind) input.DeviceUse {
	if kind == Alloc {
		use.Allocations++
	}
	use.RanOut = use.RanOut || kind == Failure
	return use
}
