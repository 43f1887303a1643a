package sweep

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func writeTrace(t *testing.T, path string, size int) string {
	t.Helper()
	require.NoError(t, safefile.WriteBytes(path, fmt.Appendf(nil, "op,id,size\nalloc,a,%d\nalloc,b,512\nfree,a,\n", size)))
	return path
}

func specs(tb testing.TB, texts ...string) (parsed []policies.Spec) {
	tb.Helper()
	for _, text := range texts {
		spec, err := policies.Parse(text)
		require.NoError(tb, err)
		parsed = append(parsed, spec)
	}
	return parsed
}

// smallGrid has 12 runs; the first source is a file.
func smallGrid(t *testing.T) *Grid {
	t.Helper()
	grid := &Grid{
		Name: "small",
		Sources: []Source{
			{Path: writeTrace(t, filepath.Join(t.TempDir(), "t.csv"), 3<<20)},
			{Generator: "churn:live=5", Repeats: []int{1, 2}},
		},
		Capacities: []parse.CapacityChoice{{Size: 2 * units.MiB}, {Smallest: true}},
		Policies:   specs(t, "tlsf", "direct"),
	}
	_, err := grid.Resolve(DefaultMaxRuns)
	require.NoError(t, err)
	return grid
}

func folderIn(t *testing.T) Folder {
	t.Helper()
	return Folder{Dir: t.TempDir(), Description: Description{Scenario: "text", About: result.About{Title: "small"}}}
}

// contents returns the files at the top of a folder.
func contents(t *testing.T, folder Folder) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(folder.Dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		if data, err := os.ReadFile(filepath.Join(folder.Dir, entry.Name())); err == nil {
			files[entry.Name()] = string(data)
		}
	}
	return files
}

type counter struct {
	millionths, reused atomic.Int64
	after              func(runs float64)
}

func (c *counter) Reuse() { c.reused.Add(1) }
func (c *counter) Advance(share float64) {
	if total := c.millionths.Add(int64(share*1e6 + 0.5)); c.after != nil {
		c.after(float64(total) / 1e6)
	}
}

// write runs a grid into a folder, and returns how many runs it reused.
func write(t *testing.T, grid *Grid, folder Folder, jobs int) int {
	t.Helper()
	var progress counter
	runs, err := Write(t.Context(), grid, folder, Options{Jobs: jobs, Progress: &progress})
	require.NoError(t, err)
	require.Len(t, runs, grid.Len())
	assert.InDelta(t, grid.Len(), float64(progress.millionths.Load())/1e6+float64(progress.reused.Load()), 0.01)
	return int(progress.reused.Load())
}

func TestNeitherJobsNorShardsChangeAByte(t *testing.T) {
	grid, alone := smallGrid(t), folderIn(t)
	grid.Allocations = true
	write(t, grid, alone, 1)
	want := contents(t, alone)
	require.Len(t, want, 6)

	parallel := folderIn(t)
	write(t, grid, parallel, 7)
	assert.Equal(t, want, contents(t, parallel))

	for _, count := range []int{1, 5, 13} {
		sharded := folderIn(t)
		for index := count - 1; index >= 0; index-- {
			_, err := WriteShard(t.Context(), grid, Shard{index, count}, sharded, Options{})
			require.NoError(t, err)
		}
		_, err := Merge(t.Context(), sharded.Dir)
		require.NoError(t, err)
		assert.Equal(t, want, contents(t, sharded), "%d shards", count)
	}

	rows, err := Rows(t.Context(), grid, Options{Jobs: 3})
	require.NoError(t, err)
	stored, err := result.Read(alone.Dir)
	require.NoError(t, err)
	assert.Equal(t, distinct(stored.Runs), rows)
	assert.Equal(t, "churn:live=5 x2", rows[11].Trace)
}

