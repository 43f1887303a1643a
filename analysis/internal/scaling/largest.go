package scaling

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
)

// Found is what a search for the largest scale found.
type Found struct {
	// Largest is the largest scale that passed, and Safe the largest below which no probe failed.
	// They are 0 if there is none.
	Largest, Safe int
	// Run is the run at Largest, or else the failure at scale 1.
	Run result.Run
}

// Largest finds the largest scale at which a run completes. Fragmentation can fail a run below a
// scale that passes, so it also probes each percent around the first boundary that it finds.
func (m *Model) Largest(ctx context.Context, config sim.Config) (Found, error) {
	const percentAround = 10
	p := prober{model: m, config: config, runs: map[int]result.Run{}}
	high := 1
	for ; p.passes(ctx, high); high *= 2 {
		if high == mostScale {
			return Found{}, fmt.Errorf("%s still completes at size %d, so memory does not bound the size", config.Policy, high)
		}
	}
	boundary := p.bisect(ctx, high/2, high)
	for percent := -percentAround; percent <= percentAround; percent++ {
		p.passes(ctx, min(max(boundary+int(float64(boundary)*float64(percent)/100), 1), mostScale))
	}
	p.passes(ctx, min(2*high, mostScale)) // so that a failure follows every probe that passed
	var found Found
	passed, failures := 0, 0
	for _, scale := range slices.Sorted(maps.Keys(p.runs)) {
		if p.passes(ctx, scale) {
			passed = scale
		} else if failures++; passed > 0 {
			if found.Largest, passed = p.bisect(ctx, passed, scale), 0; failures == 1 {
				found.Safe = found.Largest
			}
		}
	}
	if found.Run = p.runs[max(found.Largest, 1)]; p.fault != nil {
		found = Found{Run: *p.fault}
	}
	return found, p.err
}

// prober remembers each probe. After an error or a fault, every further probe fails at no cost.
type prober struct {
	model  *Model
	config sim.Config
	runs   map[int]result.Run
	err    error
	fault  *result.Run
}

func (p *prober) passes(ctx context.Context, scale int) bool {
	if _, probed := p.runs[scale]; !probed && p.err == nil && p.fault == nil {
		var record result.Record
		if p.config.Trace, p.err = p.model.At(scale); p.err == nil {
			record, p.err = sim.Run(ctx, p.config)
		}
		if p.runs[scale] = record.Run; record.Run.Status == result.StatusError {
			p.fault = &record.Run
		}
	}
	return p.runs[scale].Status == result.StatusOK
}

// bisect returns a scale that passes and whose successor fails.
func (p *prober) bisect(ctx context.Context, passed, failed int) int {
	for failed-passed > 1 {
		if middle := passed + (failed-passed)/2; p.passes(ctx, middle) {
			passed = middle
		} else {
			failed = middle
		}
	}
	return passed
}
