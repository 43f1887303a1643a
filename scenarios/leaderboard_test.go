package scenarios_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

var update = flag.Bool("update", false, "rewrite the corpus from the reference recordings, and the table in docs/leaderboard.md")

var leaderboardPage = testenv.Root("docs", "leaderboard.md")

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// TestCorpusIsWhatTheRecordingsConvertTo comes before TestLeaderboard, so that -update does both in order.
func TestCorpusIsWhatTheRecordingsConvertTo(t *testing.T) {
	for _, recording := range testenv.SharedGlob(t, "recordings/corpus/*.pickle.zst") {
		shipped := filepath.Join("corpus", tracename.Of(recording)+".parquet")
		converted := filepath.Join(t.TempDir(), "t.parquet")
		if *update {
			converted = shipped
		}
		opened, err := trace.Open(recording, trace.Options{})
		require.NoError(t, err)
		_, err = trace.Save(opened, converted)
		require.NoError(t, err)
		want, err := trace.Open(converted, trace.Options{})
		require.NoError(t, err)
		got, err := trace.Open(shipped, trace.Options{})
		require.NoError(t, err)
		assert.Equal(t, want.Hash, got.Hash, "%s is stale: run go test ./scenarios -update", shipped)
	}
}

func TestEachCorpusTraceHasStacksALineAndAWorkload(t *testing.T) {
	files, err := filepath.Glob("corpus/*.parquet")
	require.NoError(t, err)
	require.Len(t, files, 13)
	workloads := read(t, testenv.Root("tools", "record", "workloads.py")) + read(t, testenv.Root("tools", "record", "modern_workloads.py"))
	for _, file := range files {
		opened, err := trace.Open(file, trace.Options{})
		require.NoError(t, err)
		assert.NotEmpty(t, opened.Stacks, file)
		assert.False(t, opened.Start.MidRun(), file)
		assert.Contains(t, read(t, leaderboardPage), "\n- `"+opened.Name+"`: ")
		assert.Contains(t, workloads, "def "+opened.Name+"(")
	}
}

func TestShippedDataStaysUnder8MB(t *testing.T) {
	var total int64
	for _, dir := range []string{"corpus", "traces"} {
		require.NoError(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				total += info.Size()
			}
			return err
		}))
	}
	assert.Less(t, total, int64(8e6))
}

func TestLeaderboard(t *testing.T) {
	if testing.Short() {
		t.Skip("searches every policy's capacity on the whole corpus")
	}
	out := t.TempDir()
	runs, err := scenarios.Run(t.Context(), "leaderboard.toml", scenarios.Options{Out: out})
	require.NoError(t, err)
	folder, err := result.Read(out)
	require.NoError(t, err)

	t.Run("runs every policy", func(t *testing.T) {
		names := study.Map(runs, func(run result.Run) string { return run.Policy })
		assert.Subset(t, names, study.Map(policies.List(), func(info policies.Info) string { return info.Name }))
	})
	t.Run("is the manual's table", func(t *testing.T) {
		const marker = "<!-- leaderboard -->\n"
		parts := strings.Split(strings.ReplaceAll(read(t, leaderboardPage), "\r\n", "\n"), marker)
		require.Len(t, parts, 3)
		table := leaderboardTable(study.Of(folder).Summary())
		if *update {
			parts[1] = table
			require.NoError(t, os.WriteFile(leaderboardPage, []byte(strings.Join(parts, marker)), 0o644))
		}
		assert.Equal(t, table, parts[1], "run go test ./scenarios -update")
	})
	t.Run("agrees with DuckDB", func(t *testing.T) {
		query := exec.CommandContext(t.Context(), testenv.Program(t, "duckdb"), "-json", "-c", summaryQuery)
		query.Dir = out
		answer, err := query.Output()
		require.NoError(t, err)
		var want []result.Summary
		require.NoError(t, json.Unmarshal(answer, &want))
		got, err := folder.Summary()
		require.NoError(t, err)
		bySpec := map[string]result.Summary{}
		for _, row := range got {
			bySpec[row.Spec] = row
		}
		require.Len(t, want, len(got))
		for _, row := range want {
			assert.InEpsilonSlice(t, figures(row), figures(bySpec[row.Spec]), 1e-9, row.Spec)
		}
	})
}

// summaryQuery knows nothing of package study. A failure has no capacity, and so counts as infinite.
const summaryQuery = `
WITH runs AS (
	SELECT *, NOT moves_data AND NOT needs_future AS ordinary, coalesce(min_capacity_bytes::DOUBLE, 'inf') AS need FROM 'runs.parquet'
), ratios AS (
	SELECT *, need / min(peak_requested_bytes) FILTER (status = 'ok') OVER (PARTITION BY trace) AS over_bound,
	       need / min(need) FILTER (spec = 'torch') OVER (PARTITION BY trace) AS over_baseline,
	       need = min(need) FILTER (ordinary) OVER (PARTITION BY trace) AS won
	FROM runs
)
SELECT spec, count(*) AS cases, count(*) FILTER (status = 'ok') AS completed,
       if(bool_and(ordinary), count(*) FILTER (won), NULL) AS wins,
       nullif(exp(avg(ln(over_bound))), 'inf') AS geomean_over_bound,
       nullif(median(over_bound), 'inf') AS median_over_bound, nullif(max(over_bound), 'inf') AS worst_over_bound,
       nullif(exp(avg(ln(over_baseline))), 'inf') AS geomean_over_baseline,
       nullif(median(over_baseline), 'inf') AS median_over_baseline, nullif(max(over_baseline), 'inf') AS worst_over_baseline,
       if(bool_and(status = 'ok'), avg(stall_ns), NULL) AS mean_stall_ns
FROM ratios GROUP BY spec`

// figures lists a row's numbers, shifted so that none is 0, and with -1 for a null.
func figures(s result.Summary) []float64 {
	numbers := []*float64{
		new(float64(s.Cases)), new(float64(s.Completed)), nil, s.GeomeanOverBound, s.MedianOverBound, s.WorstOverBound,
		s.GeomeanOverBaseline, s.MedianOverBaseline, s.WorstOverBaseline, s.MeanStallNs,
	}
	if s.Wins != nil {
		numbers[2] = new(float64(*s.Wins))
	}
	return study.Map(numbers, func(number *float64) float64 {
		if number == nil {
			return -1
		}
		return *number + 1
	})
}

func leaderboardTable(sum *study.Summary) string {
	var table strings.Builder
	table.WriteString("| Policy | Completed | Wins | Over bound: mean | median | worst | Against `torch`: mean | Mean stall |\n|---|--:|--:|--:|--:|--:|--:|--:|\n")
	over := func(ratio *float64) string { return study.Signed(study.Value(ratio) - 1) }
	for _, p := range sum.Standings {
		wins := ""
		if p.Wins != nil {
			wins = fmt.Sprint(*p.Wins)
		}
		fmt.Fprintf(&table, "| `%s`%s | %d | %s | %s | %s | %s | %s | %s |\n", p.Spec, strings.TrimPrefix(p.Marked(), p.Label), p.Completed, wins,
			over(p.GeomeanOverBound), over(p.MedianOverBound), over(p.WorstOverBound), over(p.GeomeanOverBaseline),
			study.Nanoseconds.Format(study.Value(p.MeanStallNs)))
	}
	return "\n" + table.String() + "\n"
}
