package trace

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/units"
)

// endless gives one byte for ever, and counts.
type endless struct {
	value byte
	given int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.value
	}
	e.given += len(p)
	return len(p), nil
}

func allocatedBy(work func()) units.Bytes {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return units.Bytes(after.TotalAlloc - before.TotalAlloc)
}

const oneBlock = "op,id,size\nalloc,a,100\n"

func TestAPipeOfSomethingElseIsRefusedByItsHead(t *testing.T) {
	var zeros endless
	_, err := infile.FromPipe("pipe", &zeros, infile.Limits{}, checkFormat)
	require.ErrorContains(t, err, "binary data")
	assert.Equal(t, infile.HeadLength, zeros.given)
}

func TestAnEndlessPipeIsRefusedInLittleMemory(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows holds a pipe in memory")
	}
	spent := allocatedBy(func() {
		pipe := io.MultiReader(strings.NewReader(oneBlock), &endless{value: '\n'})
		_, err := infile.FromPipe("pipe", pipe, infile.Limits{Decompressed: 32 * units.MiB}, checkFormat)
		require.ErrorContains(t, err, "Limits.Decompressed")
	})
	assert.Less(t, spent, 8*units.MiB)
}

func TestAPipeIsReadWithOrWithoutATemporaryFolder(t *testing.T) {
	dir := t.TempDir()
	for _, temporary := range []string{dir, filepath.Join(dir, "absent")} {
		t.Setenv("TMPDIR", temporary)
		in, err := infile.FromPipe("pipe", strings.NewReader(oneBlock), infile.Limits{}, checkFormat)
		require.NoError(t, err)
		header, source, err := readInput(in, nil)
		require.NoError(t, err)
		read, err := New(header, source)
		require.NoError(t, err)
		assert.EqualValues(t, 100, read.Summary.PeakRequested)
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

func TestAZstdWindowIsAllocatedOnce(t *testing.T) {
	const window = 16 * units.MiB
	var packed bytes.Buffer
	packer, err := zstd.NewWriter(&packed, zstd.WithWindowSize(int(window)))
	require.NoError(t, err)
	_, err = io.WriteString(packer, oneBlock+strings.Repeat("\n", 1<<20))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	spent := allocatedBy(func() {
		_, _, err := readInput(infile.FromBytes("packed", packed.Bytes(), infile.Limits{}), nil)
		require.NoError(t, err)
	})
	assert.Greater(t, spent, window)
	assert.Less(t, spent, 2*window)
}
