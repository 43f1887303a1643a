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
