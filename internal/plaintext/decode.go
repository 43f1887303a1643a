package plaintext

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/allocsim/allocsim/units"
)

// Decode drops a byte-order mark, and turns text that has UTF-16's into UTF-8. Any other bytes pass
// unchanged: no encoding is guessed.
func Decode(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// Text decodes a whole document, and refuses one that is not text.
func Text(data []byte) ([]byte, error) {
	text, _ := io.ReadAll(Decode(bytes.NewReader(data))) // Decoding replaces what it cannot read.
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not a text file, or is UTF-32 or unmarked UTF-16; if it is text, save it as UTF-8")
	}
	return text, nil
}

// ReadFile returns a file's bytes or, if there are more than limit, just enough of them to show so.
func ReadFile(path string, limit units.Bytes) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(limit)+1))
}
