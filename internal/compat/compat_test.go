// Package compat holds the tests that concern the module as a whole: that every released name
// remains, and that imports run one way. To make a release, run them with -release, which adds
// today's names to the lists in testdata. The keys of scenarios and profiles are held by the frozen
// samples beside their readers.
package compat

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/cli"
	"github.com/allocsim/allocsim/internal/testenv"
)

const module = "github.com/allocsim/allocsim/"

var release = flag.Bool("release", false, "add today's names to the released ones")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"simulate": cli.Main, "simulate-live": func() { cli.MainLive(nil) }})
}

// requireStillThere fails if a line of a list of released names is not among today's.
func requireStillThere(t *testing.T, list string, today []string) {
	t.Helper()
	path := filepath.Join("testdata", list)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	slices.Sort(today)
	lost := slices.DeleteFunc(lines(string(text)), func(name string) bool {
		_, found := slices.BinarySearch(today, name)
		return found
	})
	require.Empty(t, strings.Join(lost, "\n"), "released names are gone or have changed")
	if *release {
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(slices.Compact(today), "\n")+"\n"), 0o644))
	}
}

// output runs a command in the repository's root and returns what it prints.
func output(t *testing.T, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	process := exec.Command(command[0], command[1:]...)
	process.Dir, process.Stderr = testenv.Root(), &stderr
	text, err := process.Output()
	require.NoError(t, err, "%v: %s", command, &stderr)
	return string(text)
}

// goList runs "go list" over the whole module.
func goList(t *testing.T, flags ...string) []string {
	t.Helper()
	return lines(output(t, slices.Concat([]string{"go", "list"}, flags, []string{"./..."})...))
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}
