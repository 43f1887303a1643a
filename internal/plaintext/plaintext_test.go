package plaintext

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLineEscapesOnlyWhatSteers(t *testing.T) {
	for text, want := range map[string]string{
		`C:\traces\µ 模型 <b>|`:   `C:\traces\µ 模型 <b>|`,
		"a\x1b[2Jb\r\n":         `a\x1b[2Jb\r\n`,
		"\u009b31m\u202eabc":    `\u009b31m\u202eabc`,
		"bad \xff\uffff\u2028.": `bad \xff\uffff\u2028.`,
	} {
		assert.Equal(t, want, Line(text))
	}
	assert.Equal(t, "a\n\tb\\r", Block("a\n\tb\r"))
}

func TestShortenKeepsBothEnds(t *testing.T) {
	assert.Equal(t, "short", Shorten("short", 5))
	assert.Equal(t, "abc…wxyz", Shorten("abcdefghijklmnopqrstuvwxyz", 8))
	assert.Equal(t, 8, Width(Shorten("模型模型模型模型", 8)))
}

func TestWrap(t *testing.T) {
	assert.Equal(t, []string{"one two", "unbreakable", "a b"}, Wrap("one two unbreakable a  b", 7))
}
