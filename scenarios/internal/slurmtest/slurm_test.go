//go:build linux

// Package slurmtest runs a sweep through scripts/slurm-sweep.sh on a real Slurm.
package slurmtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/cli"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
)

// TestMain puts this binary on PATH as simulate, with one more policy.
func TestMain(m *testing.M) {
	policies.Register(policies.Definition[struct{}]{Name: "gated", New: newGated})
	testscript.Main(m, map[string]func(){"simulate": cli.Main})
}

// newGated is direct, but waits while the working folder has a file "gate", so that the test can
// kill a task in the middle of its work.
func newGated(env policies.Env, _ struct{}) (policies.Policy, error) {
	for exists("gate") {
		if err := os.WriteFile("waiting", nil, 0o644); err != nil {
			return nil, err
		}
		time.Sleep(50 * time.Millisecond)
	}
	direct, err := policies.Parse("direct")
	if err != nil {
		return nil, err
	}
	return direct.New(env)
}

// Of three shards, the second has tlsf and gated.
const scenario = `
[[trace]]
path = "trace.csv"

[[policy]]
use = ["torch", "buddy", "tlsf", "gated", "best-fit", "direct"]
`

const events = "op,id,size\nalloc,a,3000000\nalloc,b,50000000\nfree,a,\nalloc,c,7000000\n"

func TestSweepSurvivesAKilledTask(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a Slurm cluster")
	}
	script := testenv.Root("scripts", "slurm-sweep.sh")
	startCluster(t)
	t.Chdir(t.TempDir())
	const file, out = "my sweep.toml", "on $lurm"
	for name, text := range map[string]string{file: scenario, "trace.csv": events, "gate": ""} {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o644))
	}

	submitted := run(t, "bash", script, file, out, "3", "--output=first-%x.log", "--open-mode=append", "--", "--check")
	array := regexp.MustCompile(`job array (\d+)`).FindStringSubmatch(submitted)
	require.NotNil(t, array, submitted)
	await(t, "the task to reach the gate", func() bool { return exists("waiting") })
	run(t, "scancel", "--signal=KILL", array[1]+"_1")
	await(t, "the merge to name the killed shard", func() bool {
		log, _ := os.ReadFile("first-allocsim-merge.log")
		return regexp.MustCompile(`\(1 of 3\): 1/3\n.*--array=1,`).Match(log)
	})
	assert.NoFileExists(t, filepath.Join(out, "runs.parquet"))

	require.NoError(t, os.Remove("gate"))
	logs := t.TempDir()
	assert.Empty(t, run(t, "bash", script, file, out, "3", "--array=1", "--quiet", "-QW", "--chdir", logs, "--output=%x.log", "--", "--check"))
	assert.Contains(t, read(t, filepath.Join(logs, "allocsim.log")), "reused 1 of 2 runs")

	run(t, "simulate", "run", file, "--out", "alone", "--check")
	for _, name := range []string{"runs.parquet", "timeline.parquet", "layout.parquet", "profiles.parquet", "scenario.toml", "report.html"} {
		assert.True(t, read(t, filepath.Join("alone", name)) == read(t, filepath.Join(out, name)), "%s differs", name)
	}
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s %v\n%s", program, args, output)
	return string(output)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}
