package trace

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/internal/plaintext"
)

const knownFormats = "allocsim reads PyTorch memory snapshots, PyTorch profiler traces, JAX profiles, " +
	"TensorFlow Lite models, Ascend's operator_memory.csv, RMM logs, event CSV, lifetime CSV and Parquet"

// unknownFormat says what a file that no reader claims seems to be.
func unknownFormat(head []byte) error {
	text, err := plaintext.Text(head)
	if err != nil {
		return errors.New("it is binary data of an unknown format, or text in UTF-32 or unmarked UTF-16, to be saved as UTF-8; " + knownFormats)
	}
	text = bytes.TrimSpace(text)
	switch {
	case len(text) == 0:
		return errors.New("the file is empty but for blank space")
	case text[0] == '<':
		return errors.New("it is an HTML or XML page, not a trace; " + knownFormats)
	case bytes.Contains(text, []byte("[[trace]]")):
		return errors.New("it is a scenario, not a trace: give it to simulate run")
	case text[0] == '{' || text[0] == '[':
		return errors.New("it looks like JSON, but not like a profiler's trace; " + knownFormats)
	}
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return fmt.Errorf("its format is unknown: line 1 begins %.60q, and no row names the columns op,id,size "+
		"of an event CSV or id,lower,upper,size of a lifetime CSV; %s", bytes.TrimSpace(line), knownFormats)
}
