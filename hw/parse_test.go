package hw

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/allocsim/allocsim/units"
)

const minimal = `[memory]
capacity = "8GiB"
bandwidth = "100 GB/s"
[compute]
peak_operations = "2 TOPS"
`

func parse(t *testing.T, text string) *Profile {
	t.Helper()
	p, err := Parse("my.toml", []byte(text))
	require.NoError(t, err)
	return p
}

func TestTheSampleOfAddedKeysKeepsItsMeaning(t *testing.T) {
	p, err := Load(filepath.Join("testdata", "version1-added.toml"))
	require.NoError(t, err)
	assert.Equal(t, []string{"added", "Its power figures are assumed."}, []string{p.Name, p.Caveat})
	assert.Equal(t, 6*units.GiB, p.Capacity)
}

func TestVersion1SampleKeepsItsMeaning(t *testing.T) {
	p, err := Load(filepath.Join("testdata", "version1.toml"))
	require.NoError(t, err)
	assert.Len(t, p.Figures, len(p.fields()), "the sample has every figure")
	assert.Equal(t, []Figure{
		{"memory.capacity", `"7680MiB"`, Measured, "at start"},
		{"memory.total", `"8GiB"`, Published, "a datasheet"},
		{"memory.alignment", `"64"`, Assumed, ""},
		{"memory.page_size", `"4KiB"`, Assumed, "a guess"},
	}, p.Figures[:4])
	p.Figures, p.Hash, p.text = nil, "", ""
	assert.Equal(t, &Profile{
		Name: "sample", Description: "a sample device", devices: []string{"Sample One", "Sample 1"},
		Capacity: 7680 * units.MiB, TotalBytes: 8 * units.GiB, Alignment: 64, PageSize: 4096, MaxRegions: 16, MaxRegionSize: units.GiB,
		Bandwidth: 100e9, AchievedBandwidth: 90e9, HostLink: 8 << 30, PeakOperations: 2e12, AchievedOperations: 1.5e12,
		SRAM:  &SRAM{Capacity: 2 * units.MiB, Bandwidth: 1e12},
		Power: Power{Idle: 0.5, Memory: 2, SRAM: 0.25, Compute: 4, Limit: 6},
		Costs: Costs{
			Call: 100, Sync: 1000, Alloc: Curve{{4096, 10_000}, {units.GiB, 1_000_000}}, Free: Curve{{0, 20_000}}, Reserve: Curve{{0, 0}},
			Create: Curve{{0, 1000}}, Map: Curve{{0, 2000}}, Unmap: Curve{{0, 3000}}, Release: Curve{{0, 4000}},
			Copy: Curve{{0, 1000}, {units.MiB, 3000}},
		},
	}, p)
}

func TestThreeFiguresMakeAProfile(t *testing.T) {
	p := parse(t, minimal)
	assert.Equal(t, "my", p.Name)
	assert.Equal(t, []units.Bytes{8 * units.GiB, 256, 2 * units.MiB}, []units.Bytes{p.TotalBytes, p.Alignment, p.PageSize})
	assert.Equal(t, []float64{100e9, 100e9, 2e12}, []float64{p.AchievedBandwidth, p.HostLink, p.AchievedOperations})
	assert.Zero(t, p.Power)
	assert.InDelta(t, 0.02, p.Costs.Copy.At(1e9).Seconds(), 1e-8, "1 GB is read and written")
	assert.Equal(t, Assumed, p.TimeBasis(false))
}

func TestOverridesOfABaseTakeEffect(t *testing.T) {
	base := Default()
	p := parse(t, "base = 'h200'\nmemory.capacity = '8GiB'")
	assert.Equal(t, base.Costs, p.Costs)
	assert.InEpsilon(t, float64(8*units.GiB), float64(p.TotalBytes), 0.01)
	assert.Equal(t, Measured, p.TimeBasis(true), "time does not rest on the capacity")

	p = parse(t, "base = 'h200'\nmemory.bandwidth = '2400 GB/s'")
	assert.InDelta(t, base.AchievedBandwidth/2, p.AchievedBandwidth, 1)
	assert.Greater(t, p.Costs.Copy.At(units.GiB), base.Costs.Copy.At(units.GiB)*3/2)
	assert.Equal(t, Assumed, p.TimeBasis(true))
	assert.Equal(t, Measured, p.PowerBasis())

	p = parse(t, "base = 'h200'\nmemory.host_link = { value = '9 GB/s', published = 'a manual' }")
	assert.Equal(t, Measured, p.TimeBasis(false))
	assert.Equal(t, Published, p.TimeBasis(true))

	assert.Zero(t, parse(t, "base = 'h200'\npower.idle = 0").Power)
	assert.Equal(t, &SRAM{Capacity: units.MiB, Bandwidth: 16e9}, parse(t, "base = 'ethos-u65'\nsram.capacity = '1MiB'").SRAM)
}

func TestBorrowedCostsAreAssumed(t *testing.T) {
	p := parse(t, minimal+"[costs]\nlike = 'h200'\nsync = '5us'")
	assert.Equal(t, Default().Costs.Alloc, p.Costs.Alloc)
	assert.Equal(t, 5*units.Microsecond, p.Costs.Sync)
	assert.Equal(t, Assumed, p.TimeBasis(false))
}

