package pickle

import (
	"errors"
	"fmt"
	"io"
)

const bufferLength = 64 << 10

var errCutOff = errors.New("the file is cut off: the pickle ends before its STOP opcode")

// stream is a window on the input. Unlike a bufio.Reader, it lets the decoder's loop read
// opcodes straight from the buffer.
type stream struct {
	source io.Reader
	size   int64 // of the whole input
	buffer []byte
	next   int   // the first unread byte of buffer
	passed int64 // the offset of buffer[0]
}

func (s *stream) offset() int64 { return s.passed + int64(s.next) }

// fill makes n bytes available, and as many more as the buffer holds.
func (s *stream) fill(n int) error {
	unread := s.buffer[s.next:]
	if n > cap(s.buffer) {
		s.buffer = make([]byte, max(n, int(min(s.size, bufferLength))))
	}
	s.passed, s.next = s.offset(), 0
	s.buffer = s.buffer[:cap(s.buffer)]
	kept := copy(s.buffer, unread)
	read, err := io.ReadAtLeast(s.source, s.buffer[kept:], n-kept)
	s.buffer = s.buffer[:kept+read]
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutOff
	}
	return err
}

// take returns the next n bytes, which are good until the next call.
func (s *stream) take(n int) ([]byte, error) {
	if len(s.buffer)-s.next < n {
		if err := s.fill(n); err != nil {
			return nil, err
		}
	}
	s.next += n
	return s.buffer[s.next-n : s.next], nil
}

// number reads a little-endian integer of n bytes, at most eight.
func (s *stream) number(n int) (uint64, error) {
	data, err := s.take(n)
	return littleEndian(data), err
}

func littleEndian(data []byte) (n uint64) {
	for i, b := range data {
		n |= uint64(b) << (8 * i & 63)
	}
	return n
}

// length reads a length of n bytes, and checks that so much input is left.
func (s *stream) length(n int) (int, error) {
	length, err := s.number(n)
	if left := max(s.size-s.offset(), 0); err == nil && length > uint64(left) {
		return 0, fmt.Errorf("the file is cut off or damaged: %d bytes should follow, and only %d do", length, left)
	}
	return int(length), err
}

// peek returns some of the bytes that follow, for a message.
func (s *stream) peek(n int) []byte {
	if len(s.buffer)-s.next < n {
		_ = s.fill(n) // Fewer will do.
	}
	return s.buffer[s.next:min(s.next+n, len(s.buffer))]
}
