// Package ledger turns a profiler's log of allocations and frees into blocks with lifetimes.
//
// A profiler sees only part of a run, and not always every thread. But each entry carries the
// allocator's running total, which shows what was live before the log began, settles the order
// of simultaneous entries, and tells where entries were lost and how many bytes they moved.
package ledger

import (
	"cmp"
	"math"
	"slices"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Entry is one line of the log.
type Entry struct {
	Time    units.Nanos
	Address units.Address
	// Size is what was asked for, and Held what the allocator set aside.
	Size, Held units.Bytes
	// Total is the sum of Held over the live blocks, after the entry.
	Total  units.Bytes
	Thread int32
	// Stack is the model's, for a request whose operator is known.
	Stack int32
	Kind  Kind
}

// Kind says what an entry does.
type Kind uint8

// The kinds. A Failure changes nothing.
const (
	Alloc Kind = iota
	Free
	Failure
)

func (e Entry) before() units.Bytes {
	switch e.Kind {
	case Alloc:
		return e.Total - e.Held
	case Free:
		return e.Total + e.Held
	}
	return e.Total
}

// Has says which fields of the entries are filled in.
type Has struct{ Addresses, Totals bool }

// Change is an allocation or free that the log lacks. It happened before entry number Before.
type Change struct {
	Before int
	Block  int32
	Kind   Kind
}

// Ledger is a log with every block accounted for.
type Ledger struct {
	// Blocks are all the blocks of the run. One that only the totals show has no Address.
	Blocks []model.Block
	// BlockOf gives the block of each entry but a Failure.
	BlockOf []int32
	// Initial are the blocks that were live before the log: first those that only the totals show,
	// which hold Unseen bytes, then those that the log frees, by address.
	Initial []int32
	Unseen  units.Bytes
	// Lost are the changes that went unrecorded, in order, and Gaps counts the places where any did.
	Lost []Change
	Gaps int
	// initialFreed counts the entries that free one of Initial.
	initialFreed int
}

// lookBack bounds the searches for the best explanation of a gap, which keeps them linear.
const lookBack = 64

// never is the end of a block that the log neither frees nor overwrites.
const never = math.MaxInt

// fate is what becomes of a block.
type fate struct {
	end   int  // the entry that frees it, or that takes its address
	freed bool // whether the log has its free
	gone  bool
}

// gain is a rise in the totals before an entry, which no block accounts for yet.
type gain struct {
	before int
	bytes  units.Bytes
}

type balancer struct {
	Ledger
	entries []Entry
	fates   []fate
	gains   []gain // gains[0] is what was live before the log
	// overwritten are live blocks whose free must have been lost, as their address is used again.
	overwritten []int32
	// unfreed are the live blocks that the log never frees, by Held.
	unfreed map[units.Bytes][]int32
}

// Balance accounts for entries that are in order.
func Balance(entries []Entry, has Has) *Ledger {
	b := &balancer{entries: entries, gains: []gain{{}}, unfreed: map[units.Bytes][]int32{}}
	b.BlockOf = make([]int32, len(entries))
	if has.Addresses {
		b.pairByAddress()
	} else {
		b.pairBySize()
	}
	for i := range entries {
		if has.Totals {
			b.reconcile(i)
		}
		b.enter(i)
	}
	b.finish()
	return &b.Ledger
}

// unpaired is the BlockOf a free whose allocation the log lacks, until that has been placed.
const unpaired = -1

func (b *balancer) newBlock(block model.Block) int32 {
	b.Blocks = append(b.Blocks, block)
	b.fates = append(b.fates, fate{end: never})
	return int32(len(b.Blocks) - 1)
}

func blockOf(e *Entry) model.Block {
	return model.Block{Address: e.Address, Size: e.Size, Held: e.Held, Stack: e.Stack}
}

func (b *balancer) pairByAddress() {
	live := map[units.Address]int32{}
	for i := range b.entries {
		e := &b.entries[i]
		if e.Kind == Failure {
			continue
		}
		b.BlockOf[i] = unpaired
		if old, ok := live[e.Address]; ok {
			b.fates[old] = fate{end: i, freed: e.Kind == Free && b.Blocks[old].Held == e.Held}
			if b.fates[old].freed {
				b.BlockOf[i] = old
			}
			delete(live, e.Address)
		}
		if e.Kind == Alloc {
			b.BlockOf[i] = b.newBlock(blockOf(e))
			live[e.Address] = b.BlockOf[i]
		}
	}
}

// pairBySize gives a free the youngest live block of its size, since temporaries die young.
func (b *balancer) pairBySize() {
	live := map[units.Bytes][]int32{}
	for i := range b.entries {
		e := &b.entries[i]
		switch same := live[e.Held]; {
		case e.Kind == Alloc:
			b.BlockOf[i] = b.newBlock(blockOf(e))
			live[e.Held] = append(same, b.BlockOf[i])
		case e.Kind == Free && len(same) > 0:
			b.BlockOf[i], live[e.Held] = same[len(same)-1], same[:len(same)-1]
			b.fates[b.BlockOf[i]] = fate{end: i, freed: true}
		case e.Kind == Free:
			b.BlockOf[i] = unpaired
		}
	}
}

// reconcile explains the difference between the total before entry i and the one after the last.
func (b *balancer) reconcile(i int) {
	if i == 0 {
		b.gains[0].bytes = max(0, b.entries[0].before())
		return
	}
	gap := b.entries[i].before() - b.entries[i-1].Total
	if gap != 0 {
		b.Gaps++
	}
	if gap > 0 {
		b.gains = append(b.gains, gain{before: i, bytes: gap})
	} else if gap < 0 {
		b.loseFrees(i, -gap)
	}
}

// loseFrees frees blocks that add up to a fall in the totals: first those whose address is used
// again, then one of just that size, then part of a gain. Any other block whose free was lost ends
// when its address is used again.
func (b *balancer) loseFrees(i int, bytes units.Bytes) {
	suspects := b.overwritten[max(0, len(b.overwritten)-lookBack):]
	for _, exact := range []bool{true, false} {
		for _, block := range suspects {
			if held := b.Blocks[block].Held; !b.fates[block].gone && (held == bytes || !exact && held < bytes) {
				b.loseFree(i, block)
				bytes -= held
			}
		}
	}
	b.overwritten = b.overwritten[:len(b.overwritten)-len(suspects)+len(slices.DeleteFunc(suspects, b.isGone))]
	if same := b.unfreed[bytes]; len(same) > 0 {
		b.loseFree(i, same[len(same)-1])
		b.unfreed[bytes] = same[:len(same)-1]
	} else if from := b.gainFor(bytes); bytes > 0 && from.bytes >= bytes {
		b.loseFree(i, b.carve(from, model.Block{Size: bytes, Held: bytes}))
	}
}

func (b *balancer) isGone(block int32) bool { return b.fates[block].gone }

func (b *balancer) loseFree(before int, block int32) {
	b.fates[block].gone = true
	b.Lost = append(b.Lost, Change{Before: before, Block: block, Kind: Free})
}

// gainFor returns where a block whose allocation is missing most likely came from: a recent gain of just
// its size, else the latest that can hold it, else the time before the log.
func (b *balancer) gainFor(held units.Bytes) *gain {
	best := &b.gains[0]
	for i := len(b.gains) - 1; i > 0 && i >= len(b.gains)-lookBack; i-- {
		if l := &b.gains[i]; l.bytes == held {
			return l
		} else if l.bytes > held && best.before == 0 {
			best = l
		}
	}
	return best
}

// carve makes a block out of part of a gain.
func (b *balancer) carve(from *gain, block model.Block) int32 {
	from.bytes = max(0, from.bytes-block.Held)
	id := b.newBlock(block)
	if from.before == 0 {
		b.Initial = append(b.Initial, id)
	} else {
		b.Lost = append(b.Lost, Change{Before: from.before, Block: id, Kind: Alloc})
	}
	return id
}

// enter places the block of a free without an allocation, and notes blocks that are never freed.
func (b *balancer) enter(i int) {
	e := &b.entries[i]
	switch block := b.BlockOf[i]; {
	case e.Kind == Free && block == unpaired:
		from := b.gainFor(e.Held)
		if b.BlockOf[i] = b.carve(from, blockOf(e)); from.before == 0 {
			b.initialFreed++
		}
	case e.Kind != Alloc || b.fates[block].freed:
	case b.fates[block].end == never:
		b.unfreed[e.Held] = append(b.unfreed[e.Held], block)
	default:
		b.overwritten = append(b.overwritten, block)
	}
}

func (b *balancer) finish() {
	for _, block := range b.overwritten {
		if !b.isGone(block) {
			b.loseFree(b.fates[block].end, block)
			b.Gaps++
		}
	}
	b.Unseen = b.gains[0].bytes
	for i := range b.gains {
		b.split(&b.gains[i])
	}
	slices.SortStableFunc(b.Initial, func(x, y int32) int { return cmp.Compare(b.Blocks[x].Address, b.Blocks[y].Address) })
	// No block is allocated and freed before the same entry, so frees can go first, which keeps the
	// peak from being overstated.
	slices.SortStableFunc(b.Lost, func(x, y Change) int {
		return cmp.Or(cmp.Compare(x.Before, y.Before), cmp.Compare(y.Kind, x.Kind))
	})
}

// split turns memory whose blocks the log never shows into pieces that are a power of two long.
// Every policy packs those without waste, where one huge block would favour some and ruin others.
func (b *balancer) split(l *gain) {
	piece, most := 32*units.MiB, units.Bytes(4096)
	if l.before > 0 {
		most = 4 // there may be a gap at every entry
	}
	for l.bytes/piece > most {
		piece *= 2
	}
	for l.bytes > 0 {
		size := min(piece, l.bytes)
		b.carve(l, model.Block{Size: size, Held: size})
	}
}
