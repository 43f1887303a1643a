package scenariofile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/internal/tomlfile"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/trace"
)

var fileKeys = []string{"path", "name", "device", "repeat"}

func (r *reader) readTrace(table *tomlfile.Value) (err error) {
	common := sweep.Source{Repeats: r.repeats}
	if entry := table.Get("repeat"); entry != nil {
		if common.Repeats, err = axis(entry, parse.Count); err != nil {
			return err
		}
	}
	name := table.Get("name")
	if name != nil {
		if common.Name, err = name.Str(); err != nil {
			return err
		}
	}
	switch path, generator := table.Get("path"), table.Get("generator"); {
	case path != nil && generator != nil:
		return generator.Errorf("a trace has a path or a generator, not both")
	case path != nil:
		return r.readFiles(table, common)
	case generator != nil:
		return r.readGenerators(table, common)
	}
	return lacking(table, `it needs a path = "FILE" or a generator = "NAME"`, "path", "generator")
}

func (r *reader) readGenerators(table *tomlfile.Value, source sweep.Source) error {
	settings := others(table, "generator", "name", "repeat")
	return r.eachSpec(table.Get("generator"), settings, len(r.grid.Sources), func(text string) (func(), error) {
		spec, err := trace.GeneratedName(text)
		return func() {
			source.Generator = spec
			r.grid.Sources = append(r.grid.Sources, source)
		}, err
	})
}

func (r *reader) readFiles(table *tomlfile.Value, source sweep.Source) (err error) {
	for _, entry := range others(table, fileKeys...) {
		if err := misplaced(entry); err != nil {
			return err
		}
	}
	if err := table.Only(fileKeys...); err != nil {
		return err
	}
	devices := r.devices
	if entry := table.Get("device"); entry != nil {
		if devices, err = axis(entry, parse.Device); err != nil {
			return err
		}
	}
	matches, err := axis(table.Get("path"), r.find)
	if err != nil {
		return err
	}
	paths := slices.Concat(matches...)
	if source.Name != "" && len(paths) > 1 {
		return table.Get("name").Errorf("one name cannot stand for %d files", len(paths))
	}
	if total := len(r.grid.Sources) + len(paths)*max(1, len(devices)); total > r.maxRuns {
		return table.Errorf("%w", sweep.TooManyRuns(float64(total), r.maxRuns))
	}
	for _, source.Path = range paths {
		if len(devices) == 0 {
			r.grid.Sources = append(r.grid.Sources, source)
		}
		for _, device := range devices {
			source.Device = &device
			r.grid.Sources = append(r.grid.Sources, source)
		}
	}
	return nil
}

// find returns the file of that name, or else the files that it matches as a pattern, in order.
func (r *reader) find(pattern string) ([]string, error) {
	if pattern == "" {
		return nil, errors.New("the path is empty")
	}
	path := r.locate(pattern)
	if exists(path) {
		return []string{path}, nil
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return nil, fmt.Errorf("there is no file %s%s", path, similarFile(path))
	}
	matches, err := filepath.Glob((&reader{dir: literal(r.dir)}).locate(pattern))
	if err != nil {
		return nil, fmt.Errorf("%q: %w", pattern, err)
	}
	// As in a shell, * passes over hidden files, such as the "._" twins that macOS leaves.
	if !strings.HasPrefix(filepath.Base(path), ".") {
		matches = slices.DeleteFunc(matches, func(match string) bool { return strings.HasPrefix(filepath.Base(match), ".") })
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("no file matches %s (paths are relative to the scenario)", path)
	}
	return matches, nil
}

func (r *reader) locate(path string) string {
	if path = filepath.FromSlash(path); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(r.dir, path)
}

func similarFile(path string) string {
	entries, _ := os.ReadDir(filepath.Dir(path))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	if meant, ok := suggest.Closest(filepath.Base(path), names); ok {
		return fmt.Sprintf(": did you mean %q?", meant)
	}
	return " (paths are relative to the scenario)"
}

// literal returns the pattern that matches just this path.
func literal(path string) string {
	if runtime.GOOS != "windows" {
		path = strings.ReplaceAll(path, `\`, `\\`)
	}
	return strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, os.ErrNotExist)
}

// physical resolves the links in as much of a path as exists, so that ".." leads from it where
// the system says it does.
func physical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(physical(parent), filepath.Base(path))
	}
	return path
}
