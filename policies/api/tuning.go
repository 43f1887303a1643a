package api

// Tunable is implemented by the options of a policy that models a real allocator, with a value
// receiver. It lets advice search the settings that the allocator's users have.
type Tunable interface {
	Tuning() Tuning
}

// Tuning is what a job with certain options could set instead, without changing its code.
type Tuning struct {
	// Groups hold alternatives that differ only in a number. At most one of a group is recommended,
	// and of those that do equally well, the earliest.
	Groups [][]Alternative
	// Popular are the alternatives that forums recommend to everyone. Advice warns where they hurt.
	Popular []Alternative
	// Keep are the job's options that hold under every alternative. The others go back to their defaults.
	Keep []Setting
	// LiftLimit removes any limit that the options set, so that a search can vary the memory.
	LiftLimit []Setting
	// RaiseLimit tells the user how to raise the limit, as in "raise the memory fraction".
	RaiseLimit string
}

// Alternative is one configuration that a user can deploy.
type Alternative struct {
	// Settings are what it changes; fewer are simpler.
	Settings []Setting
	// Policy, if set, names another policy, which takes over with Settings alone.
	Policy string
	// Line is the text to paste, and Name, if set, a shorter form of it for use in a sentence.
	Line, Name string
	// NeedsLimit says that it does nothing unless the allocator has a limit.
	NeedsLimit bool
}
