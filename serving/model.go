package serving

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/serving/internal/llm"
	"github.com/allocsim/allocsim/units"
)

// Model is a language model, as far as its cache and its roofline go. Runs only read it.
type Model struct {
	// Name is the file's or, for a file called config.json, the model's type.
	Name string
	// Path is the file that was read.
	Path string

	hash  string
	shape *llm.Model
}

// OpenModel reads a Hugging Face config.json, or the one in a folder. It refuses, by name, a model
// that does not have full attention in every layer.
func OpenModel(path string) (_ *Model, err error) {
	const largest = 16 * units.MiB
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "config.json")
	}
	data, err := plaintext.ReadFile(path, largest)
	if units.Bytes(len(data)) > largest {
		err = errors.New("it is too large for a model's config.json")
	}
	m := &Model{Name: tracename.Of(path), Path: path, hash: digest(data)}
	if err == nil {
		m.shape, err = llm.Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, safefile.Cause(err))
	}
	if m.Name == "config" {
		m.Name = cmp.Or(m.shape.Type, m.Name)
	}
	return m, nil
}
