package infile

import (
	"bytes"
	"io"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

// FuzzDecompress checks that a file stays within its limit, and reads alike with a decoder that is used again.
func FuzzDecompress(f *testing.F) {
	const limit = 64 * units.KiB
	encoder, err := zstd.NewWriter(nil)
	require.NoError(f, err)
	for _, rows := range []int{20, 20_000} {
		content := bytes.Repeat([]byte("alloc,a,1024\n"), rows)
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(content)
		require.NoError(f, err)
		require.NoError(f, w.Close())
		f.Add(packed.Bytes())
		f.Add(encoder.EncodeAll(content, nil))
		f.Add(encoder.EncodeAll(content, []byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		in := FromBytes("fuzz", data, Limits{Decompressed: limit})
		first, firstErr := Scan(in, io.ReadAll)
		require.LessOrEqual(t, len(first), max(int(limit), len(data)))
		second, secondErr := Scan(in, io.ReadAll)
		require.Equal(t, firstErr == nil, secondErr == nil)
		require.True(t, firstErr != nil || bytes.Equal(first, second))
	})
}
