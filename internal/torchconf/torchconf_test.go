package torchconf

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/units"
)

func TestDivisionsFillSlotsAsPyTorchDoes(t *testing.T) {
	for text, want := range map[string]Divisions{
		"4":                        {4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4},
		"[256:1,512:2,1024:4,>:8]": {9: 2, 4, 8, 8, 8, 8, 8},
		"[64:8, 256:4, >:2]":       {8, 8, 8, 8, 8, 8, 8, 0, 4, 2, 2, 2, 2, 2, 2, 2},
		"64:8":                     {8, 8, 8, 8, 8, 8, 8},
		"[>:4]":                    {0, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4},
		"[65536:2]":                {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2},
		"[]":                       {},
	} {
		var got Divisions
		require.NoError(t, got.UnmarshalText([]byte(text)))
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"3", "-4", "[3:2]", "[4:3]", "[4]", "[0:2]"} {
		assert.Error(t, new(Divisions).UnmarshalText([]byte(text)), text)
	}
}

func TestDivisionsSurviveTheirText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want, got Divisions
		for range rapid.IntRange(0, 4).Draw(t, "steps") {
			want.fill(rapid.IntRange(0, 15).Draw(t, "from"), len(want), rapid.SampledFrom([]uint32{0, 2, 16}).Draw(t, "count"))
		}
		text, _ := want.MarshalText()
		require.NoError(t, got.UnmarshalText(text))
		require.Equal(t, want, got, string(text))
	})
}

func TestRound(t *testing.T) {
	plain, quarters, padded := DefaultSizes(), DefaultSizes(), DefaultSizes()
	quarters.Divisions.fill(0, 16, 4)
	padded.Padding = AscendPadding
	for _, c := range []struct {
		sizes         Sizes
		request, want units.Bytes
	}{
		{plain, 1, 512}, {plain, 512, 512}, {plain, 513, 1024},
		{quarters, 1200, 1536}, {quarters, 5000, 5120}, {quarters, 1258291, 1310720}, {quarters, units.GiB, units.GiB},
		{padded, 480, 512}, {padded, 512, 1024},
	} {
		assert.Equal(t, c.want, c.sizes.Round(c.request), "%d", c.request)
	}
}
