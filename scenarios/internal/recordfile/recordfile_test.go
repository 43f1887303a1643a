package recordfile

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/sim/result"
)

// sample was written by the first release, and must never change.
var sample = filepath.Join("testdata", "v1.record")

func TestTheVersion1SampleStaysReadable(t *testing.T) {
	_, record, err := Load(sample)
	require.NoError(t, err)
	require.Equal(t, resulttest.Records(2, 3)[1], record)
}

func TestTheVersion2SampleStaysReadable(t *testing.T) {
	key, record, err := Load(filepath.Join("testdata", "v2.record"))
	require.NoError(t, err)
	require.Equal(t, "0123456789abcdef", key)
	require.Equal(t, resulttest.Records(2, 3)[1], record)
}

func TestANewerVersionIsRefusedByName(t *testing.T) {
	data := []byte(magic + " 3 key\n")
	_, _, err := decode(binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
	require.ErrorContains(t, err, "format version 3")
}

func tablesOf(t *testing.T, records []result.Record) map[string][]byte {
	t.Helper()
	dir := t.TempDir()
	w, err := result.Create(dir)
	require.NoError(t, err)
	for _, record := range records {
		require.NoError(t, w.Add(record))
	}
	require.NoError(t, w.Close())
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	tables := map[string][]byte{}
	for _, entry := range entries {
		tables[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
	}
	return tables
}

func TestStoredRecordsGiveTheSameBytes(t *testing.T) {
	records := resulttest.Records(6, 50)
	records[1].Run.Warnings, records[2].Timeline = nil, nil
	var loaded []result.Record
	for _, record := range records {
		path := filepath.Join(t.TempDir(), "record")
		require.NoError(t, Save(path, "key", record))
		_, record, err := Load(path)
		require.NoError(t, err)
		loaded = append(loaded, record)
	}
	require.Equal(t, records[2:], loaded[2:])
	require.Equal(t, tablesOf(t, records), tablesOf(t, loaded))
}

func TestEveryDamageToARecordIsAnError(t *testing.T) {
	data, err := os.ReadFile(sample)
	require.NoError(t, err)
	for i := 0; i < len(data); i += 7 {
		_, _, err := decode(data[:i])
		require.Error(t, err, "cut at %d", i)
		data[i] ^= 0x10
		_, _, err = decode(data)
		require.Error(t, err, "changed at %d", i)
		data[i] ^= 0x10
	}
}

func BenchmarkRecord(b *testing.B) {
	record, path := resulttest.Records(1, 1000)[0], filepath.Join(b.TempDir(), "record")
	require.NoError(b, Save(path, "key", record))
	b.Run("save", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, Save(path, "key", record))
		}
	})
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			_, _, err := Load(path)
			require.NoError(b, err)
		}
	})
}
