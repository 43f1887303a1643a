// Package screen prints the answer of advise, and shortens it to fit a terminal.
package screen

import (
	"io"
	"strings"
	"unicode/utf8"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/cli/internal/console"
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

// Show prints as much of an answer as fits. The first cause and its cure, the verdict, what a
// line needs and whatever puts the answer in doubt always stay, and so does a line for each rank.
func Show(c *console.Console, a *advice.Advice) {
	const ranksCounted = 4
	room, warnings := screenLines+max(len(a.Ranks)-ranksCounted, 0), 0
	for _, warning := range a.Run.Warnings {
		warnings += 1 + len("warning: "+warning)/console.Width
	}
	textAt := func(b brevity) string {
		var text strings.Builder
		screen{console.New(&text, io.Discard), a, b}.show()
		return text.String()
	}
	// The warnings follow on the same terminal, but only routine lines give way to them.
	whole, chosen := textAt(everything), everything
	if strings.Count(whole, "\n")+warnings > room || widest(whole) > console.Width {
		for chosen = noRoutine; chosen < barest && strings.Count(textAt(chosen), "\n") >= room; {
			chosen++
		}
	}
	if (screen{c, a, chosen}).show(); textAt(chosen) != whole {
		c.Printf("More:  --json and the report of --out have the whole answer.")
	}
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
