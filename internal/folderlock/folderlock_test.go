package folderlock

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyDifferentPartsShareAFolder(t *testing.T) {
	hold := func(dir, part string) (Lock, error) {
		if part == "" {
			return Take(dir)
		}
		return Share(dir, part)
	}
	parts := []string{"", "a", "b"}
	for _, first := range parts {
		for _, second := range parts {
			dir := t.TempDir()
			held, err := hold(dir, first)
			require.NoError(t, err)
			other, err := hold(dir, second)
			if first != second && first != "" && second != "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, dir+" is in use", "%q, then %q", first, second)
			}
			other.Release()
			held.Release()
			held, err = Take(dir)
			require.NoError(t, err)
			held.Release()
		}
	}
}

func TestALockAloneLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	held, err := Take(filepath.Join(dir, "new", "folder"))
	require.NoError(t, err)
	held.Release()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestAFolderThatCannotBeLockedIsNotRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, StateDir, "lock"), 0o777))
	_, err := Take(dir)
	require.NoError(t, err)
}
