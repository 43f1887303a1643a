package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

func TestThePolicyAppearsInHelpScenariosAndReports(t *testing.T) {
	assert.Contains(t, simulate(t, "list", "policies"), "first fit that resumes")

	out := filepath.Join(t.TempDir(), "results")
	assert.Contains(t, simulate(t, "run", "scenario.toml", "--check", "--out", out), "next-fit:region_size=2GiB")
	report, err := os.ReadFile(filepath.Join(out, "report.html"))
	require.NoError(t, err)
	assert.Contains(t, string(report), "next-fit:region_size=2GiB")
}
