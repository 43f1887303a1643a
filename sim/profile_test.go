package sim_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
)

func TestAFileForAnNPURunsOnTheNearestProfile(t *testing.T) {
	for _, c := range []struct {
		file, hardware, warning string
		capacity                int64
	}{
		{"public/tflite/vww_96.tflite", "ethos-u65", "taken to be ethos-u65.", 384 << 10},
		{"cases/ascend-operator_memory.csv", "ascend-910b", "taken to be ascend-910b.", 62054 << 20},
		{"cases/tpu.xplane.pb", "tpu-v5e", "taken to be tpu-v5e.", 16909332480},
		{"public/other-formats/verl-tpu.xplane.pb.zst", "tpu-v5e", "but with the 31.75 GiB that the job had.", 34088157184},
	} {
		opened, err := trace.Open(testenv.Shared(t, c.file), trace.Options{})
		require.NoError(t, err)
		run := simtest.Replay(t, "best-fit", sim.Config{Trace: opened}).Run
		assert.Equal(t, c.hardware, run.Hardware)
		assert.Equal(t, c.capacity, run.CapacityBytes)
		assert.Contains(t, strings.Join(run.Warnings, " "), c.warning)

		run = simtest.Replay(t, "best-fit", sim.Config{Trace: opened, Hardware: hw.Default()}).Run
		assert.Equal(t, "h200", run.Hardware)
		assert.NotContains(t, strings.Join(run.Warnings, " "), "No hardware was given")
	}
}
