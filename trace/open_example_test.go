package trace_test

import (
	"fmt"
	"log"

	"github.com/allocsim/allocsim/trace"
)

func ExampleOpen() {
	t, err := trace.Open("testdata/v1/events.csv", trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.Format, "with a peak of", t.Summary.PeakRequested)
	for batch, err := range t.Batches() {
		if err != nil {
			log.Fatal(err)
		}
		for _, e := range batch.Events {
			if e.Op == trace.Alloc && !e.Failed {
				fmt.Println(e.Op, e.Size)
			}
		}
	}
	// Output:
	// event-csv with a peak of 15.04 KiB
	// alloc 4 KiB
	// alloc 2 KiB
}