func TestABrokenSweepResumes(t *testing.T) {
	grid, whole, broken := smallGrid(t), folderIn(t), folderIn(t)
	write(t, grid, whole, 1)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Write(ctx, grid, broken, Options{Jobs: 1, Progress: &counter{after: func(runs float64) {
		if runs > 4.999 {
			cancel()
		}
	}}})
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, contents(t, broken))

	// What a kill or a full disk might leave.
	stored, err := filepath.Glob(filepath.Join(broken.Dir, stateDir, runsDir, "*"))
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(stored), 4)
	require.NoError(t, os.Truncate(stored[0], 100))
	require.NoError(t, os.WriteFile(filepath.Join(broken.Dir, ".partial-1"), nil, 0o644))

	assert.Equal(t, len(stored)-1, write(t, grid, broken, 2))
	assert.Equal(t, contents(t, whole), contents(t, broken))
}

func TestAFailedWriteKeepsTheEarlierResults(t *testing.T) {
	grid, folder := smallGrid(t), folderIn(t)
	write(t, grid, folder, 1)
	before := contents(t, folder)

	grid.Check = true
	runs := filepath.Join(folder.Dir, stateDir, runsDir)
	_, err := Write(t.Context(), grid, folder, Options{Jobs: 1, Progress: &counter{after: func(float64) {
		_ = os.RemoveAll(runs)
		_ = os.WriteFile(runs, nil, 0o644) // nothing can be stored now
	}}})
	require.ErrorContains(t, err, "write ")
	assert.Equal(t, before, contents(t, folder))
}

func TestNothingStaleIsServed(t *testing.T) {
	grid, folder := smallGrid(t), folderIn(t)
	assert.Equal(t, 0, write(t, grid, folder, 2))
	assert.Equal(t, 12, write(t, grid, folder, 2))

	writeTrace(t, grid.Sources[0].Path, 5<<20)
	assert.Equal(t, 8, write(t, grid, folder, 2), "the trace changed")
	grid.Policies[1] = specs(t, "tlsf:second_level_bits=2")[0]
	assert.Equal(t, 6, write(t, grid, folder, 2), "a policy changed")
	grid.Check = true
	assert.Equal(t, 0, write(t, grid, folder, 2), "the stored runs were not checked")
	grid.Allocations = true
	assert.Equal(t, 0, write(t, grid, folder, 2), "the stored runs lack a table")

	pretendBuild(t, "another")
	assert.Equal(t, 0, write(t, grid, folder, 2), "the build changed")
	written, err := result.Read(folder.Dir)
	require.NoError(t, err)
	assert.Contains(t, written.About.Build, "executable another")

	stored, err := os.ReadDir(filepath.Join(folder.Dir, stateDir, runsDir))
	require.NoError(t, err)
	assert.Len(t, stored, 12, "runs that are of no more use are dropped")
}

func TestAnEntryMustBeTheRunThatItsNameSays(t *testing.T) {
	grid, folder := smallGrid(t), folderIn(t)
	write(t, grid, folder, 1)
	want := contents(t, folder)
	stored, err := filepath.Glob(filepath.Join(folder.Dir, stateDir, runsDir, "*"))
	require.NoError(t, err)
	replace := func(entry, with string) {
		data, err := os.ReadFile(with)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(entry, data, 0o644))
	}
	withoutKey := filepath.Join("..", "recordfile", "testdata", "v1.record")
	replace(stored[0], stored[2])
	replace(stored[1], withoutKey)
	assert.Equal(t, 10, write(t, grid, folder, 1))
	assert.Equal(t, want, contents(t, folder))

	_, err = WriteShard(t.Context(), grid, Shard{0, 1}, folder, Options{})
	require.NoError(t, err)
	for _, other := range []string{stored[2], withoutKey} {
		replace(stored[0], other)
		_, err = Merge(t.Context(), folder.Dir)
		require.ErrorContains(t, err, "holds another run than its name says\nRun shard 0/1 again")
	}
	pretendBuild(t, "a later one")
	_, err = Merge(t.Context(), folder.Dir)
	require.NoError(t, err, "the first release's shards have no keys, and can still be merged")
}

