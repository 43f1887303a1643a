package table

import "strings"

// Escape keeps a spreadsheet from running a CSV cell as a formula, by putting an apostrophe before
// it. Reader.Text takes it off again.
func Escape(text string) string {
	if startsFormula(text) {
		return "'" + text
	}
	return text
}

func unescape(text string) string {
	if strings.HasPrefix(text, "'") && startsFormula(text) {
		return text[1:]
	}
	return text
}

// startsFormula looks past apostrophes, so that text which already has some survives a round trip.
func startsFormula(text string) bool {
	text = strings.TrimLeft(text, "' ")
	return text != "" && strings.IndexByte("=+-@\t\r", text[0]) >= 0
}
