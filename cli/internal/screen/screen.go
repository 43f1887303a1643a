// Package screen prints the answer of advise, and shortens it to fit a terminal.
package screen

import (
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/study"
)

// screenLines is the height of a small terminal.
const screenLines = 24

// brevity says how much of an answer is left out. Each also leaves out what those before it do.
type brevity int

const (
	everything brevity = iota
	noRoutine          // routine assumptions, the smallest streams and pools, and the start of long paths
	fewerSites         // all but a cause's first source line, and the cures of a third cause
	noShares           // the table of streams and pools, whose totals stay
	fewerRows          // the third setting, and all but three holders
	noBlankLines
	barest // the second setting, the second cause's cure, and the retries of a job that failed
)

// ShowWhole prints all of an answer.
func ShowWhole(c *console.Console, a *advice.Advice) { screen{c, a, everything}.show() }

// Show prints as much of an answer as fits, and after it the warnings that it does not repeat. The
// first cause and its cure, the verdict, what a line needs and whatever puts the answer in doubt
// always stay, and so does a line for each rank.
func Show(c *console.Console, a *advice.Advice, warnings []string) {
	const ranksCounted = 4
	room := screenLines + max(len(a.Ranks)-ranksCounted, 0)
	whole := draftAt(everything, a, "", warnings)
	var drafts []draft
	if widest(whole.text) <= console.Width {
		drafts = append(drafts, whole)
	}
	for b := noRoutine; b <= barest; b++ {
		drafts = append(drafts, draftAt(b, a, whole.text, warnings))
	}
	// The warnings follow on the same terminal, but the barest answer is too high a price for them.
	chosen := slices.IndexFunc(drafts, func(d draft) bool { return d.brevity < barest && d.lines()+d.warningLines() <= room })
	if chosen < 0 {
		chosen = slices.IndexFunc(drafts, func(d draft) bool { return d.brevity == barest || d.brevity > everything && d.lines() <= room })
	}
	for line := range strings.Lines(drafts[chosen].text) {
		c.Printf("%s", strings.TrimSuffix(line, "\n"))
	}
	c.Warn(drafts[chosen].warnings...)
}

// draft is an answer at one brevity, and the warnings that add to it.
type draft struct {
	brevity  brevity
	text     string
	warnings []string
}

// repeated pairs the opening of a reader's warning with words in which an answer may say the same.
var repeated = [][2]string{
	{"The history starts mid-run", "The history starts mid-run"},
	{"The snapshot has no history", "With no history"},
	{"The run ran out of memory while the device had room", "its limit lay"},
	{"The run ran out of memory while the device had room", "What refused the memory"},
	{"JAX ran out of memory after", "The failed request's size is unknown"},
}

// draftAt words an answer. If that is less than the whole text, a last line says where the rest is.
func draftAt(b brevity, a *advice.Advice, whole string, warnings []string) draft {
	var text strings.Builder
	c := console.New(&text, io.Discard)
	screen{c, a, b}.show()
	switch {
	case b == everything || text.String() == whole:
	case a.Message != nil: // which has no report
		c.Printf("More:  --json has the whole answer.")
	default:
		c.Printf("More:  --json and the report of --out have the whole answer.")
	}
	return draft{b, text.String(), study.Filter(warnings, func(warning string) bool {
		return !slices.ContainsFunc(repeated, func(words [2]string) bool {
			return strings.HasPrefix(warning, words[0]) && strings.Contains(text.String(), words[1])
		})
	})}
}

func (d draft) lines() int { return strings.Count(d.text, "\n") }

func (d draft) warningLines() (lines int) {
	for _, warning := range d.warnings {
		lines += 1 + len("warning: "+warning)/console.Width
	}
	return lines
}

func widest(text string) (width int) {
	for line := range strings.SplitSeq(text, "\n") {
		width = max(width, utf8.RuneCountInString(line))
	}
	return width
}

// widthOf returns the columns that a table takes.
func widthOf(rows [][]string) int {
	var text strings.Builder
	console.New(&text, io.Discard).Columns(rows)
	return widest(text.String())
}

// shortPath drops the leading folders of a source line until it fits a width, or has none.
func shortPath(source string, width int) string {
	const dots = "..."
	short := source
	for rest := source; len(short) > width; short = dots + rest {
		i := strings.IndexAny(rest[1:], `/\`)
		if i < 0 {
			break
		}
		rest = rest[i+1:]
	}
	return short
}
