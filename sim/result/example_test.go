package result_test

import (
	"fmt"
	"os"

	"github.com/allocsim/allocsim/sim/result"
)

// Records usually come from sim.Run.
func Example() {
	dir, _ := os.MkdirTemp("", "results")
	defer func() { _ = os.RemoveAll(dir) }()

	var record result.Record
	record.Run.RunID, record.Run.Spec, record.Run.PeakPoolBytes = "1", "tlsf", 4096
	record.Timeline = []result.Sample{{RunID: "1", Event: 1, PoolBytes: 4096}}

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
	run := folder.Runs[0]
	samples, err := folder.Timeline(run.RunID)
	fmt.Println(folder.About.Title, run.Spec, run.PeakPoolBytes, len(samples), err)
	// Output: One run tlsf 4096 1 <nil>
}
