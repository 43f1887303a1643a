package advice

import (
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Parts divides reserved memory: each byte is in one part. Free memory is judged from the request
// that failed or, in a job that fits, the one that made the peak.
type Parts struct {
	// Live is what the program asked for and has not freed, and Rounding the rest of those blocks
	// and of the driver's pages.
	Live     units.Bytes `json:"live_bytes"`
	Rounding units.Bytes `json:"rounding_bytes"`
	// Pending is in blocks that were freed, and wait for another stream.
	Pending units.Bytes `json:"pending_bytes"`
	// Pinned is free, in a segment that a block keeps from going back to the driver.
	Pinned units.Bytes `json:"pinned_bytes"`
	// IdleCache is in segments of the default pool that are wholly free.
	IdleCache units.Bytes `json:"idle_cache_bytes"`
	// IdleStream and IdlePool are free, and kept for another stream or for a private pool.
	IdleStream units.Bytes `json:"idle_stream_bytes"`
	IdlePool   units.Bytes `json:"idle_pool_bytes"`
	// Unseen is free memory that a profile counts as reserved without showing where it lies.
	Unseen units.Bytes `json:"unseen_bytes"`
}

// Accounting is all that the allocator has reserved.
type Accounting struct {
	Parts
	// Shares divide it by stream and pool, largest first.
	Shares []Share `json:"by_stream_and_pool"`
}

// Share is the memory of one stream in one pool; pool 0 is the default one.
type Share struct {
	Stream   trace.Stream `json:"stream"`
	Pool     trace.Pool   `json:"pool"`
	Reserved units.Bytes  `json:"reserved_bytes"`
	Parts
}

// Kind is a reason for which a job takes more memory than it has, or than it needs.
type Kind string

// The kinds of cause.
const (
	KindFull         Kind = "full"          // the job asks for more than there is
	KindLeak         Kind = "leak"          // live bytes grow from step to step
	KindPinned       Kind = "pinned"        // free memory lies in pieces between live blocks
	KindIdleStream   Kind = "idle_stream"   // free memory is kept for another stream
	KindIdlePool     Kind = "idle_pool"     // free memory is kept for a private pool
	KindIdleCache    Kind = "idle_cache"    // free segments are not given back
	KindPendingFrees Kind = "pending_frees" // freed blocks wait for another stream
)

// Cause is some memory that matters, and how to get it back.
type Cause struct {
	Kind Kind `json:"kind"`
	// Bytes is the memory concerned: for a full job all that it asks for, and for a leak what it has kept.
	Bytes units.Bytes `json:"bytes"`
	// Refused marks a full job whose device had room: a memory fraction, the driver or the system said no.
	Refused bool `json:"refused,omitempty"`
	// Summary says what is wrong, and Cure what to change.
	Summary string `json:"summary"`
	Cure    string `json:"cure"`
	// Source is the line or operator most to blame, if the trace tells. CalledFrom is its caller,
	// if it has several.
	Source     string `json:"source,omitempty"`
	CalledFrom string `json:"called_from,omitempty"`
	// Sites are the lines to blame, each with its part of Bytes, largest first.
	Sites []Holder `json:"sites,omitempty"`
	// Proof is the replay with the cure applied, if there was one and it gained anything.
	Proof *Proof `json:"proof,omitempty"`
	// BytesPerStep and FailsAtStep belong to a leak. Steps count from 1, at the start of the trace.
	BytesPerStep units.Bytes `json:"bytes_per_step,omitempty"`
	FailsAtStep  int64       `json:"fails_at_step,omitempty"`
}

// Proof is what a cure does in a replay.
type Proof struct {
	// Completes says that the job then completes in its memory.
	Completes bool `json:"completes"`
	// Needs is the memory that it then needs, and Saves how much less that is. For a job that fits
	// as it is, both are of the peak of reserved memory.
	Needs units.Bytes `json:"needs_bytes"`
	Saves units.Bytes `json:"saves_bytes"`
}
