package parse

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

func TestCapacity(t *testing.T) {
	for text, want := range map[string]units.Bytes{"1.05x": 105, " 2 X": 200, "0.5×": 50, "1KiB": 1024, "Smallest": 0} {
		capacity, err := Capacity(text)
		require.NoError(t, err)
		assert.Equal(t, want, capacity.For(100), text)
	}
	for _, text := range []string{"x", "0x", "-1x", "nanx", "infx", "1,05x", "1GiBx", "1.05", "least"} {
		_, err := Capacity(text)
		require.ErrorContains(t, err, "1.05x", text)
	}
}

func FuzzCapacity(f *testing.F) {
	for _, seed := range []string{"smallest", "1.05x", "1e-9x", "8GiB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if capacity, err := Capacity(text); err == nil {
			again, err := Capacity(capacity.String())
			require.NoError(t, err)
			require.Equal(t, capacity, again)
		}
	})
}

// FuzzValues tries the other values of flags and scenarios, which share one grammar for numbers.
func FuzzValues(f *testing.F) {
	for _, seed := range []string{"none", "1,5 GiB", "1.5x", "20ms", "3/16", "1e6", "1 000", "0x10"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if limit, err := Limit(text); err == nil {
			again, err := Limit(FormatLimit(limit))
			require.NoError(t, err)
			require.Equal(t, limit, again)
		}
		if count, err := Count(text); err == nil {
			require.Positive(t, count)
			if size, err := Size(text); err == nil {
				require.EqualValues(t, count, size, "a count and a size read the same number")
			}
		}
		if stall, err := Stall(text); err == nil {
			require.NotEqual(t, stall.Time > 0, stall.Multiple > 0)
		}
		if index, count, err := Shard(text); err == nil {
			require.True(t, index >= 0 && index < count)
		}
	})
}
