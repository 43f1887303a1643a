package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/testenv"
)

func advise(t *testing.T, args ...string) (stdout, stderr string) {
	t.Helper()
	var warnings strings.Builder
	command := exec.CommandContext(t.Context(), "simulate", append([]string{"advise"}, args...)...)
	command.Stderr = &warnings
	output, err := command.Output()
	require.NoError(t, err, warnings.String())
	return string(output), warnings.String()
}

func assertOneScreen(t *testing.T, paths ...string) {
	t.Helper()
	require.NotEmpty(t, paths)
	for _, path := range paths {
		answer, _ := advise(t, path)
		assert.LessOrEqual(t, strings.Count(answer, "\n"), 24, answer)
		for line := range strings.SplitSeq(answer, "\n") {
			assert.LessOrEqual(t, utf8.RuneCountInString(line), console.Width, answer)
		}
		assert.Regexp(t, `^(Cause|Verdict|No verdict|rank)`, answer)
	}
}

func TestAnAnswerFitsOneScreen(t *testing.T) {
	paths, err := filepath.Glob(testenv.Root("analysis", "internal", "adviser", "testdata", "*.pickle*"))
	require.NoError(t, err)
	assertOneScreen(t, paths...)
}

func TestAnAnswerOnARealJobFitsOneScreen(t *testing.T) {
	assertOneScreen(t, append(testenv.SharedGlob(t, "recordings/diagnosis/*.pickle.zst"),
		testenv.Shared(t, "recordings/ranks"), testenv.Shared(t, "public/other-formats/verl-mem.pickle.zst"))...)
}

func TestTheReportHasWhatTheScreenLeavesOut(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	answer, warnings := advise(t, testenv.Root("scenarios", "traces", "llama_lora.wrapped-oom.pickle.zst"), "--out", dir)
	report, err := os.ReadFile(filepath.Join(dir, "report.md"))
	require.NoError(t, err)
	assert.Contains(t, answer, "More:")
	assert.NotContains(t, answer, "Times rest on")
	assert.Contains(t, string(report), "Times rest on")
	assert.Contains(t, warnings, "unless you give --limit.")
}
