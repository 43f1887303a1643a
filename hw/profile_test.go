package hw

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

func TestShippedProfilesSayWhereEachFigureComesFrom(t *testing.T) {
	files, err := profileFiles.ReadDir("profiles")
	require.NoError(t, err)
	require.Len(t, List(), len(files))
	for i, p := range List() {
		assert.Equal(t, shippedNames[i], p.Name)
		assert.NotEmpty(t, p.Description)
		assert.Equal(t, p, parse(t, p.Text()), "a copy of the text is the same profile")
		for _, f := range p.Figures {
			assert.NotEmpty(t, f.Source, "%s %s", p.Name, f.Key)
			if p.Name != "h200" && p.Name != "h100" {
				assert.NotEqual(t, Measured, f.Basis, "%s %s", p.Name, f.Key)
			}
		}
	}
}

func TestEdgeNPUPaysMoreForAByteOfDRAM(t *testing.T) {
	p, err := Load("ethos-u65")
	require.NoError(t, err)
	assert.Greater(t, p.Power.Memory/p.AchievedBandwidth, p.Power.SRAM/p.SRAM.Bandwidth)
	assert.Zero(t, p.Costs.Alloc.At(units.MiB))
	assert.Equal(t, Assumed, p.PowerBasis())
}

func TestCallersOwnWhatTheyLoad(t *testing.T) {
	for _, p := range List() {
		p.Costs.Copy[0].Cost, p.Figures[0].Source = -1, "changed"
		if p.SRAM != nil {
			p.SRAM.Capacity = 0
		}
		require.Error(t, p.Validate())
	}
	for _, p := range List() {
		assert.Equal(t, parse(t, p.Text()), p)
	}
}

func TestLoadTellsAMistypedNameFromAMissingFile(t *testing.T) {
	_, err := Load("rtx-4090")
	assert.ErrorContains(t, err, `did you mean "rtx4090"?`)
	_, err = Load("missing.toml")
	assert.ErrorContains(t, err, "open missing.toml")
	_, err = Load(t.TempDir())
	assert.Error(t, err)
}

func TestRecognize(t *testing.T) {
	for device, want := range map[string]string{
		"NVIDIA H200": "h200", "NVIDIA H100 80GB HBM3": "h100", "A100-SXM4-40GB": "a100-40gb", " nvidia  l4": "l4",
		"TPU v5 lite": "tpu-v5e", "NVIDIA H100 PCIe": "", "NVIDIA L40": "", "NVIDIA GH200 480GB": "", "NVIDIA": "", "": "",
	} {
		p, ok := Recognize(device)
		require.Equal(t, want != "", ok, device)
		if ok {
			assert.Equal(t, want, p.Name)
		}
	}
}

func TestCurve(t *testing.T) {
	curve := Curve{{100, 10}, {200, 30}, {400, 20}}
	for size, want := range map[units.Bytes]units.Nanos{1: 10, 100: 10, 150: 20, 300: 25, 400: 20, 800: 40, units.MaxBytes: longestCost} {
		assert.Equal(t, want, curve.At(size), size)
	}
	assert.Zero(t, Curve{}.At(5))
	assert.EqualValues(t, 7, Curve{{0, 7}}.At(units.GiB))
}

func TestTotalsAreWhatDevicesReport(t *testing.T) {
	for name, gib := range map[string]float64{
		"a100-80gb": 79.25, "a100-40gb": 39.50, "l4": 22.03, "rtx4090": 23.53, "mi300x": 191.69, "tpu-v5e": 15.75, "ascend-910b": 60.96,
	} {
		p, err := Load(name)
		require.NoError(t, err)
		assert.InDelta(t, gib, float64(p.TotalBytes)/float64(units.GiB), 0.01, name)
	}
}

func TestACaveatIsInheritedUnlessReplaced(t *testing.T) {
	assert.Contains(t, parse(t, `base = "ethos-u65"`).Caveat, "Vela")
	assert.Empty(t, parse(t, "base = 'ethos-u65'\ncaveat = ''").Caveat)
}
