package model

import "github.com/allocsim/allocsim/units"

// Header is what a trace says besides its events. The native format stores it as JSON.
type Header struct {
	// Name labels the trace in results.
	Name string `json:"-"`
	// Path is the file or folder that was opened, if any.
	Path string `json:"-"`
	// Hash identifies the content: equal hashes and devices mean equal traces.
	Hash string `json:"-"`
	// Format names the kind of file, such as "pytorch-snapshot".
	Format string `json:"-"`
	// Device is the device whose events these are, where the file numbers devices.
	Device *int `json:"device,omitempty"`
	// Seed is the seed of a generated trace.
	Seed  *int64 `json:"seed,omitempty"`
	Clock Clock  `json:"clock"`
	// Start is the state before the first event; it is empty for a complete history.
	Start    Start    `json:"start"`
	Recorded Recorded `json:"recorded"`
	// Stacks are the call stacks that events refer to, innermost frame first.
	Stacks [][]Frame `json:"stacks,omitempty"`
	// Predicted marks a trace that was predicted from recordings at other sizes. Its runs are estimates.
	Predicted bool `json:"predicted,omitempty"`
	// Warnings are the reader's assumptions, each a sentence for the user.
	Warnings []string `json:"warnings,omitempty"`
}

// Clock says what Event.Time measures.
type Clock string

// The clocks.
const (
	// NoClock: the file has no times, and Time is 0.
	NoClock Clock = ""
	// HostClock: nanoseconds on the host, from any origin.
	HostClock Clock = "host"
	// TickClock: logical steps that only order events, as in a lifetime CSV.
	TickClock Clock = "ticks"
)

// Frame is one line of a call stack.
type Frame struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
}

// Start is the state that a history which begins mid-run begins in.
type Start struct {
	// Blocks are the live blocks, in address order where addresses are known. Block i has Slot i.
	Blocks []Block `json:"blocks,omitempty"`
	// Segments is the recorded allocator's memory in address order, if the exact layout is known.
	// Every block then lies in one of them, and what lies between blocks is free.
	Segments []Segment `json:"segments,omitempty"`
	// PoolBytes is what the recorded allocator held, or 0 if that was nothing or is unknown.
	PoolBytes units.Bytes `json:"pool_bytes,omitempty"`
}

// MidRun reports whether anything was held before the first event.
func (s *Start) MidRun() bool { return len(s.Blocks) > 0 || len(s.Segments) > 0 || s.PoolBytes > 0 }

// Block is a block that was already live when the history began.
type Block struct {
	ID      string        `json:"id,omitempty"`
	Address units.Address `json:"address,omitempty"`
	// Size is what was asked for.
	Size units.Bytes `json:"size"`
	// Held is what the recorded allocator set aside for it, if known.
	Held   units.Bytes `json:"held,omitempty"`
	Stream Stream      `json:"stream,omitempty"`
	Pool   Pool        `json:"pool,omitempty"`
	Stack  int32       `json:"stack,omitempty"`
	// Pending marks a block whose free has been requested and has not completed.
	Pending bool `json:"pending,omitempty"`
}

// Segment is a piece of memory that the recorded allocator held before the history.
type Segment struct {
	Address units.Address `json:"address"`
	Size    units.Bytes   `json:"size"`
	Stream  Stream        `json:"stream,omitempty"`
	Pool    Pool          `json:"pool,omitempty"`
	// Small marks a segment of the allocator's pool for small requests.
	Small bool `json:"small,omitempty"`
	// Range is the base of the virtual range that the segment is a mapped run of, or 0 for an
	// ordinary segment.
	Range units.Address `json:"range,omitempty"`
}

// Recorded is what the file shows of the run that made it. An unknown value is zero.
type Recorded struct {
	// Policies are SPECs of the recorded allocator with its settings, likeliest first. There are
	// several where only a replay can tell which it was.
	Policies []string `json:"policies,omitempty"`
	// Presumed is the SPEC of the usual allocator behind this kind of file, if it has no Policies.
	Presumed string `json:"presumed,omitempty"`
	// Hardware is the device's name as its driver gives it.
	Hardware string `json:"hardware,omitempty"`
	// Profile is set where the file is for no GPU, and names the shipped profile that is nearest to its device.
	Profile string `json:"profile,omitempty"`
	// DeviceBytes is all the memory that the device has.
	DeviceBytes units.Bytes `json:"device_bytes,omitempty"`
	// Addresses says that every Alloc which succeeded carries the address that it got.
	Addresses bool `json:"addresses,omitempty"`
	// Segments says that every driver call appears as an event.
	Segments bool `json:"segments,omitempty"`
	// Unverifiable is the reason why the addresses cannot be checked against a model, if there is one.
	Unverifiable  string      `json:"unverifiable,omitempty"`
	PeakPoolBytes units.Bytes `json:"peak_pool_bytes,omitempty"`
	// Capacity is the memory that the driver could give, as a physical out-of-memory shows it.
	Capacity units.Bytes `json:"capacity,omitempty"`
	// Limit is the allocator's own cap. Where the trace only brackets it, this is the low,
	// cautious end, and LimitBelow is a bound that the true cap lies under.
	Limit      units.Bytes `json:"limit,omitempty"`
	LimitBelow units.Bytes `json:"limit_below,omitempty"`
	// OOM is the last request that failed, if any did.
	OOM *OOM `json:"oom,omitempty"`
	Job Job  `json:"job,omitzero"`
}

// OOM describes a request that ran out of memory in the recording. An unknown value is zero.
type OOM struct {
	Size units.Bytes `json:"size,omitempty"`
	// Time is when the request failed, where its size is unknown and so it is no event.
	Time units.Nanos `json:"time,omitempty"`
	// PoolBytes is what the allocator held, and DeviceFree what the driver had left.
	PoolBytes  units.Bytes `json:"pool_bytes,omitempty"`
	DeviceFree units.Bytes `json:"device_free,omitempty"`
}
