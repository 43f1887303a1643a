package policies_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func openDefaultRecording(tb testing.TB, workload string) *trace.Trace {
	tb.Helper()
	t, err := trace.Open(testenv.Shared(tb, "recordings/torch/"+workload+".default.pickle.zst"), trace.Options{})
	require.NoError(tb, err)
	return t
}

func TestEveryPolicyCompletesEveryRecording(t *testing.T) {
	var specs []string
	for _, info := range policies.List() {
		specs = append(specs, info.Name)
	}
	for _, policy := range heapPolicies {
		for _, name := range defragmenters {
			specs = append(specs, policy+":defrag="+name)
		}
	}
	for _, path := range testenv.SharedGlob(t, "recordings/torch/*.default.pickle.zst") {
		workload, _, _ := strings.Cut(filepath.Base(path), ".")
		t.Run(workload, func(t *testing.T) {
			t.Parallel()
			recording := openDefaultRecording(t, workload)
			for _, spec := range specs {
				row := simtest.Replay(t, spec, sim.Config{Trace: recording}).Run
				if mayRunOut := spec == "arena" || spec == "bufferpool" || workload == "gpt2_card_full"; !mayRunOut || !row.OOM {
					assert.Equal(t, result.StatusOK, row.Status, spec)
				}
			}
		})
	}
}

func TestFootprintsOnGPT2(t *testing.T) {
	config := sim.Config{Trace: openDefaultRecording(t, "gpt2_train")}
	for _, spec := range []string{"buddy", "blockpool", "best-fit:defrag=compact"} {
		row := simtest.Replay(t, spec, config).Run
		assert.EqualValues(t, 14456, row.NumAllocs, spec)
		assert.LessOrEqual(t, row.PeakPoolBytes, 2*row.PeakRequestedBytes, spec)
		assert.Equal(t, row.MovesData, row.BytesMoved > 0, spec)
	}
}

func TestDefragmentersFitChurnInOnePercent(t *testing.T) {
	churn := openDefaultRecording(t, "churn")
	tight := units.Bytes(1.01 * float64(churn.Summary.PeakRequested))
	assert.True(t, simtest.Replay(t, "best-fit", sim.Config{Trace: churn, Capacity: tight}).Run.OOM)
	for _, capacity := range []units.Bytes{tight, 0} {
		config := sim.Config{Trace: churn, Capacity: capacity}
		compact, window := simtest.Replay(t, "best-fit:defrag=compact", config).Run, simtest.Replay(t, "best-fit:defrag=window", config).Run
		for _, row := range []result.Run{compact, window} {
			assert.Equal(t, result.StatusOK, row.Status, row.Spec)
			assert.LessOrEqual(t, units.Bytes(row.PeakPoolBytes), tight, row.Spec)
		}
		assert.Less(t, window.BytesMoved, compact.BytesMoved)
	}
}
