// Package table reads text and tables as people, Windows and spreadsheets really save them.
package table

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/allocsim/allocsim/units"
)

const byteOrderMark = "\xef\xbb\xbf"

// ReadFile returns a file's content or, if that is above limit, just enough of it to show so.
func ReadFile(path string, limit units.Bytes) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(limit)+1))
}

// Text returns a text file's content as UTF-8 without a byte-order mark. It reads UTF-8, UTF-16
// and UTF-32, and takes anything else for Windows-1252. Binary data is an error.
func Text(data []byte) ([]byte, error) {
	text, err := io.ReadAll(decode(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not a text file")
	}
	return toUTF8(text), nil
}

// decode turns UTF-16 and UTF-32 into UTF-8 and drops byte-order marks at the start.
func decode(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(256) // A read error comes back at the next read.
	if wide := wideEncoding(head); wide != nil {
		buffered = bufio.NewReader(wide.NewDecoder().Reader(buffered))
	}
	for {
		if mark, _ := buffered.Peek(len(byteOrderMark)); string(mark) != byteOrderMark {
			return buffered
		}
		_, _ = buffered.Discard(len(byteOrderMark))
	}
}

func wideEncoding(head []byte) encoding.Encoding {
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	// Without a mark, UTF-16 shows by the zero half of most of its characters.
	most := len(head) / 4
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case bytes.HasPrefix(head, []byte("\x00\x00\xfe\xff")):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case bytes.HasPrefix(head, []byte("\xff\xfe")), zeros[1] > most && zeros[0] <= zeros[1]/8:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(head, []byte("\xfe\xff")), zeros[0] > most && zeros[1] <= zeros[0]/8:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

func toUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	decoded, _ := charmap.Windows1252.NewDecoder().Bytes(text) // Every byte has a meaning in it.
	return decoded
}
