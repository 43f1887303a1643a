package engine

import (
	"fmt"
	"math"

	"github.com/go-json-experiment/json/v1"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// Finish waits for the device and returns the run's row, apart from its profile and from what names the run.
func (e *Engine) Finish() result.Run {
	e.clock.host = max(e.clock.host, e.clock.deviceIdle)
	row := result.Run{MemoryStats: e.MemoryStats(), Performance: e.performance()}
	var own policies.Stats
	var other *string
	e.Guard(func() { own, other = e.policyStats() })
	row.Outcome = e.outcomeRow()
	row.CrossStreamReuses, row.StreamWaitNs = e.streamWaits()
	row.Estimate, row.Repacked, row.Warnings, row.PolicyStats = e.estimate, e.Repacked, e.warnings, other
	addPolicyStats(&row, &own)
	return row
}

// HasPower reports whether the run's power can be told.
func (e *Engine) HasPower() bool { return e.Metered && e.Hardware.Power.Idle > 0 }

func (e *Engine) outcomeRow() result.Outcome {
	row := result.Outcome{
		Status: result.StatusOK, OOM: e.status == result.StatusOOM, Failures: e.failures, FailedRequestBytes: Known(e.failedSize),
		PeakRequestedBytes: int64(e.peakRequested), NumAllocRetries: e.retries,
		DriverAllocs: e.Driver.Allocs, DriverFrees: e.Driver.Frees, Moves: e.mover.moves, BytesMoved: int64(e.mover.bytes),
		InternalFragmentation: e.critical.Internal, ExternalFragmentation: e.critical.External,
	}
	if e.status != "" {
		row.Status, row.Error = e.status, new(e.Cause)
	}
	if e.failures > 0 && e.failedEvent != BeforeHistory {
		row.FailedEvent = new(e.failedEvent)
	}
	if e.tiers != nil {
		row.BytesSpilled = new(int64(e.tiers.spilled))
	}
	return row
}

// MemoryStats returns the statistics that the simulator derives, as they are now.
func (e *Engine) MemoryStats() result.MemoryStats {
	return result.MemoryStats{
		BytesInUse: int64(e.InUse), PeakBytesInUse: int64(e.peakInUse),
		NumAllocs: e.allocations, LargestAllocSize: int64(e.largest), BytesLimit: Known(e.Limit),
		LargestFreeBlockBytes: int64(e.MemoryMap().LargestFree),
		PoolBytes:             int64(e.Driver.Held()), PeakPoolBytes: int64(e.Driver.Peak()),
	}
}

func (e *Engine) performance() result.Performance {
	p := result.Performance{ElapsedNs: int64(e.clock.host), StallNs: int64(e.clock.stall), MoveNs: int64(e.mover.time)}
	if e.latencies.count > 0 {
		latency := func(percent int64) *int64 { return new(int64(e.Hardware.Costs.Call + e.latencies.percentile(percent))) }
		p.AllocLatencyP50Ns, p.AllocLatencyP90Ns = latency(50), latency(90)
		p.AllocLatencyP99Ns, p.AllocLatencyMaxNs = latency(99), latency(100)
	}
	e.meter.settle(e.clock.host)
	reading := e.meter.monitor.Snapshot()
	if reading.TotalOperations > 0 {
		p.TotalOperations, p.ThroughputGOPS = &reading.TotalOperations, &reading.ThroughputGOPS
	}
	if monitor := &e.meter.monitor; monitor.excess > 0 {
		p.TotalOperations = nil
		e.Warn(fmt.Sprintf("The run's %.4g operations are more than total_operations can hold, so it is null; throughput_gops counts them all.",
			monitor.allOperations()))
	}
	if e.HasPower() && reading.Elapsed > 0 {
		p.AvgPowerWatts, p.PeakPowerWatts, p.EnergyJoules = &reading.AvgPowerWatts, &reading.PeakPowerWatts, &reading.EnergyJoules
	}
	return p
}

// policyStats returns the policy's own statistics, and those of them that have no column as JSON.
func (e *Engine) policyStats() (policies.Stats, *string) {
	reporter, ok := e.allocator.(policies.Reporter)
	if !ok {
		return policies.Stats{}, nil
	}
	stats := reporter.Stats()
	if len(stats.Other) == 0 {
		return stats, nil
	}
	encoded, err := json.Marshal(stats.Other)
	if err != nil {
		Fail("the policy's statistics cannot be stored: %v", err)
	}
	return stats, new(string(encoded))
}

func addPolicyStats(row *result.Run, stats *policies.Stats) {
	row.NumAllocRetries += stats.Retries
	row.Warnings = append(row.Warnings, stats.Warnings...)
	if stats.Limit > 0 {
		row.BytesLimit = Known(stats.Limit)
	}
	if s := stats.Reservations; s != nil {
		row.BytesReserved, row.PeakBytesReserved, row.BytesReservableLimit = new(int64(s.Bytes)), new(int64(s.PeakBytes)), Known(s.Limit)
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

// addTo adds to a column's total, and ends the run rather than let that wrap round.
func addTo[N ~int64](total *N, amount N, column string) {
	if amount > math.MaxInt64-*total {
		Fail("%s passes %d, the most that it can hold", column, int64(math.MaxInt64))
	}
	*total += amount
}

// Known is null for the 0 that stands for no such size.
func Known(size units.Bytes) *int64 {
	if size == 0 {
		return nil
	}
	return new(int64(size))
}

// Ratio is null where the divisor is 0.
func Ratio(dividend, divisor float64) *float64 {
	if divisor == 0 {
		return nil
	}
	return new(dividend / divisor)
}
