package api

// Definition describes a policy whose options are the struct O.
//
// A field of O is an option if it has an `option` tag with its key. A `help` tag describes it, and
// the tags `choices` (a list with commas), `min` and `max` bound it. Its type is a bool, an
// integer, a float64, a string, units.Bytes, units.Nanos, or one with MarshalText and
// UnmarshalText. If *O has a method Validate() error, it has the last word.
type Definition[O any] struct {
	// Name is lower-case letters, digits, '-' and '_'.
	Name string
	// Summary is one line for "simulate list policies".
	Summary  string
	Defaults O
	New      func(Env, O) (Policy, error)
	// Traits may be nil if the policy has none.
	Traits func(O) Traits
	// Variants are settings ("key=value,key=value") that the conformance suite tests besides the defaults.
	Variants []string
}

// Traits are what results must say of a policy with its options, and what the simulator must know.
type Traits struct {
	// MovesData: live blocks change address, which a framework such as PyTorch cannot allow.
	MovesData bool
	// NeedsFuture: the policy reads the trace ahead, through Env.Future.
	NeedsFuture bool
	// OwnLimit: the policy enforces Env.Limit itself, so the driver does not.
	OwnLimit bool
	// Approximate: the policy models a real allocator, but not exactly, so its runs are estimates.
	Approximate bool
	// Packs: the policy moves blocks rather than fail, so more memory never fails a run that passed
	// with less. It need not hold where blocks are pinned or aligned, or regions are limited in size.
	Packs bool
}

// Setting gives the option with this key a value of the option's type. A number of another type
// will do if it converts exactly. A nil Value takes the option back to its default.
type Setting struct {
	Key   string
	Value any
}