func pretendBuild(t *testing.T, name string) {
	t.Helper()
	actual := build
	t.Cleanup(func() { build = actual })
	build = func() (string, error) { return name, nil }
}

func TestMergeRefusesPartsThatDoNotBelongTogether(t *testing.T) {
	for want, change := range map[string]func(*testing.T, *Grid, *Folder){
		"different scenarios":           func(_ *testing.T, _ *Grid, f *Folder) { f.Scenario = "edited" },
		"different versions of a trace": func(t *testing.T, p *Grid, _ *Folder) { writeTrace(t, p.Sources[0].Path, 1) },
		"different builds":              func(t *testing.T, _ *Grid, _ *Folder) { pretendBuild(t, "another") },
		"Run shard 0/2 again": func(t *testing.T, _ *Grid, f *Folder) {
			require.NoError(t, os.RemoveAll(filepath.Join(f.Dir, stateDir, runsDir)))
		},
		"format version 2": func(t *testing.T, _ *Grid, f *Folder) {
			require.NoError(t, (&store{dir: f.Dir}).saveManifest(Shard{0, 2}, manifest{Version: 2}))
		},
		"(1 of 2): 0/2": func(t *testing.T, p *Grid, f *Folder) {
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			_, err := WriteShard(ctx, p, Shard{0, 2}, *f, Options{})
			require.Error(t, err)
		},
	} {
		t.Run(want, func(t *testing.T) {
			grid, folder := smallGrid(t), folderIn(t)
			_, err := WriteShard(t.Context(), grid, Shard{0, 2}, folder, Options{})
			require.NoError(t, err)
			change(t, grid, &folder)
			_, err = WriteShard(t.Context(), grid, Shard{1, 2}, folder, Options{})
			require.NoError(t, err)
			_, err = Merge(t.Context(), folder.Dir)
			require.ErrorContains(t, err, want)
			assert.Empty(t, contents(t, folder))
		})
	}
}

func TestMissingShardsAreSpelledForSlurm(t *testing.T) {
	assert.Equal(t, "0,2-4,7-8", ranges([]int{0, 2, 3, 4, 7, 8}))
}

func TestEachTraceIsReadOnceAndLetGo(t *testing.T) {
	grid := &Grid{Policies: specs(t, "tlsf", "direct", "buddy")}
	for seed := range 5 {
		grid.Sources = append(grid.Sources, Source{Generator: fmt.Sprintf("churn:live=5,seed=%d", seed)})
	}
	seen := map[weak.Pointer[trace.Trace]]bool{}
	err := runRange(t.Context(), grid.batches(Options{}, false), 0, grid.Len(), 1, func(_ context.Context, _ int, j job) error {
		config := j.(replay)
		seen[weak.Make(config.Trace)] = true
		runtime.GC()
		for earlier := range seen {
			if held := earlier.Value(); held != nil && held != config.Trace {
				return errors.New(held.Name + " is still in memory")
			}
		}
		return nil
	})
	require.NoError(t, err)
	assert.Len(t, seen, 5)
}

func TestAnUnreadableOrEmptyTraceGivesErrorRows(t *testing.T) {
	for cause, content := range map[string]string{"t.csv": "op,id,size\nalloc,a,many\n", "no allocation": "op,id,size\nempty_cache,,\n"} {
		grid, folder := smallGrid(t), folderIn(t)
		require.NoError(t, os.WriteFile(grid.Sources[0].Path, []byte(content), 0o644))
		write(t, grid, folder, 2)
		stored, err := result.Read(folder.Dir)
		require.NoError(t, err)
		for _, row := range stored.Runs[:4] {
			assert.Equal(t, []string{"t", "error"}, []string{row.Trace, string(row.Status)})
			assert.Contains(t, *row.Error, cause)
			assert.Contains(t, row.Warnings[0], cause)
		}
		assert.Equal(t, result.StatusOK, stored.Runs[11].Status)

		writeTrace(t, grid.Sources[0].Path, 1)
		assert.Equal(t, 8, write(t, grid, folder, 2), "a mended trace is replayed")
	}
}

