// Package plaintext decodes the text of users' files, makes it safe to show or store, and lays it
// out in columns.
package plaintext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
)

// The library's default depends on the locale, which must not reach our output.
var widths = &runewidth.Condition{StrictEmojiNeutral: true}

// Line returns text with all that could steer a terminal, break the line or reorder it written as
// an escape, such as \x1b or \n. Other text, backslashes included, is unchanged.
func Line(text string) string { return escape(text, steers) }

// Block is Line for text that may have several lines: it keeps line feeds and tabs.
func Block(text string) string {
	return escape(text, func(r rune) bool { return steers(r) && r != '\n' && r != '\t' })
}

// Valid returns text as UTF-8, which Parquet and JSON demand. Each byte of another encoding is
// written as an escape, such as \xe9, so that ids which differ in such a byte stay apart.
func Valid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return escape(text, func(rune) bool { return false })
}

func escape(text string, unsafe func(rune) bool) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case unsafe(r):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// Noncharacters are included because XML forbids some of them.
func steers(r rune) bool {
	return unicode.IsControl(r) ||
		r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp, unicode.Noncharacter_Code_Point)
}

// Width returns the number of terminal columns that one line takes.
func Width(line string) int { return widths.StringWidth(line) }

// Shorten fits a line into width columns by cutting out its middle: names often differ at the end.
func Shorten(line string, width int) string {
	total := Width(line)
	if total <= width {
		return line
	}
	head := widths.Truncate(line, (width-1)/2, "")
	return head + "…" + widths.TruncateLeft(line, total-(width-1-Width(head)), "")
}

// Wrap breaks text at spaces into lines of at most width columns. A longer word stays whole.
func Wrap(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ' ' }) {
		if last := len(lines) - 1; last >= 0 && Width(lines[last])+1+Width(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
