package safefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	require.NoError(t, WriteBytes(path, []byte("old")))
	err := Write(path, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return errors.New("disk full")
	})
	require.EqualError(t, err, "write "+path+": disk full")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "old", string(content))
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestALinkIsWrittenThroughAndAFolderRefused(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "link")
	require.NoError(t, WriteBytes(target, []byte("old")))
	if err := os.Symlink(target, link); err != nil {
		t.Skip("this system cannot make links")
	}
	require.NoError(t, WriteBytes(link, []byte("new")))
	assert.True(t, Same(link, target))
	require.ErrorContains(t, WriteBytes(dir, nil), "not a regular file")

	require.NoError(t, os.Remove(target))
	require.ErrorContains(t, WriteBytes(link, nil), "not a regular file")
	_, err := os.Readlink(link)
	assert.NoError(t, err, "a link that leads to no file stays a link")
}

func TestAPathThatEndsInASlashMakesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	require.ErrorContains(t, WriteBytes(dir+"/", nil), "names a folder")
	assert.NoDirExists(t, dir)
}
