package ledger

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/units"
)

var everything = Has{Addresses: true, Totals: true}

func entry(kind Kind, address units.Address, held, total units.Bytes) Entry {
	return Entry{Kind: kind, Address: address, Size: held, Held: held, Total: total}
}

// totals follows a ledger, checks each block's life, and returns what is live after each entry.
func totals(t require.TestingT, entries []Entry, l *Ledger) []units.Bytes {
	live, sum := map[int32]bool{}, units.Bytes(0)
	change := func(kind Kind, block int32) {
		require.Equal(t, kind == Free, live[block], "block %d", block)
		if live[block] = kind == Alloc; kind == Alloc {
			sum += l.Blocks[block].Held
		} else {
			sum -= l.Blocks[block].Held
		}
	}
	for _, block := range l.Initial {
		change(Alloc, block)
	}
	var after []units.Bytes
	lost := l.Lost
	for i, e := range entries {
		for ; len(lost) > 0 && lost[0].Before == i; lost = lost[1:] {
			change(lost[0].Kind, lost[0].Block)
		}
		if e.Kind != Failure {
			change(e.Kind, l.BlockOf[i])
		}
		after = append(after, sum)
	}
	require.Empty(t, lost)
	return after
}

func TestTheTotalsAreMet(t *testing.T) {
	for name, c := range map[string]struct {
		entries       []Entry
		initial, gaps int
		unseen        units.Bytes
	}{
		"initial blocks": {[]Entry{entry(Alloc, 1, 10, 110), entry(Free, 2, 30, 80)}, 2, 0, 70},
		"a lost free whose address is used again": {
			[]Entry{entry(Alloc, 1, 10, 10), entry(Alloc, 2, 10, 20), entry(Alloc, 3, 5, 15), entry(Alloc, 1, 7, 22)}, 0, 1, 0},
		"a lost free of a block never seen again": {[]Entry{entry(Alloc, 1, 10, 10), entry(Alloc, 2, 4, 4)}, 0, 1, 0},
		"a lost free of an initial block":         {[]Entry{entry(Alloc, 1, 10, 110), entry(Alloc, 2, 4, 84)}, 2, 1, 70},
		"a lost allocation that is freed": {
			[]Entry{entry(Alloc, 1, 10, 110), entry(Alloc, 2, 4, 144), entry(Free, 3, 30, 114)}, 1, 1, 100},
		"a lost allocation that stays": {[]Entry{entry(Alloc, 1, 10, 10), entry(Free, 1, 10, 50)}, 0, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			l := Balance(c.entries, everything)
			for i, total := range totals(t, c.entries, l) {
				assert.Equal(t, c.entries[i].Total, total, "after entry %d", i)
			}
			assert.Len(t, l.Initial, c.initial)
			assert.Equal(t, c.gaps, l.Gaps)
			assert.Equal(t, c.unseen, l.Unseen)
		})
	}
}

func TestUnseenMemoryComesInPowersOfTwo(t *testing.T) {
	l := Balance([]Entry{entry(Alloc, 1, 1, 70*units.MiB+1)}, everything)
	var sizes []units.Bytes
	for _, block := range l.Initial {
		sizes = append(sizes, l.Blocks[block].Size/units.MiB)
	}
	assert.Equal(t, []units.Bytes{32, 32, 6}, sizes)
	assert.LessOrEqual(t, len(Balance([]Entry{entry(Alloc, 1, 1, units.MaxBytes)}, everything).Initial), 4097)
}

func TestWithoutAddressesAFreeTakesTheYoungestOfItsSize(t *testing.T) {
	l := Balance([]Entry{entry(Alloc, 0, 8, 0), entry(Alloc, 0, 8, 0), entry(Alloc, 0, 4, 0), entry(Free, 0, 8, 0), entry(Free, 0, 2, 0)}, Has{})
	assert.Equal(t, l.BlockOf[1], l.BlockOf[3])
	assert.Equal(t, []int32{l.BlockOf[4]}, l.Initial)
}

func TestTotalsSettleTies(t *testing.T) {
	// Taking the first entry that follows from 1, the 7, would leave the other two stranded.
	want := []Entry{entry(Alloc, 1, 1, 1), entry(Alloc, 2, 5, 6), entry(Free, 2, 5, 1), entry(Alloc, 2, 7, 8)}
	for i := range want {
		want[i].Thread, want[i].Time = int32(i), units.Nanos(min(i, 1))*units.Second
	}
	got := []Entry{want[3], want[2], want[0], want[1]}
	Sort(got, true)
	assert.Equal(t, want, got)
}

func TestTotalsOverruleOnlyClocksThatNearlyAgree(t *testing.T) {
	for skew, first := range map[units.Nanos]Kind{500: Alloc, units.Millisecond: Free} {
		entries := []Entry{entry(Alloc, 1, 1, 1), entry(Alloc, 2, 5, 6), entry(Free, 2, 5, 1)}
		entries[1].Time, entries[2].Time, entries[2].Thread = units.Second+skew, units.Second, 1
		Sort(entries, true)
		assert.Equal(t, first, entries[1].Kind)
		assert.LessOrEqual(t, entries[1].Time, entries[2].Time)
	}
}

// history draws a true log over a few addresses and sizes.
func history(t *rapid.T) []Entry {
	var entries []Entry
	var total units.Bytes
	live := map[units.Address]units.Bytes{}
	for i, address := range rapid.SliceOfN(rapid.IntRange(1, 8), 1, 60).Draw(t, "addresses") {
		e := entry(Free, units.Address(address), live[units.Address(address)], 0)
		if e.Held == 0 {
			e = entry(Alloc, e.Address, units.Bytes(rapid.IntRange(1, 6).Draw(t, "size")), 0)
			live[e.Address], total = e.Held, total+e.Held
		} else {
			live[e.Address], total = 0, total-e.Held
		}
		e.Total, e.Time = total, units.Nanos(i)*units.Second
		entries = append(entries, e)
	}
	return entries
}

func TestAnyTailOfAHistoryBalancesExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := history(t)
		entries = entries[rapid.IntRange(0, len(entries)-1).Draw(t, "start"):]
		shuffled := rapid.Permutation(entries).Draw(t, "file order")
		Sort(shuffled, true)
		require.Equal(t, entries, shuffled)
		l := Balance(entries, everything)
		require.Zero(t, l.Gaps)
		for i, total := range totals(t, entries, l) {
			require.Equal(t, entries[i].Total, total)
		}
	})
}

func TestAnyLossLeavesEveryBlockALife(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := slices.DeleteFunc(history(t), func(Entry) bool { return rapid.IntRange(0, 4).Draw(t, "lose") == 4 })
		totals(t, entries, Balance(entries, Has{Addresses: rapid.Bool().Draw(t, "addresses"), Totals: rapid.Bool().Draw(t, "totals")}))
	})
}
