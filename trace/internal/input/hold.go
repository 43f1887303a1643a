package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/allocsim/allocsim/internal/safefile"
)

// hold reads content to its end, and keeps it where it can be read in any order: in a temporary
// file or, where there can be none, in memory.
func hold(content io.Reader) (*io.SectionReader, error) {
	file := namelessFile()
	if file == nil {
		data, err := io.ReadAll(content)
		return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), safefile.Cause(err)
	}
	size, err := io.Copy(file, content)
	if err != nil {
		_ = file.Close()
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op == "write" {
			return nil, fmt.Errorf("it needs a copy in %s: %w; set TMPDIR to a folder with room", os.TempDir(), failed.Err)
		}
		return nil, safefile.Cause(err)
	}
	return io.NewSectionReader(file, 0, size), nil
}

// namelessFile returns a file that is already removed, so that it goes when it is collected or the
// process ends, however it ends. It returns nil on Windows, which cannot remove an open file, and
// if the temporary folder cannot be written.
func namelessFile() *os.File {
	file, err := os.CreateTemp("", "allocsim-")
	if err != nil {
		return nil
	}
	if os.Remove(file.Name()) != nil {
		_ = file.Close()
		_ = os.Remove(file.Name())
		return nil
	}
	return file
}
