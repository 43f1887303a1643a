package trace

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/plaintext"
)

const knownFormats = "allocsim reads PyTorch memory snapshots, PyTorch profiler traces, JAX profiles, " +
	"TensorFlow Lite models, Ascend's operator_memory.csv, RMM logs, event CSV, lifetime CSV and Parquet"

// otherKinds are the files that get mistaken for traces, by their first bytes.
var otherKinds = []struct{ signature, advice string }{
	{"PK\x03\x04", "a zip archive, as spreadsheets and torch.save write: unpack the trace, or save the sheet as CSV"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook: save the sheet as CSV"},
	{"\xfd7zXZ\x00", "compressed with xz: decompress it, or use gzip or zstd"},
	{"BZh", "compressed with bzip2: decompress it, or use gzip or zstd"},
	{"\x04\x22\x4d\x18", "compressed with lz4: decompress it, or use gzip or zstd"},
	{"7z\xbc\xaf", "a 7-Zip archive: unpack it"},
	{infile.GzipSignature, "compressed twice: decompress it once"},
	{infile.ZstdSignature, "compressed twice: decompress it once"},
	{"SQLite format 3", "an SQLite database, not a trace"},
	{"ARROW1", "an Arrow file: save the table as Parquet"},
	{"\x89PNG", "a picture, not a trace"},
	{"\xff\xd8\xff", "a picture, not a trace"},
	{"%PDF", "a PDF document, not a trace"},
	{"\x7fELF", "a program, not a trace"},
	{"version https://git-lfs", "a Git LFS pointer: fetch the file itself with git lfs pull"},
}

// otherKind refuses a file by its signature. It goes before the readers, since a trace may show
// through an archive that holds it.
func otherKind(head []byte) error {
	for _, kind := range otherKinds {
		if bytes.HasPrefix(head, []byte(kind.signature)) {
			return errors.New("it is " + kind.advice)
		}
	}
	const tarSignatureAt = 257
	if len(head) > tarSignatureAt && bytes.HasPrefix(head[tarSignatureAt:], []byte("ustar")) {
		return errors.New("it is a tar archive: unpack it")
	}
	return nil
}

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
