// Package recordfile keeps one finished run in one file, until a sweep can add it to a result folder.
package recordfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/allocsim/allocsim/internal/resulttable"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/sim/result"
)

// A record file is a heading, then the five tables in the order of Record's fields, then that of
// Run.KV, then a CRC-32 of all that. Each table is its length in 8 bytes and a Parquet file; one with
// no rows has length 0.
//
// The heading is a line of magic, the version and the run's key. In version 1 it is magic alone, and
// there is no table for Run.KV.
const (
	magic   = "allocsim record"
	version = 2
)

var errDamaged = errors.New("the file is damaged or cut off")

var (
	runCodec        codec[result.Run]
	sampleCodec     codec[result.Sample]
	cellCodec       codec[result.Cell]
	phaseCodec      codec[result.Phase]
	allocationCodec codec[result.Allocation]
	kvCodec         codec[result.KVRun]
)

// Save writes a record, whole or not at all, with its key: a word that says which run it is. It is safe for concurrent use.
func Save(path, key string, record result.Record) error {
	out := bytes.NewBuffer(fmt.Appendln(nil, magic, version, key))
	if err := errors.Join(
		runCodec.encode(out, []result.Run{record.Run}),
		sampleCodec.encode(out, record.Timeline),
		cellCodec.encode(out, record.Layout),
		phaseCodec.encode(out, record.Profiles),
		allocationCodec.encode(out, record.Allocations),
		kvCodec.encode(out, result.KVRows([]result.Run{record.Run})),
	); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return safefile.WriteBytes(path, binary.LittleEndian.AppendUint32(out.Bytes(), crc32.ChecksumIEEE(out.Bytes())))
}

// Load reads a file of Save's, whose key is empty in version 1. Any damage to it is an error.
func Load(path string) (key string, record result.Record, _ error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", record, err
	}
	if key, record, err = decode(data); err != nil {
		return "", result.Record{}, fmt.Errorf("read %s: %w", path, err)
	}
	return key, record, nil
}

func decode(data []byte) (key string, record result.Record, err error) {
	if !bytes.HasPrefix(data, []byte(magic)) {
		return "", record, errors.New("it is not an allocsim record")
	}
	end := len(data) - crc32.Size
	if end < len(magic) || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return "", record, errDamaged
	}
	heading, tables, _ := bytes.Cut(data[len(magic):end], []byte("\n"))
	written := 1
	if _, _ = fmt.Sscan(string(heading), &written, &key); written > version {
		return "", record, fmt.Errorf("it has format version %d, and this allocsim reads up to version %d", written, version)
	}
	record, err = decodeTables(bytes.NewBuffer(tables))
	return key, record, err
}

func decodeTables(in *bytes.Buffer) (record result.Record, err error) {
	var runs []result.Run
	if err := cmp.Or(
		runCodec.decode(in, &runs),
		sampleCodec.decode(in, &record.Timeline),
		cellCodec.decode(in, &record.Layout),
		phaseCodec.decode(in, &record.Profiles),
		allocationCodec.decode(in, &record.Allocations),
	); err != nil {
		return record, err
	}
	if len(runs) != 1 {
		return record, errDamaged
	}
	var kv []result.KVRun
	if in.Len() > 0 {
		err = kvCodec.decode(in, &kv)
	}
	if record.Run = runs[0]; len(kv) > 0 {
		record.Run = kv[0].AsRun()
	}
	return record, err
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
		writer = resulttable.NewWriter[T](out, parquet.Compression(&parquet.Snappy), parquet.PageBufferSize(16<<10))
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
		return errDamaged
	}
	size := binary.LittleEndian.Uint64(in.Next(8))
	if size > uint64(in.Len()) {
		return errDamaged
	} else if size == 0 {
		return nil
	}
	table, err := resulttable.Open[T](bytes.NewReader(in.Next(int(size))), int64(size))
	if err == nil {
		*rows, err = resulttable.ReadAll[T](table)
	}
	return err
}
