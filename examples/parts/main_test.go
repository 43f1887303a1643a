package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/policies/policytest"
)

// TestMain lets the test binary stand in for the command.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_COMMAND") != "" {
		main()
	}
	os.Exit(m.Run())
}

func simulate(t *testing.T, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), os.Args[0], args...)
	command.Env, command.Stderr = append(os.Environ(), "RUN_AS_COMMAND=1"), t.Output()
	output, err := command.Output()
	require.NoError(t, err)
	return string(output)
}

func TestConformance(t *testing.T) {
	policytest.Run(t, "two-ends")
	policytest.RunDefragmenter(t, "top-down")
}

func TestBothAppearInHelpScenariosAndReports(t *testing.T) {
	assert.Contains(t, simulate(t, "list", "policies", "two-ends"), "top-down")
	assert.Contains(t, simulate(t, "list", "defragmenters", "top-down"), "max_moves=16")

	out := filepath.Join(t.TempDir(), "results")
	printed := simulate(t, "run", "scenario.toml", "--out", out)
	report, err := os.ReadFile(filepath.Join(out, "report.html"))
	require.NoError(t, err)
	for _, spec := range []string{"best-fit:defrag=top-down", "two-ends:defrag=compact", "two-ends:defrag=top-down"} {
		assert.Contains(t, printed, spec)
		assert.Contains(t, string(report), spec)
	}
}

func TestTuneSearchesTheOptionsOfBoth(t *testing.T) {
	for spec, option := range map[string]string{"two-ends": "small=", "best-fit:defrag=top-down": "max_moves="} {
		answer := simulate(t, "tune", "scenario.toml", "--policy", spec, "--budget", "24", "--json", "--out", filepath.Join(t.TempDir(), "results"))
		assert.Contains(t, answer, option, spec)
	}
}
