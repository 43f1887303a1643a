package serving_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

const edgeTiny = "testdata/edge-tiny.requests.jsonl.zst"

// recording is what vLLM's own scheduler did with some requests.
type recording struct {
	Settings map[string]any
	Totals   map[string]any
	Digest   string `json:"log_sha256"`
}

// readRecording takes the release from the folder's name.
func readRecording(t testing.TB, path, requests string) (r recording, config serving.Config) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &r))
	config.Settings = serving.DefaultSettings()
	config.Settings.Release = filepath.Base(filepath.Dir(path))
	for key, value := range r.Settings {
		if key == "num_blocks" {
			config.Pool.Blocks = int(value.(float64))
		} else {
			require.NoError(t, options.Assign(&config.Settings, nil, key, value))
		}
	}
	config.Traffic, err = serving.Open(requests, trace.Limits{})
	require.NoError(t, err)
	return r, config
}

func (r recording) requireTotals(t *testing.T, row result.KVRun) {
	data, err := json.Marshal(row)
	require.NoError(t, err)
	var got map[string]any
	require.NoError(t, json.Unmarshal(data, &got))
	require.NotEmpty(t, r.Totals)
	for key, want := range r.Totals {
		assert.Equal(t, want, got[key], key)
	}
}

func decompress(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data, err = zstd.DecodeTo(nil, data)
	require.NoError(t, err)
	return data
}

func requireEveryLine(t *testing.T, path, requests string) {
	r, config := readRecording(t, path, requests)
	var log bytes.Buffer
	config.Log = &log
	row := run(t, config)
	got, want := strings.Split(log.String(), "\n"), strings.Split(string(decompress(t, strings.TrimSuffix(path, "json")+"steps.txt.zst")), "\n")
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			require.Equal(t, want[i], got[i], "line %d", i+1)
		}
	}
	require.Equal(t, len(want), len(got))
	r.requireTotals(t, row)
	config.Log = nil
	assert.Equal(t, row, run(t, config), "the log changes no result")
}

func TestCornerCasesMatchVLLM(t *testing.T) {
	paths, _ := filepath.Glob("testdata/0.*/*.json")
	require.Len(t, paths, 3)
	for _, path := range paths {
		t.Run(path, func(t *testing.T) { requireEveryLine(t, path, edgeTiny) })
	}
}

func TestEveryRecordingMatchesVLLM(t *testing.T) {
	for _, steps := range testenv.SharedGlob(t, "recordings/vllm/*/*.steps.txt.zst") {
		stem := strings.TrimSuffix(steps, ".steps.txt.zst")
		t.Run(fmt.Sprint(filepath.Base(filepath.Dir(stem)), "/", filepath.Base(stem)), func(t *testing.T) {
			requireEveryLine(t, stem+".json", stem+".requests.jsonl.zst")
		})
	}
}

func mooncakeHour(t testing.TB) (recording, serving.Config) {
	return readRecording(t, testenv.Shared(t, "recordings/vllm/0.10/full-conv.json"), testenv.Shared(t, "public/requests/mooncake-conversation.jsonl.zst"))
}

func TestTheMooncakeHourMatchesItsDigest(t *testing.T) {
	r, config := mooncakeHour(t)
	hash := sha256.New()
	config.Log = hash
	row := run(t, config)
	r.requireTotals(t, row)
	assert.Equal(t, r.Digest, hex.EncodeToString(hash.Sum(nil)))
	assert.InDelta(t, 0.3736, *row.ReuseCeiling, 0.0002, "counted independently, over whole ids")
}

// The recording's requests were made from the first rows of Azure's own file.
func TestAzureAsPublishedMatchesItsRecording(t *testing.T) {
	rows := bytes.SplitAfter(decompress(t, testenv.Shared(t, "public/requests/azure-2023-conv.csv.zst")), []byte("\n"))
	requireEveryLine(t, testenv.Shared(t, "recordings/vllm/0.27/azure-conv-b16.json"), write(t, "azure.csv", string(bytes.Join(rows[:1001], nil))))
}

func BenchmarkMooncakeHour(b *testing.B) {
	_, config := mooncakeHour(b)
	for b.Loop() {
		run(b, config)
	}
}

func run(t testing.TB, config serving.Config) result.KVRun {
	t.Helper()
	row, err := serving.Run(t.Context(), config)
	require.NoError(t, err)
	return row
}

func write(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o666))
	return path
}
