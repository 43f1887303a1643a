// Package replayable tells a trace with a history from one that was recorded without.
package replayable

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/v1"

	"github.com/allocsim/allocsim/sim/result"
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

// ErrorRow returns the row of a run that never started, since its trace cannot be replayed. It adds
// the run's id and a warning to who.
func ErrorRow(who result.Identity, cause string) result.Run {
	settings, _ := json.Marshal(who) // plain data, which always encodes
	who.RunID = fmt.Sprintf("%.8x", sha256.Sum256(settings))
	firstLine, _, _ := strings.Cut(cause, "\n")
	who.Warnings = []string{"The trace cannot be replayed, so its runs are errors: " + firstLine}
	return result.Run{Identity: who, Outcome: result.Outcome{Status: result.StatusError, Error: &cause}}
}
