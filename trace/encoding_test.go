package trace_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// The two ids differ only in a letter that is one byte in Windows-1252.
const accented = "op;id;size;buffers\n" +
	"alloc;café;1\u00a0048\u00a0576;\nalloc;cafè;512;\n" +
	"compute;;;cafè café\n" + `compute;;;["café","cafè"]` + "\n" +
	"free;café;;\nalloc;thé;4096;\nfree;cafè;;\n"

func TestWindows1252ReplaysAsUTF8Does(t *testing.T) {
	saved, err := charmap.Windows1252.NewEncoder().String(accented)
	require.NoError(t, err)
	opened := openText(t, saved)
	assert.Equal(t, []string{
		"alloc caf\xe9 1048576", "alloc caf\xe8 512", "compute", "compute", "free caf\xe9", "alloc th\xe9 4096", "free caf\xe8",
	}, outline(t, opened))
	assert.Equal(t, []string{"caf\xe9", "caf\xe8"}, spelled(t, opened)[3].Touches)

	assert.Equal(t, outcomeOf(t, openText(t, accented), "best-fit"), outcomeOf(t, opened, "best-fit"))

	for _, name := range []string{"copy.csv", "copy.parquet"} {
		events := spelled(t, resaved(t, opened, filepath.Join(t.TempDir(), name)))
		assert.Equal(t, []string{`caf\xe9`, `caf\xe8`}, events[3].Touches, name)
	}
}

func TestUnmarkedUTF16IsRefusedWithTheCure(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		saved, err := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(accented)
		require.NoError(t, err)
		requireRefused(t, saved, "saved as UTF-8")
	}
}
