package units

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func ExampleParseBytes() {
	size, _ := ParseBytes("1.5 GB")
	fmt.Println(int64(size), size)
	// Output: 1500000000 1.40 GiB
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]Bytes{
		"0": 0, " 42 ": 42, "512MiB": 512 * MiB, "512 mib": 512 * MiB, "1.5GiB": 3 * GiB / 2, "2kB": 2000, "1.0e6": 1e6,
		"1_000": 1000, "0.1KiB": 102, "7 bytes": 7, "1152921504606846976": MaxBytes, "9007199254740993.0": 9007199254740993,
	} {
		got, err := ParseBytes(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"": "not a size", "-1": "negative", "-2GiB": "negative", "1.5": "whole number", "8G": "ambiguous", "3 furlongs": "unknown unit",
		"1,024": "not a size", "1152921504606846977": "largest size", "1e99": "largest size", "NaN": "not a size",
	} {
		_, err := ParseBytes(text)
		require.ErrorContains(t, err, want, text)
	}
}

func FuzzParseBytes(f *testing.F) {
	for _, seed := range []string{"1", "1.5 GB", "4KiB", "1e18", ".5e-1TiB", "-0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseBytes(text); err == nil {
			again, err := ParseBytes(size.Exact())
			require.NoError(t, err)
			require.Equal(t, size, again)
		}
	})
}

func TestSizesForPeople(t *testing.T) {
	assert.Equal(t, "1023 B, 1 KiB, 1.50 MiB, 141 GiB, -2.25 GiB", fmt.Sprintf("%v, %v, %v, %v, %v", KiB-1, KiB, 3*MiB/2, 141*GiB+MiB, -9*GiB/4))
}

func TestRoundingToAnyStep(t *testing.T) {
	assert.Equal(t, []Bytes{0, 512, 512, 96, 192, 96}, []Bytes{
		Bytes(0).RoundUp(512), Bytes(1).RoundUp(512), Bytes(512).RoundUp(512), Bytes(96).RoundUp(96), Bytes(97).RoundUp(96), Bytes(191).RoundDown(96),
	})
}
