package model

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/units"
)

// soundEvents allocates and frees a few slots at random.
func soundEvents(t *rapid.T) (events []Event) {
	start := rapid.SampledFrom([]units.Nanos{math.MinInt64, -5, 0, math.MaxInt64 - 100}).Draw(t, "start")
	var live [4]bool
	for i, slot := range rapid.SliceOfN(rapid.IntRange(0, len(live)-1), 20, 60).Draw(t, "slots") {
		e := Event{Op: Free, Slot: Slot(slot), Time: start + units.Nanos(i)}
		if live[slot] = !live[slot]; live[slot] {
			e.Op, e.Size = Alloc, units.Bytes(1+i%3)
		}
		events = append(events, e)
	}
	return events
}

func TestSkipPlainAgreesWithStep(t *testing.T) {
	changes := []func(*Event){
		func(e *Event) { e.Time -= 2 }, func(e *Event) { e.Time += MaxTime }, func(e *Event) { e.Work = 1 },
		func(e *Event) { e.Slot = -1 }, func(e *Event) { e.Slot++ }, func(e *Event) { e.Op++ }, func(e *Event) { e.Op-- },
		func(e *Event) { e.Size = 0 }, func(e *Event) { e.Size = -1 }, func(e *Event) { e.Size = units.MaxBytes },
		func(e *Event) { e.Size += units.MaxBytes }, func(e *Event) { e.Failed = true }, func(e *Event) { e.Place = Restored + 1 },
		func(e *Event) { e.Stream++ }, func(e *Event) { e.Stack++ }, func(e *Event) { e.Stack-- },
	}
	rapid.Check(t, func(t *rapid.T) {
		batch := &Batch{Events: soundEvents(t)}
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(batch.Events)-1), 0, 3).Draw(t, "changed") {
			rapid.SampledFrom(changes).Draw(t, "change")(&batch.Events[len(batch.Events)-1-i])
		}
		var fast, plain validator
		var want error
		for i := 0; i < len(batch.Events) && want == nil; i++ {
			if err := plain.step(batch, &batch.Events[i]); err != nil {
				want = fmt.Errorf("event %d (%v): %w", i, batch.Events[i].Op, err)
			} else {
				plain.summary.Events++
			}
		}
		require.Equal(t, want, fast.add(batch))
		require.Equal(t, plain, fast)
	})
}

func TestBatchesOfALentSourceCanBeKept(t *testing.T) {
	source := func(yield func(*Batch, error) bool) {
		batch := &Batch{Events: make([]Event, 1), IDs: make([]string, 1)}
		for slot := range Slot(3) {
			if batch.Events[0], batch.IDs[0] = (Event{Op: Alloc, Slot: slot, Size: 1}), fmt.Sprint(slot); !yield(batch, nil) {
				return
			}
		}
	}
	for _, budget := range []units.Bytes{1, units.MiB} {
		trace, err := NewWith(&Header{}, source, Options{Budget: budget, Lent: true})
		require.NoError(t, err)
		var kept []*Batch
		for batch, err := range trace.Batches() {
			require.NoError(t, err)
			kept = append(kept, batch)
		}
		require.Len(t, kept, 3)
		for i, batch := range kept {
			require.Equal(t, &Batch{Events: []Event{{Op: Alloc, Slot: Slot(i), Size: 1}}, IDs: []string{fmt.Sprint(i)}}, batch)
		}
	}
}
