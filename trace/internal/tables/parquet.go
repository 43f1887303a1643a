package tables

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	json "github.com/go-json-experiment/json/v1"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/internal/parquetfile"
	"github.com/allocsim/allocsim/trace/model"
)

// The metadata of a Parquet trace that we wrote.
const (
	// parquetVersion is the newest that is read. A file is written with the oldest that holds its trace.
	parquetVersion    = 2
	parquetVersionKey = "allocsim.trace.version"
	parquetHeaderKey  = "allocsim.trace.header"
)

// IsParquet reports whether a file begins with Parquet's signature.
func IsParquet(head []byte) bool { return bytes.HasPrefix(head, []byte("PAR1")) }

// ReadParquet reads the event table from Parquet, whichever program wrote it.
func ReadParquet(in *infile.File, _ *int) (*model.Header, model.Source, error) {
	in, err := in.Seekable()
	if err != nil {
		return nil, nil, err
	}
	var header *model.Header
	if err := withParquet(in, func(file *parquetfile.File) (err error) {
		header, err = storedHeader(file)
		return err
	}); err != nil {
		return nil, nil, err
	}
	return readEventTable(func(use func(*table.Reader) error) error {
		return withParquet(in, func(file *parquetfile.File) error {
			rows, err := file.Rows(eventColumns)
			if err != nil {
				return notATrace(file, err)
			}
			defer rows.Close()
			return use(rows)
		})
	}, header)
}

func withParquet(in *infile.File, use func(*parquetfile.File) error) error {
	stored, err := in.Stored()
	if err != nil {
		return err
	}
	defer stored.Close()
	file, err := parquetfile.Open(stored, in.Size, int64(in.Limits.Decompressed))
	if err == nil {
		err = use(file)
	}
	if errors.Is(err, parquetfile.ErrTooLarge) {
		return in.Limits.TooLarge("its Parquet data decompresses to more than")
	}
	return err
}

// storedHeader returns the header in a file's metadata, or nil if another program wrote the file.
func storedHeader(file *parquetfile.File) (*model.Header, error) {
	text, versioned := file.Lookup(parquetVersionKey)
	stored, hasHeader := file.Lookup(parquetHeaderKey)
	if !versioned && !hasHeader {
		return nil, nil
	}
	version, err := strconv.Atoi(text)
	if err != nil || version < 1 {
		return nil, fmt.Errorf("its trace format version, %.20q, is damaged", text)
	}
	if version > parquetVersion {
		return nil, fmt.Errorf("it has trace format version %d, which is newer than version %d that this allocsim reads: update allocsim",
			version, parquetVersion)
	}
	header := &model.Header{}
	if err := json.Unmarshal([]byte(stored), header); err != nil {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	if header.Clock != model.NoClock && header.Clock != model.HostClock && header.Clock != model.TickClock {
		return nil, fmt.Errorf("its header is damaged: there is no clock %.20q", header.Clock)
	}
	return header, nil
}

// notATrace adds to an error about columns that the file is a table of results, if it is one.
func notATrace(file *parquetfile.File, err error) error {
	if _, runErr := file.Rows([]table.Column{{Name: "run_id", Required: true}}); runErr == nil {
		return errors.New("it is a table of results, not a trace: simulate report reads a result folder")
	}
	return err
}
