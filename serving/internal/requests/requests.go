// Package requests reads the logs of LLM servers, and generates chat traffic.
package requests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/units"
)

// The bounds of a request, which leave room to add to them without overflow.
const (
	MaxTokens             = 1 << 30
	Latest    units.Nanos = 4e18
)

// Request has the fields of serving.Request, which describes them.
type Request struct {
	Arrival                    units.Nanos
	PromptTokens, OutputTokens int
	HashIDs                    []uint64
	Model                      string
}

// Log is requests in the order of their file.
type Log struct {
	Format string
	// HashBlockTokens is the number of tokens that an id covers in this format.
	HashBlockTokens int
	Requests        []Request
	// Lines has the line on which each request begins, if there is a file.
	Lines    []int64
	Warnings []string
}

// The tokens that an id covers, which no file states.
const (
	mooncakeIDTokens = 512
	bailianIDTokens  = 16
)

// Read reads a log of any format, which it tells from the content.
func Read(in *infile.File) (*Log, error) {
	head, err := in.Head()
	if err != nil {
		return nil, err
	}
	read, err := readerFor(head)
	if err != nil {
		return nil, err
	}
	log, err := infile.Scan(in, read)
	if err == nil && len(log.Requests) == 0 {
		return nil, errors.New("it holds no request that was answered")
	}
	return log, err
}

// CheckFormat refuses a file that does not begin as any log does.
func CheckFormat(head []byte) error {
	_, err := readerFor(head)
	return err
}

func readerFor(head []byte) (func(io.Reader) (*Log, error), error) {
	if err := infile.RefuseOtherKind(head); err != nil {
		return nil, err
	}
	text, err := plaintext.Text(head)
	blankComments(text)
	if text = bytes.TrimSpace(text); bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")) {
		return readJSON, nil
	}
	if read := csvReaderFor(head); read != nil {
		return read, nil
	} else if err != nil {
		return nil, err
	}
	return nil, errors.New("it is not a log of requests: that is JSON lines with timestamp, input_length and output_length " +
		"(Mooncake, Qwen-Bailian), or a CSV with the columns TIMESTAMP, ContextTokens and GeneratedTokens (Azure) " +
		"or Timestamp, Request tokens and Response tokens (BurstGPT)")
}

func (l *Log) add(r Request, line int64) {
	l.Requests, l.Lines = append(l.Requests, r), append(l.Lines, line)
}

func (l *Log) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(l.Warnings, text) {
		l.Warnings = append(l.Warnings, text)
	}
}

// instant converts a count of units. Its error completes a sentence that begins with the value.
func instant(count float64, unit units.Nanos) (units.Nanos, error) {
	switch {
	case count < 0:
		return 0, errors.New("is negative")
	case count > float64(Latest/unit):
		return 0, fmt.Errorf("is too large: this format counts in units of %v", unit)
	}
	// Apart, so that a date's whole milliseconds stay exact.
	whole, fraction := math.Modf(count)
	return units.Nanos(whole)*unit + units.Nanos(math.Round(fraction*float64(unit))), nil
}
