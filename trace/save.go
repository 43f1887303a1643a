package trace

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/trace/internal/tables"
)

// Save writes a trace, whole or not at all, in the format that path ends in: .parquet, which loses
// nothing, or .csv, .csv.gz or .csv.zst. It returns a sentence for each thing that a CSV cannot
// hold. It refuses to overwrite the file that the trace was read from.
func Save(t *Trace, path string) (warnings []string, err error) {
	if safefile.Same(t.Path, path) {
		return nil, fmt.Errorf("write %s: it is the input; choose another name", path)
	}
	name := strings.ToLower(filepath.Base(path))
	if strings.HasSuffix(name, ".parquet") {
		return nil, safefile.Write(path, func(w io.Writer) error { return tables.WriteParquet(t, w) })
	}
	_, compression, isCSV := strings.Cut(name[max(strings.LastIndex(name, ".csv"), 0):], ".csv")
	if !isCSV || compression != "" && compression != ".gz" && compression != ".zst" {
		return nil, fmt.Errorf("write %s: its name must end in .parquet, .csv, .csv.gz or .csv.zst", path)
	}
	err = safefile.Write(path, func(w io.Writer) error {
		return compressed(w, compression, func(w io.Writer) (err error) {
			warnings, err = tables.WriteCSV(t, w)
			return err
		})
	})
	return warnings, err
}

func compressed(w io.Writer, extension string, fill func(io.Writer) error) (err error) {
	var packer io.WriteCloser
	switch extension {
	case ".gz":
		packer = gzip.NewWriter(w)
	case ".zst":
		if packer, err = zstd.NewWriter(w, zstd.WithEncoderConcurrency(1)); err != nil {
			return err
		}
	default:
		return fill(w)
	}
	if err := fill(packer); err != nil {
		return err
	}
	return packer.Close()
}
