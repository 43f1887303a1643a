// Package readertest helps to test the readers of profiles on files in memory.
package readertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/trace/model"
)

// Reader is a format's Read.
type Reader func(in *infile.File, device *int) (*model.Header, model.Source, error)

// Open reads and validates a file that holds data.
func (read Reader) Open(data []byte, device *int) (*model.Trace, error) {
	header, source, err := read(infile.FromBytes("profile", data, infile.Limits{}), device)
	if err != nil {
		return nil, err
	}
	return model.New(header, source)
}

// MustOpen is Open for a sound file.
func (read Reader) MustOpen(t *testing.T, data []byte) *model.Trace {
	t.Helper()
	trace, err := read.Open(data, nil)
	require.NoError(t, err)
	return trace
}

// Fuzz checks that what the reader accepts is a valid trace, unless the file's sizes or times are
// beyond those of any trace.
func (read Reader) Fuzz(t *testing.T, data []byte) {
	if header, source, err := read(infile.FromBytes("profile", data, infile.Limits{}), nil); err == nil {
		if _, err := model.New(header, source); err != nil {
			require.Regexp(t, "live at once|too far from|out of range|is not between 1 and", err.Error())
		}
	}
}

// Outline gives a trace's events in short: "alloc 1MiB; free 0; compute k".
func Outline(t *testing.T, trace *model.Trace) string {
	t.Helper()
	var steps []string
	for batch, err := range trace.Batches() {
		require.NoError(t, err)
		for i := range batch.Events {
			e := &batch.Events[i]
			step := e.Op.String()
			switch work := batch.WorkOf(e); {
			case e.Failed:
				step = "failed " + e.Size.Exact()
			case e.Op == model.Free:
				step += fmt.Sprint(" ", e.Slot)
			case e.Op == model.Sync:
				step += " " + work.Duration.String()
			case work != nil:
				step += " " + work.Name
			case e.Size > 0:
				step += " " + e.Size.Exact()
			}
			steps = append(steps, step)
		}
	}
	return strings.Join(steps, "; ")
}