func TestHashFollowsFiguresAndNotTheirSpelling(t *testing.T) {
	hash := parse(t, minimal).Hash
	assert.Equal(t, hash, parse(t, "# a comment\n"+strings.Replace(minimal, `"8GiB"`, "8589934592", 1)).Hash)
	assert.NotEqual(t, hash, parse(t, strings.Replace(minimal, "2 TOPS", "3 TOPS", 1)).Hash)
	assert.NotEqual(t, hash, parse(t, strings.Replace(minimal, `"2 TOPS"`, `{ value = "2 TOPS", measured = "so" }`, 1)).Hash)
}

func TestProfilesSavedOnWindowsAreTheSame(t *testing.T) {
	clean := Default()
	crlf := strings.ReplaceAll(strings.ReplaceAll(clean.Text(), "\r\n", "\n"), "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for _, text := range []string{crlf, "\ufeff" + crlf, wide} {
		assert.Equal(t, clean.Hash, parse(t, text).Hash)
	}
}

var badProfiles = map[string]string{
	"version = 2\nnew = 1":                   "my.toml:1: version: this is a hardware profile of format version 2",
	"":                                       "my.toml: memory.capacity is missing",
	"base = 'h20'":                           `my.toml:1: base: no shipped profile is called "h20": did you mean "h200"?`,
	"capacity = '8GiB'":                      "my.toml:1: capacity: this figure belongs under [memory] or [sram]",
	"[Memory]":                               `my.toml:1: unknown key "Memory": did you mean "memory"?`,
	"\n[memory]\ncapcity = 1":                `my.toml:3: unknown key "memory.capcity": did you mean "capacity"?`,
	"memory = 3":                             "my.toml:1: memory: expected a table, found 3",
	"name = \"a\\u001b[2J\"":                 "name: it must be one line of plain text",
	"memory.capacity = 8GiB":                 `go in quotes`,
	"memory.capacity = '8G'":                 "my.toml:1: memory.capacity: size \"8G\": the unit is ambiguous",
	"memory.capacity = 0":                    "memory.capacity: 0 B is not between",
	"memory.capacity = -1":                   "is negative",
	"memory.bandwidth = 4800":                "a bare number is per second",
	"memory.bandwidth = nan":                 "not a finite number",
	"memory.bandwidth = 'nan GB/s'":          "is not a rate",
	"memory.bandwidth = '8 Gb/s'":            "is not a rate",
	"memory.max_regions = -2":                "it is negative",
	"power.idle = '3 V'":                     "is not a power",
	"costs.sync = 5":                         "expected a duration with its unit",
	"costs.map = '2s'":                       "2s is not between 0 and 1s",
	"costs.free = [[2, '1us'], [2, '1us']]":  "sizes must rise",
	"costs.free = [\n[1, '1us'],\n[2]]":      "my.toml:3: costs.free: a curve is a list of pairs",
	"costs.sync = { measured = 'so' }":       "write a value and one of",
	"costs.sync = { value = 0, source = 1 }": `unknown key "costs.sync.source"`,
	"costs.sync = {value=0, published=''}":   "say where the figure comes from",

	"base = 'h200'\nmemory.alignment = 48":                           "my.toml:2: memory.alignment: the alignment must be a power of two",
	"base = 'h200'\nmemory.alignment = '4MiB'":                       "my.toml:2: memory.alignment: the page size, 2 MiB, is not a multiple",
	"base = 'h200'\nmemory.capacity = 80":                            "my.toml:2: memory.capacity: the capacity, 80 B, is less than the page_size",
	"base = 'h200'\nmemory.capacity = '2GiB'\nmemory.total = '1GiB'": "is above the total",
	"base = 'h200'\nmemory.max_region_size = 9":                      "the largest region",
	"base = 'h200'\npower.limit = 100":                               "my.toml:2: power.limit: the limit, 100 W, is below the idle power",
	"base = 'h200'\npower.sram = 1":                                  "the device has no [sram]",
	"base = 'h200'\nsram.capacity = '4MiB'":                          "sram.bandwidth is missing",
	"base = 'ethos-u65'\ncosts.map = '1s'":                           "would take over a year",
	minimal + "[power]\nlimit = 70":                                  "my.toml:7: power.limit: a power model needs an idle power",
	minimal + "achieved_operations = '3 TOPS'":                       "my.toml:6: compute.achieved_operations: the achieved rate is above the peak",
}

func TestBadProfilesAreRefusedWithPlaceAndCause(t *testing.T) {
	for text, want := range badProfiles {
		_, err := Parse("my.toml", []byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzParse(f *testing.F) {
	sample, err := os.ReadFile(filepath.Join("testdata", "version1.toml"))
	require.NoError(f, err)
	f.Add(string(sample))
	f.Add(minimal)
	f.Add("base = 'ethos-u65'\ncaveat = 'c'\npower.idle = '1,5 mW'\nmemory.bandwidth = '1 024 GiB/s'")
	for text := range badProfiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse("my.toml", []byte(text))
		if err != nil {
			require.ErrorContains(t, err, "my.toml")
			return
		}
		require.NoError(t, p.Validate())
		// The values of the figures, written out again, must make the same device.
		var again strings.Builder
		for _, figure := range p.Figures {
			again.WriteString(figure.Key + " = " + figure.Value + "\n")
		}
		other := parse(t, again.String())
		for i, field := range p.fields() {
			require.Equal(t, field.value.toml(), other.fields()[i].value.toml(), field.key)
		}
	})
}
