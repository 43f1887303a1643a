// Package advice holds the question that analysis.Advise takes and the answer that it gives.
package advice

import (
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// Question is a job and the memory that it has.
type Question struct {
	// Config gives the trace and the memory. Its Policy is what the job runs with now: if it is
	// zero, what the recording shows, else PyTorch's defaults.
	Config sim.Config
	// Message, if set, is asked about in place of Config.Trace.
	Message *Message
	// Name tells the question from those of the job's other ranks.
	Name string
	// Without rules out the settings that have one of these keys, or these words in their line.
	Without []string
	// Outside is the memory that others take of the device, or nil for the profile's allowance.
	Outside *units.Bytes
	// Request is the size of a failed request that the recording shows without one, or 0. For a
	// snapshot with no history, it is a request to try.
	Request units.Bytes
	// WithHistory asks for Advice.History, which takes one more replay.
	WithHistory bool
	// Jobs is how many replays may run at a time; 0 means one for each core.
	Jobs int
	// OptionName, if set, says what sentences call a field such as "Request": a front end's flag, say.
	OptionName func(field string) string
}

// Verdict says whether a job fits its memory, and if not, whether a setting could help.
type Verdict string

// The verdicts.
const (
	Fits       Verdict = "fits"       // the job completes
	Fragmented Verdict = "fragmented" // the live bytes fit, but the allocator finds no place for them
	Full       Verdict = "full"       // the live bytes alone do not fit
)

// Advice is the answer, and the JSON of "simulate advise".
type Advice struct {
	// Trace names the worst of several Ranks, which the rest is about.
	Trace string `json:"trace,omitempty"`
	Ranks []Rank `json:"ranks,omitempty"`
	// Message is that of the question, if it had one. There is then no Run.
	Message *Message `json:"message,omitempty"`
	Verdict Verdict  `json:"verdict"`
	// Memory is the lesser of the capacity and the limit, and Limited says that it is the limit.
	Memory  units.Bytes `json:"memory_bytes"`
	Limited bool        `json:"limited"`
	// MemoryBelow is set if the trace shows only that the limit lay between Memory and this, and no
	// setting helps at Memory. A recommendation then works only if the real limit covers its need.
	MemoryBelow *units.Bytes `json:"memory_below_bytes"`
	// LimitRange words that range, as in "between 1 GiB and 2 GiB".
	LimitRange string `json:"-"`
	// Headroom is how much less memory a job that fits could do with. Shortfall is how much more
	// memory the live bytes of a full job need.
	Headroom  *units.Bytes `json:"headroom_bytes"`
	Shortfall *units.Bytes `json:"shortfall_bytes"`
	// Causes are those that matter, largest first. A job that fits may have some too.
	Causes []Cause `json:"causes"`
	Moment
	// Retries counts the requests that were served only after the allocator had given its cache back,
	// and RetryTime is what they cost.
	Retries   int64       `json:"retries"`
	RetryTime units.Nanos `json:"retry_time_ns"`
	// Recommendations make the job complete, best first. For a job that fits there are none, and
	// Savings lists the settings with which it would need less.
	Recommendations []Setting `json:"recommendations"`
	Savings         []Setting `json:"savings"`
	// Current is what the present settings need, from the recorded layout if the trace has it.
	// Control is what they need when started as the other settings are.
	Current *Setting `json:"current"`
	Control *Setting `json:"control"`
	// Repacked says that every other setting starts from the live blocks packed afresh.
	Repacked bool `json:"-"`
	// Remedies are sentences on how much more memory would do, where that is a way out.
	Remedies []string `json:"remedies"`
	// Cautions say where popular advice would hurt.
	Cautions []string `json:"cautions"`
	Trust
	// Run is the replay under the present settings.
	Run result.Run `json:"run,omitzero"`
	// Runs are that replay, and one for each setting that is listed.
	Runs []sim.Config `json:"-"`
	// History is the accounting through Run, if the question asked for it.
	History []result.Account `json:"-"`
}

// Setting is a deployable setting and what it does for the job.
type Setting struct {
	Policy string `json:"policy"`
	// Env is the line to paste.
	Env string `json:"env"`
	// Note says what the line needs, such as a release or a platform, or what it leaves out.
	Note string `json:"note,omitempty"`
	// Lucky says that it passes by chance, and is listed only because nothing dependable does.
	Lucky bool `json:"lucky"`
	// Smallest is the least memory in which the job completed, and Safe the least above which no probe failed.
	Smallest units.Bytes `json:"min_memory_bytes"`
	Safe     units.Bytes `json:"safe_memory_bytes"`
	// ExtraTime is the modelled time in the job's memory, less that of the present settings with
	// memory to spare. ExtraShare is that as a share, where the trace tells the job's own time.
	ExtraTime  units.Nanos `json:"extra_time_ns"`
	ExtraShare *float64    `json:"extra_time_share"`
	// Repacked says that the replays began from the live blocks packed afresh, so the real job may need more.
	Repacked bool `json:"repacked"`
	// Estimate says that the model of this allocator is not exact.
	Estimate bool `json:"estimate"`
}

// Moment is the pool at the failure or, for a job that fits, at the peak of requested bytes.
type Moment struct {
	Event         int64        `json:"event"`
	FailedRequest *units.Bytes `json:"failed_request_bytes"`
	// Live is what the program had asked for and had not asked to free, and Reserved what the allocator held.
	Live        units.Bytes `json:"live_bytes"`
	Reserved    units.Bytes `json:"reserved_bytes"`
	LargestHole units.Bytes `json:"largest_hole_bytes"`
	// Accounting divides Reserved.
	Accounting Accounting `json:"accounting"`
	// PinningBlocks are the live blocks with the most free memory right beside them, which can
	// neither be joined nor returned while they live.
	PinningBlocks []Pin `json:"pinning_blocks"`
	// LargestHolders are the source lines whose blocks hold the most.
	LargestHolders []Holder `json:"largest_holders"`
	// Unattributed is live memory whose blocks a profile does not show, as they are older than it or
	// their events were lost. No holder counts it.
	Unattributed units.Bytes `json:"unattributed_bytes"`
}

// Pin is a live block and the free memory beside it.
type Pin struct {
	ID     string      `json:"id"`
	Size   units.Bytes `json:"size_bytes"`
	Pinned units.Bytes `json:"pinned_bytes"`
	// Source is the user's own line that made the block, if the trace has stacks.
	Source *string `json:"source"`
}

// Holder is the live blocks of one source line. Without stacks, each block is a holder of its own,
// with an ID.
type Holder struct {
	Source *string     `json:"source"`
	ID     *string     `json:"id"`
	Bytes  units.Bytes `json:"bytes"`
	Blocks int         `json:"blocks"`
}

// Trust says how far an Advice can be relied on.
type Trust struct {
	// Verify is the model against this very recording, or nil if it holds no addresses to check.
	Verify *Verified `json:"verify"`
	// Untested is why Verify is nil.
	Untested string `json:"-"`
	// Unproven says that the replays do not show the recommendations to cure the failure.
	Unproven bool `json:"unproven"`
	// NoHistory says that the file shows one state of the pool and no more.
	NoHistory bool `json:"no_history"`
	// Undecided says that the file has too little for a verdict. Verdict is then Fits for a state
	// with no request, and Fragmented for a request with no state.
	Undecided bool `json:"undecided"`
	// RequestGuessed says that the failed request's size is only the least that would have failed.
	RequestGuessed bool `json:"request_guessed"`
	// Assumptions are the advice's own; those made in reading the trace are the warnings of Run.
	Assumptions []string `json:"assumptions"`
	// Routine counts those at their end that seldom change what to do.
	Routine int `json:"-"`
}

// Verified is the outcome of "simulate verify".
type Verified struct {
	Allocations       int64 `json:"allocations"`
	MatchingAddresses int64 `json:"matching_addresses"`
	Diverges          bool  `json:"diverges"`
}
