package recordfile

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzDecode supplies the checksum, which would stop every change before the tables.
func FuzzDecode(f *testing.F) {
	for _, name := range []string{"v1.record", "v2.record"} {
		data, err := os.ReadFile(filepath.Join("testdata", name))
		require.NoError(f, err)
		f.Add(data[:len(data)-crc32.Size])
	}
	path := filepath.Join(f.TempDir(), "record")
	f.Fuzz(func(t *testing.T, data []byte) {
		_, record, err := decode(binary.LittleEndian.AppendUint32(slices.Clone(data), crc32.ChecksumIEEE(data)))
		if err != nil {
			return
		}
		require.NoError(t, Save(path, "key", record))
		_, again, err := Load(path)
		require.NoError(t, err)
		require.Equal(t, record.Run.RunID, again.Run.RunID)
		require.Len(t, again.Timeline, len(record.Timeline))
	})
}
