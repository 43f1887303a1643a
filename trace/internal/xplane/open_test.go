package xplane_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/internal/xplane"
)

func TestOpenReadsTheProfileInAFolder(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "host.xplane.pb"), xplane.Sample(), 0o600))
	opened, err := trace.Open(dir, trace.Options{})
	require.NoError(t, err)
	assert.Equal(t, "jax-profile", opened.Format)
	assert.EqualValues(t, 2, opened.Summary.Allocations)
}
