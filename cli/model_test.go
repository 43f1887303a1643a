package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
)

func TestAModelNeedsNoFlagButTheDevice(t *testing.T) {
	model, dir := testenv.Shared(t, "public/tflite/vww_96.tflite"), filepath.Join(t.TempDir(), "out")
	simulate := func(args ...string) string {
		// TestMain has put the command on PATH.
		output, err := exec.CommandContext(t.Context(), "simulate", args...).CombinedOutput()
		require.NoError(t, err, string(output))
		return string(output)
	}
	texts := []string{simulate("compare", model, "--hw", "ethos-u65", "--out", dir)}
	assert.Regexp(t, `tflm \*‡ +72 KiB +\+33.3%.*\n +plan ‡ +54 KiB +0%`, texts[0])
	assert.NotContains(t, texts[0], "torch")
	assert.NotContains(t, texts[0]+simulate("inspect", model), "recorded")
	assert.Regexp(t, `tflm \*‡ +72 KiB`, simulate("fit", model))
	advice := simulate("advise", model, "--capacity", "60000")
	assert.Contains(t, advice, `"simulate plan"`)
	assert.Contains(t, advice, "need at least 72 KiB")
	assert.NotContains(t, advice, "another pool")
	for _, name := range []string{"report.md", "report.html"} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		texts = append(texts, string(text))
	}
	for _, text := range texts {
		for _, want := range []string{"73728 B for planned tensors", "operator 02 CONV_2D", "scratch buffers", "SOFTMAX", "0.3 to 1.3", "cascading"} {
			assert.Contains(t, text, want)
		}
	}
	assert.Regexp(t, `(?s)55296 B.*73728 B\) of planned tensors.*operator 02 CONV_2D\n.*36864 B\)  t60:`, simulate("plan", model))
}
