package scenarios_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/sim/result"
)

func copyOfSample(t *testing.T, name string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
	return dir
}

// Each sample is a folder as two shards left it, beside the rows that their own build merged from it.
// The first release wrote shards-v1. None may change.
func TestStoredShardsStillMerge(t *testing.T) {
	for name, title := range map[string]string{"shards-v1": "released", "kv-shards-v1": "caches"} {
		dir := copyOfSample(t, name)
		_, err := scenarios.Merge(t.Context(), dir)
		require.NoError(t, err, name)
		folder, err := result.Read(dir)
		require.NoError(t, err)
		assert.Equal(t, title, folder.About.Title)

		var rows any = folder.Runs
		if kv := result.KVRows(folder.Runs); len(kv) > 0 {
			rows = kv
		}
		merged, err := json.Marshal(rows)
		require.NoError(t, err)
		stored, err := os.ReadFile(filepath.Join("testdata", name+".json"))
		require.NoError(t, err)
		var want, got []map[string]any
		require.NoError(t, json.Unmarshal(stored, &want))
		require.NoError(t, json.Unmarshal(merged, &got))
		require.Len(t, got, 2)
		for i := range got {
			assert.Subset(t, got[i], want[i], name)
		}

		_, err = scenarios.Load(filepath.Join(dir, "scenario.toml"), scenarios.Overrides{}, scenarios.Options{})
		require.NoError(t, err, "the folder's own scenario can be run again")
	}
}

func TestAShardOfANewerFormatIsRefusedByName(t *testing.T) {
	dir := copyOfSample(t, "shards-v1")
	path := filepath.Join(dir, ".sweep", "shard-1-of-2.json")
	manifest, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.Replace(manifest, []byte(`"version":1`), []byte(`"version":9`), 1), 0o600))
	_, err = scenarios.Merge(t.Context(), dir)
	assert.ErrorContains(t, err, "shard-1-of-2.json has format version 9")
}
