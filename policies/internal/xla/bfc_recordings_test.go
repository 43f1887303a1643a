package xla_test

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// verifyJAX requires that the model matches every address, and returns its final statistics.
func verifyJAX(t *testing.T, profile *trace.Trace) result.MemoryStats {
	t.Helper()
	v, err := sim.Verify(t.Context(), sim.Config{Trace: profile})
	require.NoError(t, err)
	require.Nil(t, v.FirstDivergence)
	require.Equal(t, v.Allocations, v.MatchingAddresses)
	return v.Run.MemoryStats
}

func TestBFCReproducesEveryJAXRecording(t *testing.T) {
	for _, path := range testenv.SharedGlob(t, "recordings/jax/*.xplane.pb.zst") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(strings.TrimSuffix(path, "xplane.pb.zst") + "json")
			require.NoError(t, err)
			var recorded struct {
				Stats result.MemoryStats `json:"memory_stats"`
			}
			require.NoError(t, json.Unmarshal(text, &recorded))
			profile, err := trace.Open(path, trace.Options{})
			require.NoError(t, err)
			assert.Equal(t, recorded.Stats, verifyJAX(t, profile))
		})
	}
}

// pjrtSteps reads the statistics that JAX gave after each operation.
func pjrtSteps(t *testing.T, path string) []result.MemoryStats {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	text, err := zstd.NewReader(file)
	require.NoError(t, err)
	defer text.Close()
	rows, err := csv.NewReader(text).ReadAll()
	require.NoError(t, err)
	steps := make([]result.MemoryStats, len(rows)-1)
	for i := range steps {
		var members []string
		for column := slices.Index(rows[0], "address") + 1; column < len(rows[0]); column++ {
			members = append(members, strconv.Quote(rows[0][column])+":"+rows[i+1][column])
		}
		require.NoError(t, json.Unmarshal([]byte("{"+strings.Join(members, ",")+"}"), &steps[i]))
	}
	return steps
}

func TestBFCReproducesPJRTStatisticsAfterEveryStep(t *testing.T) {
	for _, path := range testenv.SharedGlob(t, "recordings/jax/*.steps.csv.zst") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			steps := pjrtSteps(t, path)
			profile, err := trace.Open(strings.Replace(path, "steps.csv", "xplane.pb", 1), trace.Options{})
			require.NoError(t, err)
			var events []trace.Event
			for batch, err := range profile.Batches() {
				require.NoError(t, err)
				events = append(events, batch.Events...)
			}
			events = slices.DeleteFunc(events, func(e trace.Event) bool { return e.Op == trace.SegmentAlloc })
			require.Len(t, events, len(steps))
			for i, want := range steps {
				soFar, err := trace.New(&profile.Header, func(yield func(*trace.Batch, error) bool) {
					yield(&trace.Batch{Events: events[:i+1]}, nil)
				})
				require.NoError(t, err)
				require.Equal(t, want, verifyJAX(t, soFar), "after step %d", i)
			}
		})
	}
}
