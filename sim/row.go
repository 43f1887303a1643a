package sim

import (
	"encoding/json"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// This file turns a finished replay into the parts of its run row.

func (r *replay) identity() result.Identity {
	traits := r.Policy.Traits()
	id := result.Identity{
		RunID: r.runID, Trace: r.trace.Name, TraceHash: r.trace.Hash, Seed: r.trace.Seed,
		Policy: r.Policy.Name(), Spec: r.Policy.String(), Options: r.Policy.OptionsJSON(),
		Hardware: r.hardware.Name, CapacityBytes: int64(r.Capacity), LimitBytes: known(r.Limit),
		Baseline: r.baseline, MovesData: traits.MovesData, NeedsFuture: traits.NeedsFuture, Estimate: r.estimate,
		TimeBasis: string(r.hardware.TimeBasis(r.trace.Summary.Computes > 0)), Warnings: r.warnings,
	}
	if r.trace.Device != nil {
		id.Device = new(int64(*r.trace.Device))
	}
	if r.tiers != nil {
		id.Spill = new(string(r.Spill))
	}
	if r.hasPower() {
		id.PowerBasis = new(string(r.hardware.PowerBasis()))
	}
	return id
}

func (r *replay) outcomeRow() result.Outcome {
	o := &r.outcome
	row := result.Outcome{
		Status: result.StatusOK, OOM: o.status == result.StatusOOM, Failures: o.failures, FailedRequestBytes: known(o.failedSize),
		PeakRequestedBytes: int64(r.peakRequested), NumAllocRetries: r.retries,
		DriverAllocs: r.driver.Allocs, DriverFrees: r.driver.Frees, Moves: r.mover.moves, BytesMoved: int64(r.mover.bytes),
		InternalFragmentation: o.critical.internal, ExternalFragmentation: o.critical.external,
	}
	if o.status != "" {
		row.Status, row.Error = o.status, new(o.cause)
	}
	if o.failures > 0 && o.failedEvent != beforeHistory {
		row.FailedEvent = new(o.failedEvent)
	}
	if r.tiers != nil {
		row.BytesSpilled = new(int64(r.tiers.spilled))
	}
	return row
}

func (r *replay) memoryStats() result.MemoryStats {
	return result.MemoryStats{
		BytesInUse: int64(r.inUse), PeakBytesInUse: int64(r.peakInUse),
		NumAllocs: r.allocations, LargestAllocSize: int64(r.largest), BytesLimit: known(r.Limit),
		LargestFreeBlockBytes: int64(r.survey().largestFree),
		PoolBytes:             int64(r.driver.Held()), PeakPoolBytes: int64(r.driver.Peak()),
	}
}

func (r *replay) performance() result.Performance {
	p := result.Performance{ElapsedNs: int64(r.clock.host), StallNs: int64(r.clock.stall), MoveNs: int64(r.mover.time)}
	if r.latencies.count > 0 {
		latency := func(percent int64) *int64 { return new(int64(r.callCost + r.latencies.percentile(percent))) }
		p.AllocLatencyP50Ns, p.AllocLatencyP90Ns = latency(50), latency(90)
		p.AllocLatencyP99Ns, p.AllocLatencyMaxNs = latency(99), latency(100)
	}
	r.meter.settle(r.clock.host)
	reading := r.meter.monitor.Snapshot()
	if reading.TotalOperations > 0 {
		p.TotalOperations, p.ThroughputGOPS = &reading.TotalOperations, &reading.ThroughputGOPS
	}
	if r.hasPower() && reading.Elapsed > 0 {
		p.AvgPowerWatts, p.PeakPowerWatts, p.EnergyJoules = &reading.AvgPowerWatts, &reading.PeakPowerWatts, &reading.EnergyJoules
	}
	return p
}

// policyStats returns the policy's own statistics, and those of them that have no column as JSON.
func (r *replay) policyStats() (policies.Stats, *string) {
	reporter, ok := r.policy.(policies.Reporter)
	if !ok {
		return policies.Stats{}, nil
	}
	stats := reporter.Stats()
	if len(stats.Other) == 0 {
		return stats, nil
	}
	encoded, err := json.Marshal(stats.Other)
	if err != nil {
		fail("the policy's statistics cannot be stored: %v", err)
	}
	return stats, new(string(encoded))
}

func addPolicyStats(row *result.Run, stats *policies.Stats) {
	row.NumAllocRetries += stats.Retries
	row.Warnings = append(row.Warnings, stats.Warnings...)
	if stats.Limit > 0 {
		row.BytesLimit = known(stats.Limit)
	}
	if s := stats.Reservations; s != nil {
		row.BytesReserved, row.PeakBytesReserved, row.BytesReservableLimit = new(int64(s.Bytes)), new(int64(s.PeakBytes)), known(s.Limit)
	}
	if s := stats.BlockPool; s != nil {
		total := s.Free + s.Allocated + s.Reserved
		row.BlockPoolStats = result.BlockPoolStats{
			TotalBlocks: &total, FreeBlocks: new(s.Free), AllocatedBlocks: new(s.Allocated), ReservedBlocks: new(s.Reserved),
			PeakAllocated: new(s.PeakAllocated), TotalAllocations: new(s.Allocations), TotalDeallocations: new(s.Deallocations),
			Utilization: new(float64(s.Allocated) / float64(max(total, 1))),
		}
	}
}

// known is null for the 0 that stands for no such size.
func known(size units.Bytes) *int64 {
	if size == 0 {
		return nil
	}
	return new(int64(size))
}
