package result

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/allocsim/allocsim/internal/safefile"
)

// A record file is recordMagic, then the five tables in the order of Record's fields, then a
// CRC-32 of all that. Each table is its length in 8 bytes and a Parquet file; one with no rows
// has length 0.
const recordMagic = "allocsim record\n"

var errCutRecord = errors.New("the file is damaged or cut off")

var (
	runCodec        codec[Run]
	sampleCodec     codec[Sample]
	cellCodec       codec[Cell]
	phaseCodec      codec[Phase]
	allocationCodec codec[Allocation]
)

// SaveRecord writes one record to one file, whole or not at all. It is for keeping finished runs
// until they can be added to a folder, and is safe for concurrent use.
func SaveRecord(path string, record Record) error {
	out := bytes.NewBufferString(recordMagic)
	if err := errors.Join(
		runCodec.encode(out, []Run{record.Run}),
		sampleCodec.encode(out, record.Timeline),
		cellCodec.encode(out, record.Layout),
		phaseCodec.encode(out, record.Profiles),
		allocationCodec.encode(out, record.Allocations),
	); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return safefile.WriteBytes(path, binary.LittleEndian.AppendUint32(out.Bytes(), crc32.ChecksumIEEE(out.Bytes())))
}

// LoadRecord reads a file of SaveRecord's. Any damage to it is an error.
func LoadRecord(path string) (record Record, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		record, err = decodeRecord(data)
	}
	if err != nil {
		return Record{}, fmt.Errorf("read %s: %w", path, withoutPath(err))
	}
	return record, nil
}

func decodeRecord(data []byte) (record Record, err error) {
	if !bytes.HasPrefix(data, []byte(recordMagic)) {
		return record, errors.New("it is not an allocsim record")
	}
	end := len(data) - crc32.Size
	if end < len(recordMagic) || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return record, errCutRecord
	}
	in := bytes.NewBuffer(data[len(recordMagic):end])
	var runs []Run
	if err := inTurn(
		func() error { return runCodec.decode(in, &runs) },
		func() error { return sampleCodec.decode(in, &record.Timeline) },
		func() error { return cellCodec.decode(in, &record.Layout) },
		func() error { return phaseCodec.decode(in, &record.Profiles) },
		func() error { return allocationCodec.decode(in, &record.Allocations) },
	); err != nil {
		return record, err
	}
	if len(runs) != 1 {
		return record, errCutRecord
	}
	record.Run = runs[0]
	return record, nil
}

// codec stores one table of a record. It reuses its writers, which cost more to make than to fill.
type codec[T any] struct{ writers sync.Pool }

func (c *codec[T]) encode(out *bytes.Buffer, rows []T) error {
	start := out.Len()
	out.Write(make([]byte, 8))
	if len(rows) == 0 {
		return nil
	}
	writer, reused := c.writers.Get().(*parquet.GenericWriter[T])
	if reused {
		writer.Reset(out)
	} else {
		writer = newTableWriter[T](out, parquet.Compression(&parquet.Snappy), parquet.PageBufferSize(16<<10))
	}
	if _, err := writer.Write(rows); err != nil {
		return err
	}
	if err := writer.Close(); err != nil {
		return err
	}
	c.writers.Put(writer)
	binary.LittleEndian.PutUint64(out.Bytes()[start:], uint64(out.Len()-start-8))
	return nil
}

func (*codec[T]) decode(in *bytes.Buffer, rows *[]T) error {
	if in.Len() < 8 {
		return errCutRecord
	}
	size := binary.LittleEndian.Uint64(in.Next(8))
	if size > uint64(in.Len()) {
		return errCutRecord
	} else if size == 0 {
		return nil
	}
	table, err := openTable[T](bytes.NewReader(in.Next(int(size))), int64(size))
	if err == nil {
		*rows, err = readAll[T](table)
	}
	return err
}