func TestCapacitiesThatFollowFromTheTrace(t *testing.T) {
	const bound, pages = 3<<20 + 512, 6 << 20
	grid, folder := smallGrid(t), folderIn(t)
	grid.Sources, grid.Policies = grid.Sources[:1], specs(t, "direct")
	grid.Capacities = []parse.CapacityChoice{{Smallest: true}, {Size: pages}, {Size: pages - 2<<20}, {Multiple: 1}, {Multiple: 2}}
	write(t, grid, folder, 1)
	stored, err := result.Read(folder.Dir)
	require.NoError(t, err)
	rows := stored.Runs
	assert.Equal(t, []int64{pages, pages, pages - 2<<20, bound, 2 * bound}, study.Map(rows, func(r result.Run) int64 { return r.CapacityBytes }))
	assert.Equal(t, []bool{false, false, true, true, false}, study.Map(rows, func(r result.Run) bool { return r.OOM }))
	assert.Equal(t, []*string{new("smallest"), nil, nil, new("1x"), new("2x")}, study.Map(rows, func(r result.Run) *string { return r.CapacityRule }))
	assert.Equal(t, []*int64{new(int64(pages)), nil, nil, nil, nil}, study.Map(rows, func(r result.Run) *int64 { return r.MinCapacityBytes }))
	samples, err := stored.Timeline(rows[0].RunID)
	require.NoError(t, err)
	assert.NotEmpty(t, samples)
}

func TestNamesakesAreToldApart(t *testing.T) {
	grid := &Grid{Policies: specs(t, "direct"), Sources: []Source{
		{Path: "runs/a/snap.pickle"}, {Path: "runs/b/snap.pickle"}, {Path: "t.csv"}, {Path: "t.parquet"},
		{Path: "alone.csv"}, {Path: "alone.csv", Device: new(1)}, {Path: "alone.csv"},
	}}
	warnings, err := grid.Resolve(DefaultMaxRuns)
	require.NoError(t, err)
	assert.Equal(t, []string{"trace alone.csv is asked for more than once, and runs once"}, warnings)
	var names []string
	for _, source := range grid.Sources {
		names = append(names, source.Name)
	}
	assert.Equal(t, []string{"a/snap.pickle", "b/snap.pickle", "t.csv", "t.parquet", "", ""}, names)
}

func TestSpillRulesApplyOnlyWhereThereIsSRAM(t *testing.T) {
	grid := smallGrid(t)
	grid.Sources, grid.Capacities, grid.Policies = grid.Sources[:1], nil, grid.Policies[:1]
	grid.Spills = []sim.Spill{sim.SpillFIFO, sim.SpillLRU}
	for _, name := range []string{"h200", "ethos-u65"} {
		hardware, err := LoadHardware(name)
		require.NoError(t, err)
		grid.Hardware = append(grid.Hardware, hardware)
	}
	rows, err := Rows(t.Context(), grid, Options{})
	require.NoError(t, err)
	require.Len(t, rows, 3)
	assert.Equal(t, []*string{nil, new("fifo"), new("lru")}, []*string{rows[0].Spill, rows[1].Spill, rows[2].Spill})
}

func TestShardOfRunInvertsRange(t *testing.T) {
	for runs := range 20 {
		for count := 1; count < 25; count++ {
			for index := range runs {
				from, to := shardOfRun(index, runs, count).Range(runs)
				require.True(t, from <= index && index < to, "run %d of %d in %d shards", index, runs, count)
			}
		}
	}
}
