package policies_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/policies"
)

// FuzzParse checks that a SPEC, as results store it, gives the same policy again.
func FuzzParse(f *testing.F) {
	for _, info := range policies.List() {
		for _, variant := range append([]string{""}, info.Variants...) {
			f.Add(info.Name + ":" + variant)
		}
		for _, option := range info.Options {
			f.Add(info.Name + ":" + option.Key + "=" + option.Default)
		}
	}
	f.Add("torch:conf=[roundup_power2_divisions:[256:1,>:8], max_split_size_mb:64,backend:native,pinned_num_register_threads:8]")
	f.Add("torch:backend:cudaMallocAsync,per_process_memory_fraction:0.5")
	f.Add("slab:fallback=[tlsf:defrag=window,defrag_budget=1.5 MiB]")
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := policies.Parse(text)
		if err != nil {
			return
		}
		again, err := policies.Parse(spec.String())
		require.NoError(t, err)
		require.Equal(t, spec.String(), again.String())
		require.Equal(t, spec.Fingerprint(), again.Fingerprint())
	})
}
