package console

import "github.com/allocsim/allocsim/internal/hint"

// flagOf gives the flag that sets each option of the library.
var flagOf = map[hint.Option]string{
	hint.Policy: "--policy", hint.Hardware: "--hw", hint.Capacity: "--capacity", hint.Limit: "--limit",
	hint.Outside: "--outside", hint.Request: "--request", hint.Device: "--device",
	hint.MaxDecompressed: "--max-decompressed", hint.MaxNesting: "--max-nesting",
	hint.MaxPickleMemo: "--max-pickle-memo", hint.MaxExpansion: "--max-expansion",
	hint.MaxRuns: "--max-runs", hint.Out: "--out", hint.Force: "--force", hint.Shard: "--shard",
}

// WithFlags returns the text of a message from the library, with flags in place of its options.
func WithFlags(message error) string {
	return hint.Reword(message, func(option hint.Option) string { return flagOf[option] })
}
