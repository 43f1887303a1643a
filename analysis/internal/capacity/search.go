// Package capacity finds the smallest memory in which a run completes.
//
// Success is not monotonic in memory: a little more changes when an allocator releases its cache,
// and a run that passed may then fail. So a search probes a grid of sizes before it bisects, and
// reports both the smallest that passed and the size above which none failed. A policy that
// packs its blocks needs no grid.
package capacity

import (
	"context"
	"maps"
	"slices"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// mostMemory is where the search gives up.
const mostMemory = 1024 * units.TiB

// Search describes what to vary, and how finely.
type Search struct {
	Config sim.Config
	// ByLimit varies the allocator's limit, with capacity to spare, in place of the capacity.
	ByLimit bool
	// Grid is the number of probes between the lower bound and the unconstrained footprint.
	Grid int
	// Suspect, if above 0, is probed too: a size that is known to matter, such as the one that failed.
	Suspect units.Bytes
	// Precision is the share of a size at which bisection stops; with 0 it goes on to one page.
	Precision float64
}

// Result is what a search found.
type Result struct {
	// Smallest is the least memory that passed, and Safe the least above which no probe failed.
	// Both are 0 if the run never completes.
	Smallest, Safe units.Bytes
	// Run is the run with Smallest, or else the failure with the most memory.
	Run result.Run
	// Unconstrained is the run with far more memory than it needs.
	Unconstrained result.Run
	Probes        int
}

// At returns the search's run with this much memory.
func (s Search) At(memory units.Bytes) sim.Config {
	config := s.Config
	if config.Capacity = memory; s.ByLimit {
		config.Limit, config.Capacity = memory, 2*memory+units.GiB
	}
	return config
}

// Ample returns an amount of memory in which a sensible policy is under no pressure.
func (s Search) Ample() units.Bytes {
	return min(min(s.Config.Trace.Summary.PeakDemand, mostMemory)*16+units.GiB, mostMemory).RoundUp(s.page())
}

func (s Search) page() units.Bytes { return s.Config.Profile().PageSize }

// Run searches.
func (s Search) Run(ctx context.Context) (Result, error) {
	p := prober{Search: s, runs: map[units.Bytes]result.Run{}}
	ample := s.Ample()
	for !p.passes(ctx, ample) && p.runs[ample].OOM && ample < mostMemory {
		ample = min(8*ample, mostMemory)
	}
	found := Result{Run: p.runs[ample], Unconstrained: p.runs[ample]}
	if p.passes(ctx, ample) {
		if s.Precision == 0 && s.packs() {
			p.straddle(ctx, units.Bytes(p.runs[ample].PeakBytesInUse))
		} else {
			p.scan(ctx, ample)
		}
		if suspect := s.Suspect.RoundDown(s.page()); suspect > 0 && suspect < ample {
			p.passes(ctx, suspect)
		}
		found.Smallest = p.bisect(ctx, p.brackets()[0])
		brackets := p.brackets()
		found.Safe = p.bisect(ctx, brackets[len(brackets)-1])
		found.Run = p.runs[found.Smallest]
	}
	if p.fault != nil {
		found = Result{Run: *p.fault, Unconstrained: found.Unconstrained}
	}
	found.Probes = len(p.runs)
	return found, p.err
}

// prober remembers each probe. After an error or a fault, every further probe fails at no cost.
type prober struct {
	Search
	runs  map[units.Bytes]result.Run
	err   error
	fault *result.Run
}

func (p *prober) passes(ctx context.Context, memory units.Bytes) bool {
	run, probed := p.runs[memory]
	if !probed && p.err == nil && p.fault == nil {
		var record result.Record
		record, p.err = sim.Run(ctx, p.At(memory))
		run = record.Run
		if p.runs[memory] = run; run.Status == result.StatusError {
			p.fault = &run
		}
	}
	return run.Status == result.StatusOK
}

// packs reports whether the run fails only where its live blocks alone do not fit. Success is then
// monotonic in memory, and the same in any order of addresses.
func (s Search) packs() bool {
	device, t := s.Config.Profile(), s.Config.Trace
	inPool := func(b trace.Block) bool { return b.Pool != 0 }
	if !s.Config.Policy.Traits().Packs || device.MaxRegionSize > 0 || device.SRAM != nil || slices.ContainsFunc(t.Start.Blocks, inPool) {
		return false
	}
	constrained := func(e trace.Event) bool {
		aligned := e.Alignment != 0 && device.Alignment%units.Bytes(e.Alignment) != 0
		return (e.Op == trace.Alloc || e.Op == trace.Reserve) && (aligned || e.Pinned || e.Pool != 0)
	}
	for batch, err := range t.Borrow() {
		if err != nil || slices.ContainsFunc(batch.Events, constrained) {
			return false
		}
	}
	return true
}

// straddle probes the pages on either side of the size that a run probably needs.
func (p *prober) straddle(ctx context.Context, size units.Bytes) {
	page := p.page()
	if size = max(size.RoundUp(page), page); p.passes(ctx, size) && size > page {
		p.passes(ctx, size-page)
	}
}

// scan probes from a size that fails up to the unconstrained footprint, most densely at the low end.
func (p *prober) scan(ctx context.Context, ample units.Bytes) {
	page, footprint := p.page(), units.Bytes(p.runs[ample].PeakPoolBytes).RoundUp(p.page())
	share := p.shareTaken(ctx, ample, footprint)
	stretched := func(size units.Bytes) units.Bytes { return units.Bytes(min(float64(size)/share, float64(ample))) }
	// Less than the peak of requested bytes can do, if the allocator waits for deferred frees.
	low, high := (stretched(p.Config.Trace.Summary.PeakDemand) - 1).RoundDown(page), stretched(footprint)
	for low > 0 && p.passes(ctx, low) {
		low = (low - low/8 - 1).RoundDown(page)
	}
	for i := 1; i <= p.Grid; i++ {
		step := float64(i) / float64(p.Grid)
		p.passes(ctx, (low+units.Bytes(step*step*float64(high-low))+1).RoundDown(page)+page)
	}
}

// shareTaken returns the share of a device that the allocator limits itself to, as JAX's does. It
// is under pressure until that share, and not the whole, holds its footprint.
func (p *prober) shareTaken(ctx context.Context, ample, footprint units.Bytes) float64 {
	if p.ByLimit || p.runs[ample].BytesLimit == nil || footprint == 0 {
		return 1
	}
	p.passes(ctx, footprint)
	if limit := p.runs[footprint].BytesLimit; limit != nil {
		return min(float64(*limit)/float64(footprint), 1)
	}
	return 1
}

// bracket is a size that failed, or 0, and the next larger that was probed, which passed.
type bracket struct{ failed, passed units.Bytes }

// brackets lists the steps from failing to passing among the probes so far, smallest first.
func (p *prober) brackets() (found []bracket) {
	var failed units.Bytes
	open := true
	for _, memory := range slices.Sorted(maps.Keys(p.runs)) {
		if p.runs[memory].Status != result.StatusOK {
			failed, open = memory, true
		} else if open {
			found, open = append(found, bracket{failed: failed, passed: memory}), false
		}
	}
	return found
}

func (p *prober) bisect(ctx context.Context, b bracket) units.Bytes {
	page := p.page()
	for b.passed-b.failed > max(page, units.Bytes(p.Precision*float64(b.passed))) {
		if middle := (b.failed + (b.passed-b.failed)/2).RoundUp(page); p.passes(ctx, middle) {
			b.passed = middle
		} else {
			b.failed = middle
		}
	}
	return b.passed
}
