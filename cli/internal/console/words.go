package console

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/units"
)

// Grouped writes a count with commas between its thousands.
func Grouped[N ~int | ~int64](count N) string { return study.Grouped(int64(count)) }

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
