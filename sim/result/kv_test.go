package result_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim/result"
)

// The sample is what "simulate kv --out" wrote, and expected.json what it printed. Neither may change.
func TestVersion1OfKVStaysReadable(t *testing.T) {
	dir := filepath.Join("testdata", "kv-v1")
	text, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	require.NoError(t, err)
	var want []result.KVRun
	require.NoError(t, json.Unmarshal(text, &want))
	require.NotEmpty(t, want)
	folder, err := result.Read(dir)
	require.NoError(t, err)
	assert.Equal(t, want, result.KVRows(folder.Runs))
	assert.Contains(t, folder.About.Command, "simulate kv")
}

func TestANewerKVTableIsRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kv.parquet"), tableOf[result.KVRun](t, "2"), 0o666))
	_, err := result.Read(dir)
	assert.ErrorContains(t, err, "kv.parquet: it has format version 2")
}

func TestEveryKVColumnIsDocumented(t *testing.T) {
	text, err := os.ReadFile(testenv.Root("docs", "kv-cache.md"))
	require.NoError(t, err)
	for _, column := range columnsOf(result.KVRun{}) {
		assert.True(t, strings.Contains(string(text), "`"+column+"`"), column)
	}
}
