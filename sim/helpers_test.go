package sim_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const us = int64(units.Microsecond)

// device has figures that make sums easy: a byte and ten operations take a nanosecond each,
// a region costs 10 us to get and 20 us to free, and mapping costs nothing.
func device() *hw.Profile {
	return &hw.Profile{
		Name: "round", Capacity: 1e6, TotalBytes: 1e6, Alignment: 1, PageSize: 8,
		Bandwidth: 1e9, AchievedBandwidth: 1e9, PeakOperations: 1e10, AchievedOperations: 1e10, HostLink: 1e8,
		Power: hw.Power{Idle: 10, Memory: 20, Compute: 100, Limit: 1000},
		Costs: hw.Costs{Alloc: hw.Curve{{Cost: 10 * units.Microsecond}}, Free: hw.Curve{{Cost: 20 * units.Microsecond}}},
	}
}

func onDevice(t *testing.T, spec, steps string) result.Run {
	t.Helper()
	return simtest.Run(t, spec, steps, sim.Config{Hardware: device()}).Run
}

func traceWith(t *testing.T, header trace.Header, steps string) *trace.Trace {
	t.Helper()
	parsed, err := script.Parse(header, steps)
	require.NoError(t, err)
	return parsed
}

// puppet is a policy whose behaviour a test supplies. It has one region of 100,000 bytes, at base.
type puppet struct {
	policies.Env
	base  units.Address
	alloc func(*puppet, policies.Request) policies.Placement
}

var puppetAlloc func(*puppet, policies.Request) policies.Placement

type puppetOptions struct {
	Honest bool `option:"honest"`
}

func init() {
	policies.Register(policies.Definition[puppetOptions]{
		Name:     "puppet",
		Defaults: puppetOptions{Honest: true},
		Traits:   func(o puppetOptions) policies.Traits { return policies.Traits{MovesData: o.Honest} },
		New: func(env policies.Env, _ puppetOptions) (policies.Policy, error) {
			base, err := env.Driver.Reserve(100_000)
			if err == nil {
				err = env.Driver.Map(units.Extent{Address: base, Size: 100_000}, env.PageSize)
			}
			return &puppet{Env: env, base: base, alloc: puppetAlloc}, err
		},
	})
}

func (p *puppet) Alloc(r policies.Request) (policies.Placement, error) { return p.alloc(p, r), nil }
func (p *puppet) Free(policies.Block)                                  {}

func (p *puppet) at(offset units.Bytes, r policies.Request) policies.Placement {
	return policies.Placement{Address: p.base.Add(offset), Size: r.Size}
}

// stacked places request n at n times 10,000, and first calls second if it is request 1.
func stacked(second func(*puppet)) func(*puppet, policies.Request) policies.Placement {
	return func(p *puppet, r policies.Request) policies.Placement {
		if r.Ordinal == 1 {
			second(p)
		}
		return p.at(units.Bytes(r.Ordinal)*10_000, r)
	}
}

func runPuppet(t *testing.T, spec, steps string, alloc func(*puppet, policies.Request) policies.Placement) result.Run {
	t.Helper()
	puppetAlloc = alloc
	record, err := sim.Run(t.Context(), sim.Config{Trace: simtest.Trace(t, steps), Policy: simtest.Spec(t, spec), Hardware: device(), Check: true})
	require.NoError(t, err)
	return record.Run
}
