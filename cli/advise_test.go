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
		answer, warnings := advise(t, path)
		lines := strings.Count(answer, "\n")
		if !strings.HasPrefix(answer, "rank") { // whose table leaves no room for warnings
			for warning := range strings.Lines(warnings) {
				lines += 1 + len(warning)/console.Width
			}
		}
		assert.LessOrEqual(t, lines, 24, answer+warnings)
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
		testenv.Shared(t, "recordings/ranks"), testenv.Shared(t, "recordings/jax/train.growth-oom.xplane.pb.zst"),
		testenv.Shared(t, "public/other-formats/verl-mem.pickle.zst"))...)
}

func TestTheReportHasWhatTheScreenLeavesOut(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	answer, _ := advise(t, testenv.Root("scenarios", "traces", "llama_lora.wrapped-oom.pickle.zst"), "--out", dir)
	report, err := os.ReadFile(filepath.Join(dir, "report.md"))
	require.NoError(t, err)
	assert.Contains(t, answer, "More:")
	assert.NotContains(t, answer, "Times rest on")
	assert.Contains(t, string(report), "Times rest on")
}

func TestNoWarningRepeatsTheAnswerOrAsksForAFlagThatWasGiven(t *testing.T) {
	midRun := testenv.Root("scenarios", "traces", "llama_lora.wrapped-oom.pickle.zst")
	stateOnly := testenv.Root("analysis", "internal", "adviser", "testdata", "state-only.pickle")
	sideStream := testenv.Root("analysis", "internal", "adviser", "testdata", "side-stream.pickle")
	for _, args := range [][]string{{midRun}, {midRun, "--limit", "5788663808"}, {stateOnly}, {sideStream, "--capacity", "16GiB"}} {
		_, warnings := advise(t, args...)
		assert.Empty(t, warnings, args)
	}
	_, warnings := advise(t, sideStream)
	assert.Contains(t, warnings, "unless you give --capacity.", "the answer does not say this")
	_, warnings = advise(t, midRun, "--json")
	assert.Contains(t, warnings, "unless you give --limit.", "with JSON, no answer is read")
}

func TestAShortenedAnswerToAMessageOffersNoReport(t *testing.T) {
	answer, _ := advise(t, testenv.Shared(t, "recordings/jax/train.growth-oom.log"))
	assert.Contains(t, answer, "More:  --json has")
	assert.NotContains(t, answer, "--out ")
}
