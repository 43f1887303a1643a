// Package testenv finds what some tests need from outside the repository. A test that lacks it
// is skipped with the reason, except under CI=true, where it fails.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing ends a test that cannot run here.
func Missing(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatal(reason)
	}
	tb.Skip(reason)
}

// root is the nearest folder with a go.mod. It is found before any test can change the directory.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// Root returns a path inside the repository.
func Root(elements ...string) string {
	return filepath.Join(append([]string{root}, elements...)...)
}

// Shared returns a path inside the folder of reference recordings that lies beside the repository.
func Shared(tb testing.TB, path string) string {
	tb.Helper()
	if _, err := os.Stat(Root("..", "shared", "recordings")); err != nil {
		Missing(tb, "needs the reference recordings in ../shared")
	}
	return Root("..", "shared", filepath.FromSlash(path))
}

// SharedGlob returns the reference files that match a pattern; there must be some.
func SharedGlob(tb testing.TB, pattern string) []string {
	tb.Helper()
	paths, err := filepath.Glob(Shared(tb, pattern))
	if err != nil || len(paths) == 0 {
		tb.Fatalf("no reference file matches %s (%v)", pattern, err)
	}
	return paths
}

// Program returns the path of a program on PATH.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, "needs "+name+" on PATH")
	}
	return path
}
