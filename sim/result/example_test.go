package result_test

import (
	"fmt"
	"os"

	"github.com/allocsim/allocsim/sim/result"
)

// Records usually come from sim.Run.
func ExampleCreate() {
	dir, _ := os.MkdirTemp("", "results")
	defer func() { _ = os.RemoveAll(dir) }()

	var record result.Record
	record.Run.RunID, record.Run.Spec, record.Run.PeakPoolBytes = "1", "tlsf", 4096

	w, err := result.Create(dir)
	if err != nil {
		panic(err)
	}
	defer w.Discard()
	w.About.Title = "One run"
	if err := w.Add(record); err != nil {
		panic(err)
	}
	if err := w.Close(); err != nil {
		panic(err)
	}

	folder, err := result.Read(dir)
	if err != nil {
		panic(err)
	}
	fmt.Println(folder.About.Title, folder.Runs[0].Spec)
	// Output: One run tlsf
}

func ExampleRead() {
	folder, err := result.Read("testdata/v1")
	if err != nil {
		panic(err)
	}
	for _, run := range folder.Runs {
		samples, err := folder.Timeline(run.RunID)
		if err != nil {
			panic(err)
		}
		fmt.Println(run.RunID, "has", len(samples), "samples")
	}
	// Output:
	// run0 has 3 samples
	// run1 has 3 samples
}
