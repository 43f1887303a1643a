package trace_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const smallCSV = "op,id,size\nalloc,a,100\nfree,a,\n"

func gzipOf(tb testing.TB, content string) string {
	tb.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(content))
	require.NoError(tb, err)
	require.NoError(tb, writer.Close())
	return packed.String()
}

func zstdOf(tb testing.TB, content string) string {
	tb.Helper()
	encoder, err := zstd.NewWriter(nil)
	require.NoError(tb, err)
	return string(encoder.EncodeAll([]byte(content), nil))
}

// longCSV allocates and frees several batches of blocks, ten of them live at a time.
func longCSV() string {
	var text strings.Builder
	text.WriteString("op,id,size\n")
	for i := range 9000 {
		if fmt.Fprintf(&text, "alloc,%d,%d\n", i*1_000, 1+i%977); i >= 10 {
			fmt.Fprintf(&text, "free,%d,\n", (i-10)*1_000)
		}
	}
	return text.String()
}

func TestOpenGoesByContent(t *testing.T) {
	const skippableFrame = "\x50\x2a\x4d\x18\x01\x00\x00\x00x"
	for name, content := range map[string]string{
		"run.v2.pickle": smallCSV, "run.v2.CSV": gzipOf(t, smallCSV), "run.v2.json.gz": zstdOf(t, smallCSV),
		"run.v2": skippableFrame + zstdOf(t, smallCSV), "run.v2.txt.gz": gzipOf(t, smallCSV[:15]) + gzipOf(t, smallCSV[15:]),
	} {
		path := fileWith(t, name, content)
		opened := mustOpen(t, path)
		assert.Equal(t, trace.Header{
			Name: "run.v2", Path: path, Format: "event-csv", Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(smallCSV))),
		}, opened.Header)
		assert.Equal(t, []string{"alloc a 100", "free a"}, outline(t, opened))
	}
}

func TestOpenSaysWhatElseAFileIs(t *testing.T) {
	long := longCSV()
	packed, packedZstd := gzipOf(t, long), zstdOf(t, long)
	for content, words := range map[string]string{
		"":                                     "the file is empty",
		gzipOf(t, ""):                          "the file is empty",
		" \r\n\n":                              "blank space",
		"PK\x03\x04rest":                       "zip archive",
		"\x00\x01\x02\x03\x04\x05":             "binary data",
		"<!DOCTYPE html>":                      "HTML",
		"version = 1\n[[trace]]\n":             "scenario",
		"name,age\nAda,36\n":                   `line 1 begins "name,age"`,
		"version https://git-lfs.github.com/x": "git lfs pull",
		gzipOf(t, gzipOf(t, smallCSV)):         "compressed twice",
		packed[:len(packed)-20]:                "cut off",
		packed[:5]:                             "cut off",
		packedZstd[:len(packedZstd)-20]:        "cut off",
		packed[:len(packed)-8] + "12345678":    "gzip data is damaged",
	} {
		requireRefused(t, content, words)
	}
	_, err := trace.Open(t.TempDir(), trace.Options{})
	require.ErrorContains(t, err, "folder")
	_, err = trace.Open(filepath.Join(t.TempDir(), "absent.csv"), trace.Options{})
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = trace.Open(fileWith(t, "one.csv", smallCSV), trace.Options{Device: new(1)})
	require.ErrorContains(t, err, "no device 1")
}

func TestDecompressedSizeIsLimited(t *testing.T) {
	content := smallCSV + strings.Repeat("\n", 1<<20)
	for _, packed := range []string{gzipOf(t, content), zstdOf(t, content)} {
		path := fileWith(t, "bomb", packed)
		_, err := trace.Open(path, trace.Options{Limits: trace.Limits{Decompressed: units.MiB}})
		require.ErrorContains(t, err, "Limits.Decompressed")
		_, err = trace.Open(path, trace.Options{Limits: trace.Limits{Decompressed: 2 * units.MiB}})
		require.NoError(t, err)
	}
}

func TestStreamedTraceIsReadAgainForEachWalk(t *testing.T) {
	kept := openText(t, longCSV())
	want := outline(t, kept)
	for _, name := range []string{"t.csv.zst", "t.csv.gz", "t.parquet"} {
		path := resaved(t, kept, filepath.Join(t.TempDir(), name)).Path
		streamed, err := trace.Open(path, trace.Options{MemoryBudget: 1})
		require.NoError(t, err)
		assert.Equal(t, 11, streamed.Summary.Slots)
		for range streamed.Batches() {
			break
		}
		var walks sync.WaitGroup
		var got [2][]string
		for i := range got {
			walks.Go(func() { got[i] = outline(t, streamed) })
		}
		walks.Wait()
		assert.Equal(t, [2][]string{want, want}, got)

		require.NoError(t, os.WriteFile(path, []byte(smallCSV), 0o600))
		for _, err = range streamed.Batches() {
			break
		}
		require.ErrorContains(t, err, "changed while it was in use")
	}
}
