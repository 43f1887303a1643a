package xplane

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/allocsim/allocsim/internal/infile"
)

// maxText bounds the names and texts that are read into memory. Longer ones, such as compiled
// programs, are of no use here and are passed over.
const maxText = 1 << 16

var errCutOff = errors.New("the file is cut off in the middle of a message")

// wire walks protobuf messages in a stream, so that no message has to fit in memory.
type wire struct {
	in     *bufio.Reader
	offset int64
	parts  int // see countPart
}

// countPart is called for each plane, line, note or statistic that is kept. An empty one takes two
// bytes of the file and far more memory, so the size of the file does not bound them.
func (w *wire) countPart() error {
	const mostParts = 1 << 20
	if w.parts++; w.parts > mostParts {
		return w.fault(fmt.Errorf("the file is damaged: no profile has more than %d planes, lines and notes, or statistics in one place", mostParts))
	}
	return nil
}

// field is a field whose header has been read. The body of a length-delimited one is still unread.
type field struct {
	number protowire.Number
	kind   protowire.Type
	value  uint64 // of a varint or a fixed-width number
	end    int64
}

// wholeFile stands for the outermost message, which has no length of its own.
var wholeFile = field{kind: protowire.BytesType, end: math.MaxInt64}

func newWire(r io.Reader) *wire { return &wire{in: bufio.NewReaderSize(r, maxText)} }

func (w *wire) fault(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutOff
	}
	return &infile.Fault{Offset: w.offset, Err: err}
}

// each calls visit for every field of a message, and skips whatever visit leaves unread.
func (w *wire) each(message field, visit func(field) error) error {
	if message.kind != protowire.BytesType {
		return w.fault(fmt.Errorf("field %d is a number where a profile has a message", message.number))
	}
	for w.offset < message.end {
		if message == wholeFile {
			if _, err := w.in.Peek(1); err == io.EOF {
				return nil
			} else if err != nil {
				return w.fault(err)
			}
		}
		f, err := w.header(message.end)
		if err != nil {
			return err
		}
		if err := visit(f); err != nil {
			return err
		}
		if err := w.skipTo(f.end); err != nil {
			return err
		}
	}
	return nil
}

func (w *wire) header(limit int64) (field, error) {
	const longestHeader = 15 // a tag and a varint
	head, readErr := w.in.Peek(longestHeader)
	f, n, err := parseHeader(head)
	if errors.Is(err, io.ErrUnexpectedEOF) && readErr != nil {
		err = readErr
	}
	if err != nil {
		return f, w.fault(err)
	}
	body, room := uint64(0), limit-w.offset-int64(n)
	if f.kind == protowire.BytesType {
		body, f.value = f.value, 0
	}
	if room < 0 || body > uint64(room) {
		return f, w.fault(fmt.Errorf("field %d runs past the end of the message that holds it", f.number))
	}
	f.end = w.offset + int64(n) + int64(body)
	return f, w.skipTo(w.offset + int64(n))
}

func parseHeader(head []byte) (f field, length int, err error) {
	var tag, n int
	if f.number, f.kind, tag = protowire.ConsumeTag(head); tag < 0 {
		return f, 0, wireError(tag)
	}
	switch f.kind {
	case protowire.VarintType, protowire.BytesType:
		f.value, n = protowire.ConsumeVarint(head[tag:])
	case protowire.Fixed64Type:
		f.value, n = protowire.ConsumeFixed64(head[tag:])
	case protowire.Fixed32Type:
		_, n = protowire.ConsumeFixed32(head[tag:])
	default:
		return f, 0, fmt.Errorf("the file is damaged: no profile has a field of wire type %d", f.kind)
	}
	if n < 0 {
		return f, 0, wireError(n)
	}
	return f, tag + n, nil
}

// wireError avoids protowire's own texts, which vary from build to build.
func wireError(code int) error {
	if errors.Is(protowire.ParseError(code), io.ErrUnexpectedEOF) {
		return io.ErrUnexpectedEOF
	}
	return errors.New("the file is damaged: these bytes are no protobuf field")
}

func (w *wire) skipTo(end int64) error {
	for w.offset < end {
		n, err := w.in.Discard(int(min(end-w.offset, math.MaxInt32)))
		if w.offset += int64(n); err != nil {
			return w.fault(err)
		}
	}
	return nil
}

// text returns the body of a field, or "" if it has none or is too long.
func (w *wire) text(f field) (string, error) {
	if f.end-w.offset > maxText {
		return "", nil
	}
	body, err := w.in.Peek(int(f.end - w.offset))
	if err != nil {
		return "", w.fault(err)
	}
	return string(body), nil
}
