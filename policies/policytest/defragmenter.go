package policytest

import (
	"context"
	"errors"
	"testing"

	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// hosts are the policies under which a defragmenter is tested. Between them they have every
// trigger, pinned blocks, and holes that do not merge around blocks with large alignments.
var hosts = []string{
	"best-fit:defrag_on_grow=true",
	"tlsf:pinned_fraction=0.2,defrag_period=50us",
	"buddy:enable_coalescing=false,enable_access_analysis=true,defrag_threshold=0.3,defrag_cooldown=100us",
}

// RunDefragmenter tests a registered defragmenter, with its defaults and each of its Variants, under
// several policies. It must pass all that Run asks of a policy, and move a block in some run.
func RunDefragmenter(t *testing.T, name string) {
	t.Helper()
	settings := []string{"defrag=" + name}
	for _, info := range policies.Defragmenters() {
		for _, variant := range info.Variants {
			if info.Name == name {
				settings = append(settings, settings[0]+","+variant)
			}
		}
	}
	var specs []string
	for _, setting := range settings {
		for _, host := range hosts {
			specs = append(specs, host+","+setting)
		}
	}
	for _, spec := range specs {
		Run(t, spec)
	}
	if err := movesSomething(t.Context(), specs); err != nil {
		t.Errorf("defragmenter %s: %v", name, err)
	}
}

func movesSomething(ctx context.Context, specs []string) error {
	for seed := range uint64(seeds) {
		workload, err := script.Parse(trace.Header{}, generate(seed, steps, 32*units.MiB).String())
		if err != nil {
			return err
		}
		for _, text := range specs {
			config := sim.Config{Trace: workload, KeepGoing: true}
			if config.Policy, err = policies.Parse(text); err != nil {
				return err
			}
			for _, config.Capacity = range []units.Bytes{0, scarce(config)} {
				if record, err := replay(ctx, config); err != nil || record.Run.Moves > 0 {
					return err
				}
			}
		}
	}
	return errors.New("it never moves a block")
}
