// Package replayable tells a trace with a history from one that was recorded without.
package replayable

import (
	"cmp"
	"fmt"

	"github.com/allocsim/allocsim/trace/model"
)

const howToRecord = `%s has no allocation in its history, so there is nothing to replay.
To record one in PyTorch, turn the history on before the work starts:

    torch.cuda.memory._record_memory_history(max_entries=1_000_000)
    ...  # the steps to study
    torch.cuda.memory._dump_snapshot("snapshot.pickle")

docs/recording.md has the lines for JAX, torch.profiler and RMM`

// Check refuses a trace that asks for no memory, and shows how to record one that does.
func Check(t *model.Trace) error {
	reserves := t.Summary.Slots > len(t.Start.Blocks)
	if t.Summary.Allocations > 0 || t.Summary.Failures > 0 || reserves {
		return nil
	}
	return fmt.Errorf(howToRecord, cmp.Or(t.Path, t.Name))
}
