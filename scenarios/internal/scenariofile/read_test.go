package scenariofile

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/tomlfile"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

var sample = filepath.Join("testdata", "version1.toml")

// parseText reads text as if it were testdata/s.toml.
func parseText(text string) (*sweep.Grid, error) {
	root, err := tomlfile.Parse("s.toml", []byte(text))
	if err != nil {
		return nil, err
	}
	return gridOf(root, filepath.Join("testdata", "s.toml"), 1000)
}

func texts[T interface{ String() string }](items []T) (all []string) {
	for _, item := range items {
		all = append(all, filepath.ToSlash(item.String()))
	}
	return all
}

func TestVersion1(t *testing.T) {
	grid, err := Read(sample, sweep.DefaultMaxRuns)
	require.NoError(t, err)
	assert.Equal(t, []string{"sample", "Does it still read?"}, []string{grid.Name, grid.Question})
	assert.Equal(t, []parse.CapacityChoice{{Size: units.MiB}, {Size: 1536 * units.MiB}}, grid.Capacities)
	assert.Equal(t, []units.Bytes{sim.NoLimit, 1e9}, grid.Limits)
	assert.Equal(t, []sim.Spill{sim.SpillFIFO}, grid.Spills)
	assert.True(t, grid.Check && grid.KeepGoing && grid.Allocations)
	assert.Equal(t, []string{
		"testdata/traces/a.csv, device 0, repeat [1 2]",
		"testdata/traces/b.csv, device 0, repeat [1 2]",
		`testdata/traces/a.csv, device 1, repeat [3], as "again"`,
		`testdata/traces/a.csv, device 2, repeat [3], as "again"`,
		"churn:live=10, repeat [1 2]",
		"churn:seed=2,live=10, repeat [1 2]",
	}, texts(grid.Sources))
	assert.Equal(t, []string{
		"buddy", "buddy:auto_defrag=true", "buddy:min_block_size=4KiB", "buddy:min_block_size=4KiB,auto_defrag=true",
		"torch", "torch:expandable_segments:True,roundup_power2_divisions:[256:2,>:8]", "tlsf:defrag=window", "direct",
	}, texts(grid.Policies))
	assert.Equal(t, 10*2*2*2*8, grid.Len())
}

func describe(t *testing.T, grid *sweep.Grid, dir string) string {
	t.Helper()
	_, err := grid.Resolve(sweep.DefaultMaxRuns)
	require.NoError(t, err)
	description, err := Describe(grid, dir)
	require.NoError(t, err)
	return description.Scenario
}

func TestOrdinaryWaysOfSavingReadAlike(t *testing.T) {
	data, err := os.ReadFile(sample)
	require.NoError(t, err)
	clean, err := parseText(string(data))
	require.NoError(t, err)
	windows := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r", ""), "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	require.NoError(t, err)
	for _, text := range []string{windows, "\ufeff" + windows, wide} {
		grid, err := parseText(text)
		require.NoError(t, err)
		assert.Equal(t, describe(t, clean, "out"), describe(t, grid, "out"))
	}
}

func TestTheResolvedScenarioResolvesToItself(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd [name]")
	for name, text := range map[string]string{
		"traces/a/t.csv": "", "traces/b/t.csv": "", "traces/b/._t.csv": "", "x[1].csv": "", "l4": hw.Default().Text(),
		"s.toml": "question = \"a \\\"b\\\"\\n'c'\"\nhardware = ['./l4', 'l4']\nlimit = 'none'\n" +
			"[[trace]]\npath = ['traces/*/*.csv', 'x[1].csv']\n[[policy]]\nuse = 'torch'\nconf = 'max_split_size_mb:64,expandable_segments:True'",
	} {
		require.NoError(t, safefile.WriteBytes(filepath.Join(dir, name), []byte(text)))
	}
	grid, err := Read(filepath.Join(dir, "s.toml"), sweep.DefaultMaxRuns)
	require.NoError(t, err)
	require.Len(t, grid.Sources, 3)
	out := filepath.Join(dir, "results", "s")
	resolved := describe(t, grid, out)
	assert.Contains(t, resolved, "'../../traces/b/t.csv'")

	require.NoError(t, safefile.WriteBytes(filepath.Join(out, sweep.ScenarioFile), []byte(resolved)))
	again, err := Read(filepath.Join(out, sweep.ScenarioFile), sweep.DefaultMaxRuns)
	require.NoError(t, err)
	assert.Equal(t, resolved, describe(t, again, out))
	assert.Equal(t, grid.Question, again.Question)
}

func TestTheResolvedScenarioOfALargeSweepCanBeRead(t *testing.T) {
	const seeds = 25_000
	var text strings.Builder
	text.WriteString(aPolicy + "[[trace]]\ngenerator = 'churn:live=10'\nseed = [")
	for seed := range seeds {
		text.WriteString(strconv.Itoa(seed) + ",")
	}
	dir := t.TempDir()
	read := func(text string) (*sweep.Grid, error) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "s.toml"), []byte(text), 0o600))
		return Read(filepath.Join(dir, "s.toml"), sweep.DefaultMaxRuns)
	}
	grid, err := read(text.String() + "]")
	require.NoError(t, err)
	resolved := describe(t, grid, dir)
	again, err := read(resolved)
	require.NoError(t, err)
	assert.Equal(t, seeds, again.Len())

	_, err = read(strings.TrimPrefix(resolved, heading))
	require.ErrorContains(t, err, "larger than 1 MiB")
}

