//go:build linux

// Package installtest installs the program in each way that the README offers, and runs the main
// job with it.
package installtest

import (
	"archive/zip"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim/result"
)

func TestGoInstallFromAClone(t *testing.T) {
	skipIfShort(t)
	git := testenv.Program(t, "git")
	if _, err := os.Stat(testenv.Root(".git")); err != nil {
		testenv.Missing(t, "needs the repository's git history")
	}
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, git, "clone", "--quiet", "file://"+testenv.Root(), ".")
	t.Setenv("GOBIN", bin)
	run(t, clone, "go", "install", "./cmd/simulate")
	require.NoError(t, os.RemoveAll(clone), "the program must not need its source")

	simulate := filepath.Join(bin, "simulate")
	assert.Regexp(t, `^simulate \S+ \(go`, run(t, bin, simulate, "--version"))
	runMainJob(t, simulate)
}

func TestReleaseArchive(t *testing.T) {
	skipIfShort(t)
	tar := testenv.Program(t, "tar")
	dist, unpacked := t.TempDir(), t.TempDir()
	args := []string{"run", "./tools/release", "-version", "v9.9.9", "-out", dist}
	// Other platforms and trimmed paths each compile all dependencies afresh.
	complete := os.Getenv("CI") == "true"
	if complete {
		args = append(args, "-targets", "darwin/arm64,windows/amd64,linux/"+runtime.GOARCH)
	} else {
		args = append(args, "-targets", "linux/"+runtime.GOARCH, "-trimpath=false")
	}
	run(t, testenv.Root(), "go", args...)
	run(t, dist, testenv.Program(t, "sha256sum"), "--check", "SHA256SUMS")

	name := "allocsim-v9.9.9-linux-" + runtime.GOARCH
	run(t, unpacked, tar, "xzf", filepath.Join(dist, name+".tar.gz"))
	for _, file := range []string{"LICENSE", "THIRD-PARTY-NOTICES.txt", "scenarios/quickstart.toml", "scripts/slurm-sweep.sh"} {
		assert.FileExists(t, filepath.Join(unpacked, name, file))
	}
	simulate := filepath.Join(unpacked, name, "simulate")
	assert.Contains(t, run(t, unpacked, simulate, "--version"), "simulate v9.9.9 ")
	runMainJob(t, simulate)

	if complete {
		assert.Contains(t, run(t, dist, tar, "tzf", "allocsim-v9.9.9-darwin-arm64.tar.gz"), "darwin-arm64/simulate\n")
		windows, err := zip.OpenReader(filepath.Join(dist, "allocsim-v9.9.9-windows-amd64.zip"))
		require.NoError(t, err)
		defer windows.Close()
		program, err := fs.ReadFile(windows, "allocsim-v9.9.9-windows-amd64/simulate.exe")
		require.NoError(t, err)
		assert.Equal(t, "MZ", string(program[:2]))
	}
}

func runMainJob(t *testing.T, simulate string) {
	t.Helper()
	empty := t.TempDir()
	run(t, empty, simulate, "init")
	assert.Contains(t, run(t, empty, simulate, "run", "scenario.toml"), "best-fit:defrag=compact")

	out := filepath.Join(empty, "results", "starter")
	assert.FileExists(t, filepath.Join(out, "report.html"))
	folder, err := result.Read(out)
	require.NoError(t, err)
	require.NotEmpty(t, folder.Runs)
	for _, row := range folder.Runs {
		assert.Equal(t, result.StatusOK, row.Status, row.Spec)
	}
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("builds the program")
	}
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Stderr = dir, &stderr
	stdout, err := command.Output()
	require.NoError(t, err, "%v\n%s", command, &stderr)
	return string(stdout)
}
