//go:build unix

package safefile

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANewFileFollowsTheUmaskAndAnOldOneKeepsItsMode(t *testing.T) {
	modeAfterWrite := func(path string, umask int) fs.FileMode {
		defer syscall.Umask(syscall.Umask(umask))
		require.NoError(t, WriteBytes(path, nil))
		info, err := os.Stat(path)
		require.NoError(t, err)
		return info.Mode()
	}
	private, shared := filepath.Join(t.TempDir(), "private"), filepath.Join(t.TempDir(), "shared")
	assert.Equal(t, fs.FileMode(0o600), modeAfterWrite(private, 0o077))
	assert.Equal(t, fs.FileMode(0o664), modeAfterWrite(shared, 0o002))
	assert.Equal(t, fs.FileMode(0o600), modeAfterWrite(private, 0o002))
	assert.Equal(t, fs.FileMode(0o664), modeAfterWrite(shared, 0o077))
}
