package plots

import (
	"math"
	"strings"

	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
)

// fit shortens a line until it is no wider than room.
func fit(style text.Style, line string, room vg.Length) string {
	short := plaintext.Shorten(line, 200)
	for columns := plaintext.Width(short); columns > 3; {
		width := style.Width(short)
		if width <= room {
			break
		}
		columns = max(min(columns-1, int(float64(columns)*float64(room/width))+1), 3)
		short = plaintext.Shorten(line, columns)
	}
	return short
}

// fitTwoLines breaks a long name near its middle before it gives up any of it, since the names in a
// sweep may differ anywhere.
func fitTwoLines(style text.Style, line string, room vg.Length) string {
	if fit(style, line, room) == line {
		return line
	}
	cut := 0
	for i, r := range line {
		if strings.ContainsRune(" ,:", r) && math.Abs(float64(2*(i+1)-len(line))) < math.Abs(float64(2*cut-len(line))) {
			cut = i + 1
		}
	}
	if cut == 0 {
		return fit(style, line, room)
	}
	return fit(style, strings.TrimSpace(line[:cut]), room) + "\n" + fit(style, strings.TrimSpace(line[cut:]), room)
}

// wrap breaks a column's label between its parts, and within a part after punctuation.
func wrap(label string, room vg.Length) (lines []string) {
	style := smallText
	for part := range strings.SplitSeq(label, " · ") {
		for style.Width(part) > room && len(lines) < 5 {
			cut := 0
			for i, r := range part {
				if strings.ContainsRune(" .,:_/-", r) && i+1 < len(part) && style.Width(part[:i+1]) <= room {
					cut = i + 1
				}
			}
			if cut == 0 {
				break
			}
			lines, part = append(lines, strings.TrimSpace(part[:cut])), part[cut:]
		}
		lines = append(lines, fit(style, part, room))
	}
	return lines
}

// axisName is a measure's name as it starts an axis label.
func axisName(m study.Measure) string { return strings.ToUpper(m.Name[:1]) + m.Name[1:] }
