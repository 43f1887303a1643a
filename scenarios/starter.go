package scenarios

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
)

//go:embed starter.toml traces/llama_lora.default.pickle.zst leaderboard.toml corpus/*.parquet
var shipped embed.FS

// Init writes a starter scenario and a real recording into dir, as "simulate init" does, and returns
// their paths, the scenario's last. If either is there already, it writes nothing.
func Init(dir string) ([]string, error) { return unpack(dir, "traces/*", "starter.toml") }

// InitCorpus is Init for the corpus of real recordings and the leaderboard's scenario.
func InitCorpus(dir string) ([]string, error) { return unpack(dir, "corpus/*", "leaderboard.toml") }

// unpack writes the scenario last, so that it is never there without its traces.
func unpack(dir, tracePattern, scenario string) ([]string, error) {
	traces, err := fs.Glob(shipped, tracePattern)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, name := range append(traces, sweep.ScenarioFile) {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return nil, fmt.Errorf("%s is there already, and init never overwrites: name another folder", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		paths = append(paths, path)
	}
	for i, name := range append(traces, scenario) {
		data, err := shipped.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if err := safefile.WriteBytes(paths[i], data); err != nil {
			return nil, err
		}
	}
	return paths, nil
}
