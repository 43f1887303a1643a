package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// fitGrid is how many capacities are probed before bisection.
const fitGrid = 32

// FitQuestion asks how much memory some policies need for a trace.
type FitQuestion struct {
	// Config is the run whose Capacity is varied. A limit that the trace shows is lifted, and nothing
	// spills from SRAM unless Spill says so.
	Config sim.Config
	// Policies take the place of Config.Policy in turn, if there are any.
	Policies []policies.Spec
	// Outside is the memory that others take of each device, or nil for its profile's allowance.
	Outside *units.Bytes
	// Request is the size of a failed request that the recording shows without one, or 0.
	Request units.Bytes
	// AnyOrder makes the safe capacity hold in other orders of the driver's addresses too, at the cost of more probes.
	AnyOrder bool
	// Jobs is how many policies may be searched at a time; 0 means one for each core.
	Jobs int
	// Progress, if set, is called when a policy is done, from the goroutine that searched it.
	Progress func()
	// OptionName, if set, renames options in the warnings. A command line would turn "Request" into "--request".
	OptionName func(field string) string
}

// Need is the memory that one policy needs, and a row of the JSON of "simulate fit".
type Need struct {
	// Run is the run at the smallest capacity or, if the policy never completes, its failure.
	result.Run
	// MinCapacityBytes is the smallest capacity that passed, and SafeCapacityBytes the smallest above
	// which no probe failed. Both are nil if the policy never completes.
	MinCapacityBytes  *units.Bytes `json:"min_capacity_bytes"`
	SafeCapacityBytes *units.Bytes `json:"safe_capacity_bytes"`
	// FitsDevices names the devices that have the safe capacity, smallest first.
	FitsDevices []string `json:"fits_devices"`
	Probes      int      `json:"probes"`
	// Config gives Run again when it is passed to sim.Run.
	Config sim.Config `json:"-"`
	// restsOnOrder says that another order of the driver's addresses raised SafeCapacityBytes.
	restsOnOrder bool
}

// Fit finds the smallest capacity at which each policy completes, to one page. The warnings say
// where the job may need more than its trace does.
func Fit(ctx context.Context, q FitQuestion) (needs []Need, warnings []string, err error) {
	config := q.Config
	if config.Trace == nil {
		return nil, nil, errors.New("a question needs a trace")
	}
	if q.Request > 0 {
		if config.Trace, err = capacity.EndAtFailure(config.Trace, q.Request); err != nil {
			return nil, nil, err
		}
	}
	warnings = fitWarnings(config, q.OptionName)
	config.Limit = cmp.Or(config.Limit, sim.NoLimit)
	if config.Profile().SRAM != nil {
		config.Spill = cmp.Or(config.Spill, sim.SpillNone) // with spilling, any size of SRAM would do
	}
	if len(q.Policies) == 0 {
		q.Policies = []policies.Spec{config.Policy}
	}
	if config.Baseline.Name() == "" {
		if config.Baseline, err = sim.ChooseBaseline(ctx, config.Trace, q.Policies...); err != nil {
			return nil, nil, err
		}
	}
	needs = make([]Need, len(q.Policies))
	work, ctx := capacity.Workers(ctx, q.Jobs)
	for i, policy := range q.Policies {
		needs[i].Config = config
		needs[i].Config.Policy = policy
		work.Go(func() error {
			if q.Progress != nil {
				defer q.Progress()
			}
			return needs[i].search(ctx, &q)
		})
	}
	err = work.Wait()
	for _, n := range needs {
		if n.restsOnOrder {
			warnings = append(warnings, fmt.Sprintf("Whether %s completes in %v depends on the order of the driver's addresses, which one recording "+
				"cannot tell. The safe figure, with which it completed in every order tried, is %v more.",
				n.Spec, *n.MinCapacityBytes, *n.SafeCapacityBytes-*n.MinCapacityBytes))
		}
	}
	return needs, warnings, err
}

func fitWarnings(config sim.Config, optionName func(string) string) (warnings []string) {
	t := config.Trace
	if t.Recorded.Limit > 0 && config.Limit == 0 {
		warnings = append(warnings, "fit lifts the recording's limit, to find what the job needs.")
	}
	if capacity.HasUnsizedFailure(t) {
		missing := hint.Errorf("These capacities leave out the request that failed, so they may be far too small; give its size with %s.", hint.Request)
		return append(warnings, hint.Text(missing, optionName))
	}
	if t.Recorded.OOM != nil {
		return append(warnings, "The job ran out of memory. These capacities get the failed request through; what would have followed may need more.")
	}
	return warnings
}

// search fills in a Need that has only its Config.
func (n *Need) search(ctx context.Context, q *FitQuestion) error {
	search := capacity.Search{Config: n.Config, Grid: fitGrid, Suspect: n.Config.Trace.Recorded.Capacity}
	found, err := search.Run(ctx)
	// A run that took one region from the driver has no order to depend on.
	if err == nil && q.AnyOrder && found.Safe > 0 && found.Run.DriverAllocs > 1 {
		safe, probes, orderErr := search.InAnyOrder(ctx, found.Safe)
		n.restsOnOrder = safe > found.Safe
		found.Safe, found.Probes, err = safe, found.Probes+probes, orderErr
	}
	n.Run, n.Probes, n.FitsDevices = found.Run, found.Probes, []string{}
	n.CapacityRule = new(result.Smallest)
	n.Config.Capacity = units.Bytes(found.Run.CapacityBytes)
	if found.Safe > 0 {
		n.MinCapacityBytes, n.SafeCapacityBytes = &found.Smallest, &found.Safe
		n.Run.MinCapacityBytes = new(int64(found.Smallest))
		n.FitsDevices = capacity.Devices(found.Safe, q.Outside, n.Config.Hardware)
	}
	return err
}
