package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/internal/input"
)

// The metadata of a Parquet trace that we wrote.
const (
	parquetVersion    = 1
	parquetVersionKey = "allocsim.trace.version"
	parquetHeaderKey  = "allocsim.trace.header"
)

func isParquet(head []byte) bool { return bytes.HasPrefix(head, []byte("PAR1")) }

func readParquet(in *input.File, _ *int) (*Header, Source, error) {
	in, err := in.Seekable()
	if err != nil {
		return nil, nil, err
	}
	var header *Header
	if err := withParquet(in, func(file *table.Parquet) (err error) {
		header, err = storedHeader(file)
		return err
	}); err != nil {
		return nil, nil, err
	}
	return readEventTable(func(use func(*table.Reader) error) error {
		return withParquet(in, func(file *table.Parquet) error {
			rows, err := file.Rows(eventColumns)
			if err != nil {
				return notATrace(file, err)
			}
			defer rows.Close()
			return use(rows)
		})
	}, header)
}

func withParquet(in *input.File, use func(*table.Parquet) error) error {
	stored, err := in.Stored()
	if err != nil {
		return err
	}
	defer stored.Close()
	file, err := table.OpenParquet(stored, in.Size, int64(in.Limits.Decompressed))
	if err == nil {
		err = use(file)
	}
	if errors.Is(err, table.ErrTooLarge) {
		return in.Limits.TooLarge("its Parquet data decompresses to more than")
	}
	return err
}

// storedHeader returns the header in a file's metadata, or nil if another program wrote the file.
func storedHeader(file *table.Parquet) (*Header, error) {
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
	header := &Header{}
	if err := json.Unmarshal([]byte(stored), header); err != nil {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	if header.Clock != NoClock && header.Clock != HostClock && header.Clock != TickClock {
		return nil, fmt.Errorf("its header is damaged: there is no clock %.20q", header.Clock)
	}
	return header, nil
}

// notATrace adds to an error about columns that the file is a table of results, if it is one.
func notATrace(file *table.Parquet, err error) error {
	if _, runErr := file.Rows([]table.Column{{Name: "run_id", Required: true}}); runErr == nil {
		return errors.New("it is a table of results, not a trace: simulate report reads a result folder")
	}
	return err
}
