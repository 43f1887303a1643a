// Package serving simulates the KV cache of an LLM server: a log of requests, a scheduler, and a
// policy that holds the requests' tokens in a pool of memory.
//
// It is a closed loop, since admission and preemption depend on the pool. The scheduler is vLLM's,
// run synchronously; under the policy "vllm" it hands out the very blocks that vLLM does. The time
// of a step is an input, so nothing here predicts latency.
//
// A run is deterministic and owns all its state, so runs may go on side by side, on one Traffic too.
package serving

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/sim/result"
)

// Config describes a run. It needs Traffic, and a Pool or a Model.
type Config struct {
	Traffic *Traffic
	// Policy is vllm if it is zero.
	Policy Policy
	// Pool is what the device has room for beside the Model if it is zero.
	Pool Pool
	// Model gives the bytes of a token, the context and the roofline. It may be nil.
	Model *Model
	// Hardware is the device; nil means the default profile.
	Hardware *hw.Profile
	// Settings are DefaultSettings if they are zero.
	Settings Settings
	// Log, if set, gets every step with its block ids. It needs the policy vllm and a limited Pool.
	Log io.Writer
	// Progress, if set, is told now and then of each further share of the requests that is done.
	Progress func(share float64)
}

// RunID returns the run_id that the run will have, or the reason why it cannot start.
func (c Config) RunID() (string, error) {
	s, err := c.resolve()
	if err != nil {
		return "", err
	}
	return s.row.RunID, nil
}

// ErrorRow returns the row that stands in a sweep for a run that failed. It says as much of the run
// as is known, and has no figures. Of the Traffic it needs only the Name.
func (c Config) ErrorRow(cause error) result.KVRun {
	c.Traffic = cmp.Or(c.Traffic, &Traffic{})
	s := newSetup(c)
	if s.Settings.Validate() != nil {
		s.Settings = DefaultSettings()
	}
	// Each fills in what it can before it fails, and the cause is known already.
	for _, step := range s.steps() {
		_ = step()
	}
	row := s.row
	row.RunID = digest(fmt.Append(nil, row.RunID, c.Pool, cause))[:16]
	row.Status, row.Error, row.Warnings = result.StatusError, new(cause.Error()), []string{}
	return row
}

// Run serves every request. One that can never be served is counted in the row, with a warning.
func Run(ctx context.Context, config Config) (row result.KVRun, err error) {
	setup, err := config.resolve()
	if err != nil {
		return row, err
	}
	defer func() {
		// An eviction order may be anyone's code, and its panic should not end a whole sweep unexplained.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("policy %v: %v", setup.Policy, cause)
		}
	}()
	s := newScheduler(setup)
	if s.cache, err = setup.Policy.options.start(setup); err != nil {
		return row, fmt.Errorf("policy %v: %w", setup.Policy, err)
	}
	if err := s.run(ctx); err != nil {
		return row, err
	}
	return s.finish()
}
