package trace_test

import (
	"fmt"
	"log"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func ExampleOpen() {
	t, err := trace.Open("testdata/v1/events.csv", trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.Format, "with a peak of", t.Summary.PeakRequested)
	// Output: event-csv with a peak of 15.04 KiB
}

// A free has only its block's slot, so a table by slot keeps what is known of each live block.
func ExampleTrace_Batches() {
	t, err := trace.Open("testdata/v1/events.csv", trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	sizes := make([]units.Bytes, t.Summary.Slots)
	for slot, block := range t.Start.Blocks {
		sizes[slot] = block.Size
	}
	for batch, err := range t.Batches() {
		if err != nil {
			log.Fatal(err)
		}
		for _, e := range batch.Events {
			switch e.Op {
			case trace.Alloc, trace.Reserve:
				sizes[e.Slot] = e.Size
			case trace.Free, trace.FreeComplete, trace.Release:
				fmt.Println(e.Op, sizes[e.Slot])
			}
		}
	}
	// Output:
	// free_complete 500 B
	// release 64 B
	// free_complete 2 KiB
	// free 1000 B
}

func ExampleNew() {
	batch := &trace.Batch{Events: []trace.Event{
		{Op: trace.Alloc, Slot: 0, Size: 3 * units.MiB},
		{Op: trace.Alloc, Slot: 1, Size: units.MiB},
		{Op: trace.Free, Slot: 0},
		{Op: trace.Alloc, Slot: 0, Size: 2 * units.MiB},
	}}
	t, err := trace.New(&trace.Header{Name: "three blocks"}, func(yield func(*trace.Batch, error) bool) {
		yield(batch, nil)
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.Summary.Allocations, "allocations, with a peak of", t.Summary.PeakRequested)
	// Output: 3 allocations, with a peak of 4 MiB
}
