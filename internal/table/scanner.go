package table

import (
	"bytes"
	"errors"
	"io"
)

// maxRowLength bounds the memory that a file without line ends can take.
const maxRowLength = 4 << 20

var (
	errOpenQuote = errors.New("a quote is opened and never closed")
	errLongRow   = errors.New("the row is longer than 4 MiB: a quote is never closed, or this is not a table")
)

// scanner splits delimited text into rows of cells. It stands in for encoding/csv because it is
// much faster (see BenchmarkSplit), takes any line end and tells whether the last row was ended.
type scanner struct {
	input     io.Reader
	delimiter byte
	buffer    []byte
	unread    []byte
	atEnd     bool

	// cells are good until the next row.
	cells [][]byte
	// line is where the row begins, and nextLine where the next will.
	line, nextLine int64
	// unended says that the file ends inside the row, and openQuote that it does so inside quotes.
	unended, openQuote bool
}

func newScanner(input io.Reader, delimiter byte) *scanner {
	return &scanner{input: input, delimiter: delimiter, buffer: make([]byte, 64<<10), nextLine: 1}
}

// scan reads the next row; after the last it returns io.EOF.
func (s *scanner) scan() error {
	s.line = s.nextLine
	for {
		if len(s.unread) > 0 && s.split() {
			return nil
		}
		if s.atEnd {
			return io.EOF
		}
		if err := s.fill(); err != nil {
			return err
		}
	}
}

func (s *scanner) fill() error {
	if len(s.unread) == len(s.buffer) {
		if len(s.buffer) >= maxRowLength {
			return errLongRow
		}
		s.buffer = make([]byte, 2*len(s.buffer))
	}
	n := copy(s.buffer, s.unread)
	for n < len(s.buffer) && !s.atEnd {
		more, err := s.input.Read(s.buffer[n:])
		if s.atEnd = errors.Is(err, io.EOF); err != nil && !s.atEnd {
			return err
		}
		n += more
	}
	s.unread = s.buffer[:n]
	return nil
}

// split takes one row from the unread text, or returns false if that holds no whole row yet.
func (s *scanner) split() bool {
	text, delimiter := s.unread, s.delimiter
	s.cells, s.openQuote = s.cells[:0], false
	lines, at := int64(1), 0
	for {
		for at < len(text) && text[at] == ' ' {
			at++
		}
		var quoted []byte
		if at < len(text) && text[at] == '"' {
			var length int
			quoted, length, s.openQuote = unquote(text[at:])
			lines += int64(bytes.Count(quoted, []byte("\n")))
			at += length
		}
		start := at
		for at < len(text) && text[at] != delimiter && text[at] != '\n' && text[at] != '\r' {
			at++
		}
		cell := text[start:at]
		if len(quoted) > 0 {
			cell = append(quoted[:len(quoted):len(quoted)], cell...)
		}
		s.cells = append(s.cells, trim(cell))
		if at == len(text) || text[at] != delimiter {
			break
		}
		at++
	}
	// A carriage return at the very end may be half of a line end.
	if !s.atEnd && at >= len(text)-1 {
		return false
	}
	if s.unended = at == len(text); !s.unended {
		if at++; text[at-1] == '\r' && at < len(text) && text[at] == '\n' {
			at++
		}
	}
	s.unread, s.nextLine = text[at:], s.line+lines
	return true
}

// unquote returns the content of the quoted cell that text begins with, and its length in text.
func unquote(text []byte) (content []byte, length int, open bool) {
	doubled := false
	for at := 1; at < len(text); at++ {
		switch {
		case text[at] != '"':
		case at+1 < len(text) && text[at+1] == '"':
			doubled = true
			at++
		case doubled:
			return bytes.ReplaceAll(text[1:at], []byte(`""`), []byte(`"`)), at + 1, false
		default:
			return text[1:at], at + 1, false
		}
	}
	return text[1:], len(text), true
}

// trim drops blank space, and the NULs and Ctrl-Z that pad some exports.
func trim(cell []byte) []byte {
	plain := func(b byte) bool { return b > ' ' && b < 0x80 }
	if len(cell) == 0 || plain(cell[0]) && plain(cell[len(cell)-1]) {
		return cell
	}
	return bytes.TrimSpace(bytes.TrimRight(cell, "\x00\x1a \t"))
}
