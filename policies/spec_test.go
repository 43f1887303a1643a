package policies_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

func TestWithDerivesWhatParseWould(t *testing.T) {
	for _, c := range []struct {
		from, key string
		value     any
		want      string
	}{
		{"torch:tie_break=age", "max_split_size_mb", 128, "torch:max_split_size_mb:128,tie_break=age"},
		{"torch:per_process_memory_fraction:0.5", "per_process_memory_fraction", nil, "torch"},
		{"bfc:mem_fraction=0.9", "preallocate", false, "bfc:preallocate=false,mem_fraction=0.9"},
		{"rmm-pool", "initial_size", 4 * units.MiB, "rmm-pool:initial_size=4MiB"},
		{"slab", "fallback", "tlsf:defrag=compact", "slab:fallback=[tlsf:defrag=compact]"},
		{"buddy", "defrag_threshold", 0.5, "buddy:defrag_threshold=0.5"},
		{"buddy:defrag=window,defrag_threshold=0.2", "defrag_threshold", nil, "buddy:defrag=window"},
	} {
		from, want := simtest.Spec(t, c.from), simtest.Spec(t, c.want)
		got, err := from.With(api.Setting{Key: c.key, Value: c.value})
		require.NoError(t, err)
		assert.Equal(t, c.want, got.String())
		assert.Equal(t, want.Fingerprint(), got.Fingerprint())
		assert.Equal(t, want.Traits(), got.Traits())

		unchanged, err := from.With()
		require.NoError(t, err)
		assert.Equal(t, from.String(), unchanged.String())
	}
}

func TestWithRefusesWhatParseWould(t *testing.T) {
	for want, setting := range map[string]api.Setting{
		`did you mean "defrag"`:  {Key: "defrg", Value: "compact"},
		`did you mean "compact"`: {Key: "defrag", Value: "compat"},
		"above the maximum":      {Key: "second_level_bits", Value: 7},
		"1.5 is out of range":    {Key: "second_level_bits", Value: 1.5},
		"-1 is out of range":     {Key: "defrag_period", Value: -1},
		"is not a bool":          {Key: "preallocate", Value: "true"},
		"has no effect":          {Key: "defrag_budget", Value: units.MiB},
	} {
		_, err := simtest.Spec(t, "tlsf").With(setting)
		require.ErrorContains(t, err, want)
	}
	_, err := policies.Spec{}.With()
	require.Error(t, err)
}

func TestADryRunAtTheDefaultThresholdCounts(t *testing.T) {
	const script = "alloc a 512KiB\nalloc b 256KiB\nalloc c 512KiB\nalloc d 256KiB\nalloc e 256KiB\nfree a\nfree c"
	plain := simtest.Run(t, "buddy", script, sim.Config{})
	assert.NotContains(t, ownStats(t, plain), "frees_above_threshold")
	for _, text := range []string{"buddy:defrag_threshold=0.5", "buddy:defrag_threshold=0.5,defrag=compact,auto_defrag=false"} {
		assert.Equal(t, text, simtest.Spec(t, text).String())
		assert.Len(t, simtest.Spec(t, text).Notes(), 1)
		dry := simtest.Run(t, text, script, sim.Config{})
		assert.InDelta(t, 1, ownStats(t, dry)["frees_above_threshold"], 0, text)
		assert.NotEqual(t, plain.Run.RunID, dry.Run.RunID)
		assert.Equal(t, strings.Count(plain.Run.Options, ":"), strings.Count(dry.Run.Options, ":"), "only options are stored")
	}
}

// An option that is refused as having no effect must not pass in silence with its default value.
func TestNoOptionIsIgnoredAtItsDefault(t *testing.T) {
	others := []string{"true", "false", "0.25", "3", "3ms", "3MiB"}
	noted := 0
	for _, info := range policies.List() {
		for _, base := range append([]string{"", "defrag=compact,defrag_on_grow=false"}, info.Variants...) {
			for _, option := range info.Options {
				with := func(value string) (policies.Spec, error) {
					return policies.Parse(info.Name + ":" + base + "," + options.FormatSpec("", []options.Setting{{Key: option.Key, Value: value}})[1:])
				}
				spec, err := with(option.Default)
				if err != nil {
					continue
				}
				assert.Equal(t, spec.Fingerprint(), simtest.Spec(t, spec.String()).Fingerprint(), "%v loses an option", spec)
				for _, other := range others {
					// A switch that is off asks for nothing.
					if _, err := with(other); err != nil && option.Key != "auto_shrink" && strings.Contains(err.Error(), option.Key+" has no effect") {
						noted++
						assert.True(t, slices.ContainsFunc(spec.Notes(), func(note string) bool { return strings.Contains(note, option.Key) }),
							"%s:%s says nothing of %s=%s", info.Name, base, option.Key, option.Default)
					}
				}
			}
		}
	}
	assert.Positive(t, noted)
	for _, text := range []string{"best-fit:preallocate=true,defrag=compact,defrag_on_grow=true", "blockpool:preallocate=true,allow_growth=true"} {
		assert.Len(t, simtest.Spec(t, text).Notes(), 1, text)
	}
}
