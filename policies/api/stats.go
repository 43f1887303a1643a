package api

import "github.com/allocsim/allocsim/units"

// Stats are a policy's own statistics. A nil field does not apply.
type Stats struct {
	// Retries counts the requests that were tried again after the policy made room.
	Retries int64
	// Limit is the cap that the policy worked under, where it chose one itself; else 0.
	Limit units.Bytes
	// Reservations fills PJRT's three reservation statistics.
	Reservations *ReservationStats
	BlockPool    *BlockPoolStats
	// Warnings are sentences for the user, such as that a setting had no effect in this run.
	Warnings []string
	// Other is stored as JSON in the policy_stats column. Its values must be finite.
	Other map[string]float64
}

// ReservationStats are PJRT's bytes_reserved, peak_bytes_reserved and bytes_reservable_limit.
// They are not PyTorch's "reserved", which is pool_bytes.
type ReservationStats struct {
	Bytes, PeakBytes units.Bytes
	// Limit is 0 where there is none.
	Limit units.Bytes
}

// BlockPoolStats counts the blocks of a pool of equal blocks. The total and the utilisation
// follow from them.
type BlockPoolStats struct {
	Free, Allocated, Reserved, PeakAllocated int64
	Allocations, Deallocations               int64
}
