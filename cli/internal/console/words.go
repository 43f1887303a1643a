package console

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/units"
)

// Grouped writes a count with commas between its thousands.
func Grouped[N ~int | ~int64](count N) string { return study.Grouped(int64(count)) }

// Signed gives a number one decimal and its sign, and never "-0.0".
func Signed(value float64) string {
	if math.Abs(value) < 0.05 {
		value = 0
	}
	return fmt.Sprintf("%+.1f", value)
}

// Exactly writes a size both to be read and to be pasted into a flag.
func Exactly(size units.Bytes) string {
	if size < units.KiB {
		return size.String()
	}
	return fmt.Sprintf("%v (%d B)", size, int64(size))
}

var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellWord quotes a word for a POSIX shell, if it needs that.
func ShellWord(word string) string {
	if bareWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// flagOf gives the flag that sets each option of the library.
var flagOf = map[hint.Option]string{
	hint.Policy: "--policy", hint.Hardware: "--hw", hint.Capacity: "--capacity", hint.Limit: "--limit",
	hint.Outside: "--outside", hint.Request: "--request", hint.Device: "--device",
	hint.MaxDecompressed: "--max-decompressed", hint.MaxNesting: "--max-nesting",
	hint.MaxPickleMemo: "--max-pickle-memo", hint.MaxExpansion: "--max-expansion",
	hint.MaxRuns: "--max-runs", hint.Out: "--out", hint.Force: "--force", hint.Shard: "--shard",
}

// FlagOf returns the flag that sets an option of the library.
func FlagOf(option string) string { return flagOf[hint.Option(option)] }

// WithFlags returns the text of a message from the library, with flags in place of its options.
func WithFlags(message error) string { return hint.Text(message, FlagOf) }
