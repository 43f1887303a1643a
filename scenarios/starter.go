package scenarios

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/allocsim/allocsim/internal/safefile"
)

//go:embed starter.toml traces/llama_lora.default.pickle.zst
var starter embed.FS

// starterFiles has the scenario last, so that it is never there without its trace.
var starterFiles = []struct{ from, to string }{
	{"traces/llama_lora.default.pickle.zst", "traces/llama_lora.default.pickle.zst"},
	{"starter.toml", "scenario.toml"},
}

// Init writes a starter scenario and a real recording into dir, as "simulate init" does, and returns
// their paths, the scenario's last. If either is there already, it writes nothing.
func Init(dir string) ([]string, error) {
	var paths []string
	for _, file := range starterFiles {
		path := filepath.Join(dir, file.to)
		if _, err := os.Lstat(path); err == nil {
			return nil, fmt.Errorf("%s is there already, and init never overwrites: name another folder", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		paths = append(paths, path)
	}
	for i, file := range starterFiles {
		data, err := starter.ReadFile(file.from)
		if err != nil {
			return nil, err
		}
		if err := safefile.WriteBytes(paths[i], data); err != nil {
			return nil, err
		}
	}
	return paths, nil
}
