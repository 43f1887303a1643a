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
		"5,788,663,808": 5788663808, "5.788.663.808": 5788663808, "5 788 663 808 B": 5788663808, "4,096": 4096, "4,096 B": 4096,
		"1,5 GiB": 3 << 29, "1.500 GiB": 3 << 29, "1,024.5 KiB": 1049088, "10_24_KiB": MiB, "1\tKiB": KiB, "0x400": KiB, "010": 10,
		"512.000": 512, "5.": 5, ".5KiB": 512, "+7": 7, "-0": 0, "-00": 0, "1_e3": 1000, "1\xa0024": KiB,
		"1EiB": MaxBytes, "1024 PiB": MaxBytes, "0.5Ei": MaxBytes / 2, "1EB": 1e18,
	} {
		got, err := ParseBytes(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"": "not a size", "-1": "negative", "-2GiB": "negative", "1.5": "whole number", "8G": "ambiguous", "3 furlongs": "unknown unit",
		"1152921504606846977": "largest size", "1e99": "largest size", "2EiB": "largest size", "1E": "ambiguous", "NaN": "not a size",
		"1,500 GiB": "ambiguous", "1.024": "not a whole number", "-1,024": "negative", "8,16": "not a size", "4,8,16": "not a size",
		".": "not a size", "_": "not a size", "1.2.3": "not a size", "1 2": "not a size", "1.5 5": "not a size",
	} {
		_, err := ParseBytes(text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestParseWhole(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "-3": -3, "+3": 3, "010": 10, "1,000": 1000, "1,000,000": 1e6, "1e6": 1e6, "2.5E+3": 2500, "4.0": 4, "4.00": 4, "1_000": 1000,
	} {
		got, err := ParseWhole[int64](text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "1.000", "1.024", "1.5", "1,0", "0,1", "10,20,300", "1,0000", "1 KiB", "1e19", "one"} {
		_, err := ParseWhole[int64](text)
		require.Error(t, err, text)
	}
	largest, err := ParseWhole[uint64]("18446744073709551615")
	require.NoError(t, err)
	assert.Equal(t, ^uint64(0), largest)
	_, err = ParseWhole[uint64]("-1")
	require.ErrorContains(t, err, "out of range")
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
