// Package standin gives tests a stand-in for NVIDIA's driver library, over host memory. It keeps the
// driver's rules and says nothing about a real GPU's speed. testdata/libcuda.c describes it.
package standin

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/live/internal/cuda"
)

// Use builds the stand-in, and makes it the driver of this process and its children. It returns its path.
func Use(tb testing.TB) string {
	tb.Helper()
	if enabled, _ := exec.Command("go", "env", "CGO_ENABLED").Output(); strings.TrimSpace(string(enabled)) != "1" || runtime.GOOS != "linux" {
		testenv.Missing(tb, "needs cgo on Linux")
	}
	library := filepath.Join(tb.TempDir(), "libcuda.so.1")
	Run(tb, testenv.Program(tb, "cc"), "-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-o", library, testenv.Root("live", "internal", "standin", "testdata", "libcuda.c"))
	tb.Setenv(cuda.LibraryVariable, library)
	return library
}

// Run runs a program that must succeed, and returns all that it prints.
func Run(tb testing.TB, program string, args ...string) string {
	tb.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(tb, err, "%s", output)
	return string(output)
}
