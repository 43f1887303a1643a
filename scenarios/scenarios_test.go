package scenarios_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/scenarios/internal/scenariofile"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// bySpec is the rows of one trace.
type bySpec map[string]result.Run

func (rows bySpec) peak(t *testing.T, spec string) int64 {
	t.Helper()
	require.Contains(t, rows, spec)
	return rows[spec].PeakPoolBytes
}

// answers hold on every trace of a scenario: they are the contrasts that it is there to show.
var answers = map[string]func(*testing.T, bySpec){
	"quickstart.toml": func(t *testing.T, rows bySpec) {
		needs := func(spec string) int64 { return *rows[spec].MinCapacityBytes }
		assert.Less(t, needs("best-fit:defrag=compact"), needs("best-fit"))
		assert.Less(t, needs("torch:expandable_segments:True"), needs("best-fit"), "with memory to spare, best-fit can seem better")
		assert.Greater(t, rows["direct"].StallNs, 10*rows["torch"].StallNs)
	},
	"all-policies.toml": func(t *testing.T, rows bySpec) {
		assert.Less(t, rows.peak(t, "plan"), rows.peak(t, "torch"))
		assert.Less(t, rows.peak(t, "torch"), rows.peak(t, "arena"))
	},
	"buddy-options.toml": func(t *testing.T, rows bySpec) {
		assert.Greater(t, rows.peak(t, "buddy:enable_coalescing=false"), 2*rows.peak(t, "buddy"))
		assert.Greater(t, rows.peak(t, "buddy:enable_split_optimization=false"), rows.peak(t, "buddy"))
		assert.Equal(t, rows.peak(t, "buddy"), rows.peak(t, "buddy:enable_tracking=false"))
	},
	"block-size.toml": func(t *testing.T, rows bySpec) {
		bound := rows["blockpool"].PeakRequestedBytes
		assert.InEpsilon(t, bound, rows.peak(t, "blockpool:mode=paged"), 0.01, "small blocks round little")
		paged := rows.peak(t, "blockpool:block_size=16MiB,mode=paged")
		rounding, holes := paged-bound, rows.peak(t, "blockpool:block_size=16MiB")-paged
		assert.Greater(t, rounding, holes)
	},
	"defragmenters.toml": func(t *testing.T, rows bySpec) {
		assert.Less(t, rows.peak(t, "best-fit:defrag=window"), rows.peak(t, "best-fit"))
		assert.Less(t, rows["best-fit:defrag=window"].BytesMoved, rows["best-fit:defrag=compact"].BytesMoved)
	},
	"torch-settings.toml": func(t *testing.T, rows bySpec) {
		assert.Less(t, rows.peak(t, "torch:expandable_segments:True"), rows.peak(t, "torch"))
		assert.Greater(t, rows.peak(t, "torch:max_split_size_mb:128"), rows.peak(t, "torch"))
	},
}

func TestShippedScenariosAnswerTheirQuestions(t *testing.T) {
	files, err := filepath.Glob("*.toml")
	require.NoError(t, err)
	for file := range answers {
		require.Contains(t, files, file)
	}
	manual, err := os.ReadFile(filepath.Join("..", "docs", "scenarios.md"))
	require.NoError(t, err)
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			plan, err := scenariofile.Read(file, sweep.DefaultMaxRuns)
			require.NoError(t, err)
			assert.True(t, strings.HasSuffix(plan.Question, "?"), "a shipped scenario asks a question")
			assert.Contains(t, string(manual), "`"+file+"`")
			if file == "leaderboard.toml" || plan.KV != nil {
				return // they have tests of their own
			}

			runs, err := scenarios.Run(t.Context(), file, scenarios.Options{})
			require.NoError(t, err)
			require.Len(t, runs, plan.Len())
			traces := map[string]bySpec{}
			for _, run := range runs {
				if mayRunOut := run.Policy == "arena" || run.Policy == "bufferpool"; !mayRunOut || !run.OOM {
					assert.Equal(t, result.StatusOK, run.Status, "%s on %s", run.Spec, run.Trace)
				}
				if traces[run.Trace] == nil {
					traces[run.Trace] = bySpec{}
				}
				traces[run.Trace][run.Spec] = run
			}
			if answer := answers[file]; answer != nil {
				for name, rows := range traces {
					t.Run(name, func(t *testing.T) { answer(t, rows) })
				}
			}
		})
	}
}

