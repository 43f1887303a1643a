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

func TestValidEscapesOnlyBytesThatAreNotUTF8(t *testing.T) {
	assert.Equal(t, "é\n"+`\xe9\xe8`, Valid("é\n\xe9\xe8"))
}

func TestText(t *testing.T) {
	for saved, want := range map[string]string{"é": "é", "\ufeffé": "é", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é", "# \xe9": "# \xe9", "": ""} {
		text, err := Text([]byte(saved))
		assert.NoError(t, err)
		assert.Equal(t, want, string(text))
	}
	_, err := Text([]byte("\x7fELF\x02\x01\x01\x00\x00\x00\x00"))
	assert.ErrorContains(t, err, "not a text file")
}

func TestShortenKeepsBothEnds(t *testing.T) {
	assert.Equal(t, "short", Shorten("short", 5))
	assert.Equal(t, "abc…wxyz", Shorten("abcdefghijklmnopqrstuvwxyz", 8))
	assert.Equal(t, 8, Width(Shorten("模型模型模型模型", 8)))
}

func TestWrap(t *testing.T) {
	assert.Equal(t, []string{"one two", "unbreakable", "a b"}, Wrap("one two unbreakable a  b", 7))
}
