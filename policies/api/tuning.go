package api

import "github.com/allocsim/allocsim/trace/model"

// Tunable is implemented by the options of a policy that models a real allocator, with a value
// receiver. It lets advice search the settings that the allocator's users have.
type Tunable interface {
	// Tuning leaves out what the job's release or vendor is known to lack.
	Tuning(job model.Job) Tuning
}

// Tuning is what a job with certain options could set instead, without changing its code.
type Tuning struct {
	// Groups hold alternatives that differ only in a number. At most one of a group is recommended,
	// and of those that do equally well, the earliest. The most dependable group comes first.
	Groups [][]Alternative
	// Popular are the alternatives that forums recommend to everyone. Advice warns where they hurt.
	Popular []Alternative
	// Note, if set, is what to know before pasting any of the lines.
	Note string
	// LiftLimit removes any limit that the options set, so that a search can vary the memory.
	LiftLimit []Setting
	// RaiseLimit tells the user how to raise the limit, as in "raise the memory fraction".
	RaiseLimit string
}

// Alternative is one configuration that a user can deploy.
type Alternative struct {
	// Settings are what it changes; fewer are simpler. The job's other options hold.
	Settings []Setting
	// Policy, if set, names another policy, which takes over with Settings alone.
	Policy string
	// Line is the text to paste, and Name, if set, a shorter form of it for use in a sentence.
	Line, Name string
	// Note, if set, says in sentences what the line needs, such as a release, or what it leaves out.
	Note string
	// Unlikely says that the job's platform may well ignore it, as Note explains.
	Unlikely bool
	// Chancy says that getting one request through says little of the next, as with a setting that
	// only changes which blocks happen to meet.
	Chancy bool
	// NeedsLimit says that it does nothing unless the allocator has a limit, and NeedsOwnSegments
	// that it does nothing in a pool whose memory comes from an allocator of the user's.
	NeedsLimit, NeedsOwnSegments bool
}
