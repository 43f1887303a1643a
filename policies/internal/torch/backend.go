package torch

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies/internal/cudaasync"
)

// asyncBackend hands every request to the driver's own pool, which is another policy.
const asyncBackend = "cudaMallocAsync"

func (Options) selectsAsync(given []options.Setting) ([]options.Setting, bool) {
	given, _, _ = expandConf(given) // Translate has accepted them.
	return given, slices.Contains(given, options.Setting{Key: "backend", Value: asyncBackend})
}

// Redirect follows backend:cudaMallocAsync, under which only the memory fraction holds.
func (o Options) Redirect(given []options.Setting) (to options.Redirection, _ error) {
	given, async := o.selectsAsync(given)
	if !async {
		return to, nil
	}
	to.Policy = cudaasync.Name
	for _, s := range given {
		if s.Key == "per_process_memory_fraction" {
			to.Settings = append(to.Settings, s)
		} else if s.Key != "backend" {
			to.Notes = append(to.Notes, fmt.Sprintf("The setting %s has no effect with backend:%s.", s.Key, asyncBackend))
		}
	}
	return to, nil
}

// Redirect refuses the backend that only CUDA has.
func (o NPUOptions) Redirect(given []options.Setting) (to options.Redirection, _ error) {
	if _, async := o.selectsAsync(given); async {
		return to, options.Errorf("backend", "backend:%s is CUDA's, and Ascend devices do not have it", asyncBackend)
	}
	return to, nil
}