func TestRunWritesAResultFolder(t *testing.T) {
	out := t.TempDir()
	runs, err := scenarios.Run(t.Context(), "quickstart.toml", scenarios.Options{Out: out})
	require.NoError(t, err)
	folder, err := result.Read(out)
	require.NoError(t, err)
	assert.Len(t, folder.Runs, len(runs))
	report, err := os.ReadFile(filepath.Join(out, "report.html"))
	require.NoError(t, err)
	assert.Contains(t, string(report), "How much memory does each allocator need")
}

func writeScenario(t *testing.T) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "twice.toml")
	require.NoError(t, os.WriteFile(file, []byte("[[trace]]\ngenerator = 'churn:live=5'\n[[policy]]\nuse = ['tlsf', 'buddy', 'tlsf']\n"), 0o644))
	return file
}

func TestRunReturnsTheScenariosWarnings(t *testing.T) {
	runs, err := scenarios.Run(t.Context(), writeScenario(t), scenarios.Options{})
	require.NoError(t, err)
	require.Len(t, runs, 2)
	assert.Contains(t, runs[0].Warnings, "policy tlsf is asked for more than once, and runs once")
}

func TestAnOverrideOfCapacityIsCheckedAsAFilesIs(t *testing.T) {
	for _, bad := range []scenarios.Capacity{{Size: -1}, {Multiple: -2}, {Multiple: math.NaN()}, {Size: 1 << 30, Smallest: true}} {
		_, err := scenarios.Load(writeScenario(t), scenarios.Overrides{Capacities: []scenarios.Capacity{bad}}, scenarios.Options{})
		assert.Error(t, err, "%+v", bad)
	}
}

func TestCompareKeepsTracesWithoutFilesApart(t *testing.T) {
	var inputs []scenarios.Input
	for _, spec := range []string{"churn:events=100,live=10", "churn:events=100,live=20"} {
		generated, err := trace.Generate(spec)
		require.NoError(t, err)
		inputs = append(inputs, scenarios.Input{Opened: generated})
	}
	overrides := scenarios.Overrides{Policies: []policies.Spec{simtest.Spec(t, "tlsf")}}
	experiment, err := scenarios.Compare(inputs, "", overrides, scenarios.Options{Out: t.TempDir()})
	require.NoError(t, err)
	runs, err := experiment.Run(t.Context())
	require.NoError(t, err)
	require.Len(t, runs, 2)
	assert.Equal(t, inputs[1].Opened.Name, runs[1].Trace)

	inputs[1].Opened.Name = inputs[0].Opened.Name
	_, err = scenarios.Compare(inputs, "", overrides, scenarios.Options{})
	require.ErrorContains(t, err, "both named")
	_, err = scenarios.Compare([]scenarios.Input{{}}, "", overrides, scenarios.Options{})
	require.ErrorContains(t, err, "needs a Path")
}

func TestShardsOfAnOverriddenScenarioMergeToTheWhole(t *testing.T) {
	file, out := writeScenario(t), t.TempDir()
	run := func(opts scenarios.Options) ([]result.Run, error) {
		experiment, err := scenarios.Load(file, scenarios.Overrides{Hardware: []string{"l4", "h200"}}, opts)
		require.NoError(t, err)
		return experiment.Run(t.Context())
	}
	whole, err := run(scenarios.Options{})
	require.NoError(t, err)
	require.Len(t, whole, 4)
	for index := range 3 {
		_, err = run(scenarios.Options{Out: out, Shard: &scenarios.Shard{Index: index, Count: 3}})
		require.NoError(t, err)
	}
	merged, err := scenarios.Merge(t.Context(), out)
	require.NoError(t, err)
	assert.Equal(t, whole, merged)

	_, err = run(scenarios.Options{Shard: &scenarios.Shard{Count: 3}})
	require.ErrorContains(t, err, "the Shard option needs the Out option")
	_, err = run(scenarios.Options{Out: out, Shard: &scenarios.Shard{}})
	require.ErrorContains(t, err, "the number of shards")
}