const (
	aTrace  = "[[trace]]\npath = 'traces/a.csv'\n"
	aPolicy = "[[policy]]\nuse = 'buddy'\n"
	tenfold = " = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]\n"
)

// faults are scenarios, and patterns for their errors.
var faults = map[string]string{
	"version = 2\nfuture = true":                      `s.toml:1: .*format version 2`,
	"\ncapacty = 1":                                   `s.toml:2: unknown key "capacty": did you mean "capacity"`,
	"Capacity = 1":                                    `did you mean "capacity"`,
	"capacity = 8GiB":                                 `s.toml:1: not valid TOML.*quotes`,
	"capacity = [\n'1GiB',\n'8G']":                    `s.toml:3: capacity: .*ambiguous`,
	"capacity = []":                                   `s.toml:1: capacity: the list is empty`,
	"capacity = [[1]]":                                `s.toml:1: capacity: expected`,
	"capacity = 0":                                    `above 0`,
	"limit = -1":                                      `s.toml:1: limit: .*negative`,
	"repeat = 0":                                      `s.toml:1: repeat: .*from 1 up`,
	"check = 'yes'":                                   `s.toml:1: check: expected true or false`,
	"hardware = 'h2000'":                              `s.toml:1: hardware: .*did you mean "h200"`,
	"hardware = 'mine.toml'":                          `s.toml:1: hardware: .*mine.toml`,
	"spill = 'lfu'":                                   `s.toml:1: spill: .*did you mean "lru"`,
	"spill = 'lru'\n" + aTrace + aPolicy:              `s.toml:1: spill: .*SRAM`,
	aPolicy:                                           `it has no trace`,
	aTrace:                                            `it has no policy`,
	"trace = 'a.csv'":                                 `s.toml:1: trace: each one is a table`,
	"[[trace]]\npth = 'a'":                            `s.toml:2: .*did you mean "path"`,
	"[[trace]]":                                       `s.toml:1: trace: it needs a path`,
	"[[trace]]\npath = 'traces/aa.csv'":               `s.toml:2: .*did you mean "a.csv"`,
	"[[trace]]\npath = '*.pickle'":                    `s.toml:2: .*no file matches`,
	"[[trace]]\npath = 'traces/*'\nname = 'x'":        `s.toml:3: .*2 files`,
	aTrace + "generator = 'churn'":                    `s.toml:3: .*not both`,
	aTrace + "seed = 1":                               `s.toml:3: unknown key "trace.seed"`,
	aTrace + "limit = 1":                              `s.toml:3: .*move it above`,
	"[[trace]]\ngenerator = 'chrun'\nseed = 1":        `s.toml:2: .*did you mean "churn"`,
	"[[trace]]\ngenerator = 'churn'\nsed = 1":         `s.toml:3: .*did you mean "seed"`,
	aTrace + "[[policy]]\nuse = 'budy'\nx = 1":        `s.toml:4: .*did you mean "buddy"`,
	aTrace + "[[policy]]\nname = 'buddy'":             `s.toml:3: policy: it needs the name of a policy`,
	aTrace + aPolicy + "min_blok_size = 1":            `s.toml:5: .*did you mean "min_block_size"`,
	aTrace + aPolicy + "defrag = ['none',\n'compat']": `s.toml:6: .*did you mean "compact"`,
	aTrace + aPolicy + "min_block_size = 3\ndefrag='none'":                           `s.toml:5: .*power of two`,
	aTrace + aPolicy + "capacity = '1GiB'":                                           `s.toml:5: .*move it above`,
	aTrace + aPolicy + "'a=1,b' = 2":                                                 `s.toml:5: .*cannot be the name of an option`,
	aTrace + "[[policy]]\nuse = 'tlsf:defrag=none'\ndefrag = 'window'":               `s.toml:5: .*sets this option too`,
	aTrace + "[[policy]]\nuse = 'torch'\nconf = ['',\n'expandable_segment:True']":    `s.toml:6: .*expandable_segments`,
	aTrace + aPolicy + "a" + tenfold + "b" + tenfold + "c" + tenfold + "d" + tenfold: `s.toml:4: .*10000 runs.*MaxRuns`,
}

func TestAFaultIsShownWithItsLine(t *testing.T) {
	for text, want := range faults {
		_, err := parseText(text)
		if assert.Error(t, err, text) {
			assert.Regexp(t, want, err.Error(), text)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, path := range []string{sample, addedSample, kvSample} {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(string(data))
	}
	for text := range faults {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Paths stay inside testdata.
		if strings.Contains(text, "..") || strings.Contains(text, `'/`) || strings.Contains(text, `"/`) || strings.Contains(text, `\`) {
			t.Skip()
		}
		grid, err := parseText(text)
		if err != nil {
			require.ErrorContains(t, err, "s.toml")
			return
		}
		if _, err := grid.Resolve(1000); err != nil {
			return
		}
		resolved := describe(t, grid, "testdata")
		again, err := parseText(resolved)
		require.NoError(t, err, resolved)
		require.Equal(t, resolved, describe(t, again, "testdata"))
	})
}
