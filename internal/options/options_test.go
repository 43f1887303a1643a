package options

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

type inner struct {
	Period units.Nanos `option:"period"`
}

type sample struct {
	Size  units.Bytes `option:"block_size" min:"256"`
	Mode  string      `option:"mode" choices:"contiguous,paged"`
	Share float64     `option:"share" max:"1"`
	Count int         `option:"count"`
	On    bool        `option:"on"`
	Other string      `option:"other"`
	inner
}

func apply(spec string) (sample, error) {
	var s sample
	_, settings, err := ParseSpec(spec)
	if err == nil {
		err = Apply(&s, settings)
	}
	return s, err
}

func TestASpecSurvivesARoundTrip(t *testing.T) {
	got, err := apply("x: block_size = 4096, mode=paged,share=.5,count=1,count=-3,on=True,other=[y:a=1,b=[2,3]],period=1.5 us,")
	require.NoError(t, err)
	assert.Equal(t, sample{Size: 4096, Mode: "paged", Share: 0.5, Count: -3, On: true, Other: "y:a=1,b=[2,3]", inner: inner{Period: 1500}}, got)
	assert.Equal(t, "x:block_size=4KiB,mode=paged,share=0.5,count=-3,on=true,other=[y:a=1,b=[2,3]],period=1.5us",
		FormatSpec("x", Changed(Describe(&sample{}), Describe(&got))))
}

func TestABadSettingNamesItsCause(t *testing.T) {
	for spec, want := range map[string]string{
		"x:blok_size=1":  `unknown option "blok_size": did you mean "block_size"?`,
		"x:block_size=1": "option block_size: 1 is below the minimum, 256",
		"x:mode=pagde":   `did you mean "paged"?`,
		"x:mode=zzz":     "choose from contiguous, paged",
		"x:share=1.5":    "above the maximum, 1",
		"x:share=NaN":    "not a number",
		"x:count=1.5":    "not a whole number",
		"x:on=yes":       "neither true nor false",
		"x:period=5":     "not a duration",
		"x:on":           "not of the form key=value",
		"x:other=[a":     "has a [ with no ]",
	} {
		_, err := apply(spec)
		require.ErrorContains(t, err, want, spec)
	}
}

func TestWholeNumbersAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]int{"1e6": 1e6, "1.0e6": 1e6, "2.5E+3": 2500, "-4.0": -4, "[1,048,576]": 1 << 20, "9007199254740993.0": 9007199254740993} {
		got, err := apply("x:count=" + text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.Count, text)
	}
	for _, text := range []string{"1.000", "1.25e1", "1e-1", "1e99", "[0,1]", "[1,00]", "0x1p4"} {
		_, err := apply("x:count=" + text)
		require.ErrorContains(t, err, "not a whole number", text)
	}
}

func FuzzSpec(f *testing.F) {
	for _, seed := range []string{"x", "x:other=[a],[b]", "x:other=[[a]]", "x:other=[ a ]", "x:period=1h,share=1e-9", "x:=,]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		if first, err := apply(spec); err == nil {
			second, err := apply(FormatSpec("x", Changed(Describe(&sample{}), Describe(&first))))
			require.NoError(t, err)
			require.Equal(t, first, second)
		}
	})
}
