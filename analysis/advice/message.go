package advice

import (
	"errors"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// ErrNoMessage is the error for a text that says nothing of running out of memory.
var ErrNoMessage = errors.New("it holds no out-of-memory error")

// Message is what the text of an out-of-memory error tells. A figure that it lacks is zero, or nil
// where zero is a figure.
type Message struct {
	// Line is where the error stands in the text, and Errors is how many the text has.
	Line   int `json:"line"`
	Errors int `json:"errors"`
	// Ranks is how many ranks or devices those errors are from. Of several, this is the worst one's last.
	Ranks int `json:"-"`
	// Policy is the SPEC of the allocator that wrote it, and Job what the text suggests of the software.
	Policy string    `json:"-"`
	Job    model.Job `json:"-"`
	// FromTorch tells PyTorch's message from that of XLA's allocator.
	FromTorch bool `json:"-"`
	// Source is the user's own line in the traceback, or the operator that made the request.
	Source  string      `json:"source,omitempty"`
	Request units.Bytes `json:"-"`
	// Pool divides the reserved memory. Free memory of which the text says no more is Unseen.
	Pool *Parts `json:"-"`
	// LargestHole and Holders come from a list of the allocator's chunks.
	LargestHole *units.Bytes `json:"-"`
	Holders     []Holder     `json:"-"`
	// Limit is the allocator's own cap.
	Limit       units.Bytes  `json:"limit_bytes,omitempty"`
	DeviceBytes units.Bytes  `json:"device_bytes,omitempty"`
	DeviceFree  *units.Bytes `json:"device_free_bytes,omitempty"`
	// Slack is how far a sum of these figures may be out, since the text rounds them.
	Slack units.Bytes `json:"-"`
}

// Rank is the gist of the answer for one of several files of a job.
type Rank struct {
	Trace     string  `json:"trace"`
	Verdict   Verdict `json:"verdict"`
	Undecided bool    `json:"undecided"`
	// Live and Reserved are those of the failure or the peak.
	Live     units.Bytes `json:"live_bytes"`
	Reserved units.Bytes `json:"reserved_bytes"`
	// Needs is the memory that its present settings need or, if it is full, its live bytes. It is 0 if unknown.
	Needs  units.Bytes `json:"needs_bytes"`
	Causes []Cause     `json:"causes"`
}
