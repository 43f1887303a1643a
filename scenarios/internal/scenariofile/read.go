// Package scenariofile reads a scenario's TOML into the grid of a sweep, and writes a grid back as
// a scenario that can be run again.
package scenariofile

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/tomlfile"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

const version = 1

// bytesPerRun is several times what a table of a resolved scenario takes.
const bytesPerRun = units.KiB

var topKeys = []string{
	"version", "name", "question", "hardware", "capacity", "limit", "spill", "device", "repeat",
	"baseline", "repack", "check", "keep_going", "allocations", "trace", "policy",
}

// reader turns one file into a grid.
type reader struct {
	// dir is what the file's paths are relative to.
	dir     string
	maxRuns int
	// devices and repeats hold for the traces that give none of their own.
	devices, repeats []int
	grid             sweep.Grid
}

// Read returns the grid of a scenario, still to be resolved. It opens no trace, and stops as soon
// as it is plain that the grid has more than maxRuns runs.
func Read(path string, maxRuns int) (*sweep.Grid, error) {
	limit := tomlfile.MaxSize
	data, err := plaintext.ReadFile(path, limit)
	// A resolved scenario may have a table for each run, and so be far larger than one that was typed.
	if units.Bytes(len(data)) > limit && bytes.HasPrefix(data, []byte(heading)) {
		limit += bytesPerRun * min(units.Bytes(maxRuns), units.MaxBytes/bytesPerRun)
		data, err = plaintext.ReadFile(path, limit)
	}
	if err != nil {
		return nil, err
	}
	root, err := tomlfile.ParseUpTo(path, data, limit)
	if err != nil {
		return nil, err
	}
	return gridOf(root, path, maxRuns)
}

func gridOf(root *tomlfile.Value, path string, maxRuns int) (*sweep.Grid, error) {
	if err := root.CheckVersion("scenario", version); err != nil {
		return nil, err
	}
	r := &reader{dir: physical(filepath.Dir(path)), maxRuns: maxRuns}
	read := r.readReplays
	if root.Get("requests") != nil {
		read = r.readKV
	}
	if err := read(root); err != nil {
		return nil, err
	}
	r.grid.Name = cmp.Or(r.grid.Name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	return &r.grid, nil
}

func (r *reader) readReplays(root *tomlfile.Value) error {
	for _, entry := range others(root, topKeys...) {
		if slices.Contains(kvKeys, entry.Key) {
			return entry.Errorf("this key belongs to a scenario of KV caches, which has [[requests]] in place of [[trace]]")
		}
	}
	if err := root.Only(topKeys...); err != nil {
		return err
	}
	for _, entry := range root.Items {
		if err := r.readSetting(entry); err != nil {
			return err
		}
	}
	if err := eachTable(root, "trace", `path = "snapshot.pickle"`, r.readTrace); err != nil {
		return err
	}
	if err := eachTable(root, "policy", `use = "torch"`, r.readPolicy); err != nil {
		return err
	}
	if err := r.grid.CheckSpills(); err != nil {
		return root.Get("spill").Errorf("%w", err)
	}
	if err := r.grid.CheckBaseline(); err != nil {
		return root.Get("baseline").Errorf("%w", err)
	}
	return nil
}

func (r *reader) readSetting(entry *tomlfile.Value) (err error) {
	switch grid := &r.grid; entry.Key {
	case "name":
		grid.Name, err = entry.Str()
	case "question":
		grid.Question, err = entry.Str()
	case "hardware":
		grid.Hardware, err = axis(entry, r.hardware)
	case "capacity":
		grid.Capacities, err = axis(entry, parse.Capacity)
	case "limit":
		grid.Limits, err = axis(entry, parse.Limit)
	case "spill":
		grid.Spills, err = axis(entry, parse.Spill[sim.Spill])
	case "device":
		r.devices, err = axis(entry, parse.Device)
	case "repeat":
		r.repeats, err = axis(entry, parse.Count)
	case "baseline":
		grid.Baseline, err = policyOf(entry)
	case "repack":
		grid.Repack, err = entry.Bool()
	case "check":
		grid.Check, err = entry.Bool()
	case "keep_going":
		grid.KeepGoing, err = entry.Bool()
	case "allocations":
		grid.Allocations, err = entry.Bool()
	}
	return err
}

func (r *reader) hardware(nameOrPath string) (sweep.Hardware, error) {
	if path := r.locate(nameOrPath); !sweep.IsShipped(nameOrPath) && (exists(path) || strings.ContainsAny(nameOrPath, `./\`)) {
		if sweep.IsShipped(path) { // cleaning has made "./l4" look like the shipped "l4"
			path = "." + string(filepath.Separator) + path
		}
		return sweep.LoadHardware(path)
	}
	return sweep.LoadShipped(nameOrPath)
}

// eachTable reads the [[key]] tables, of which there must be one.
func eachTable(root *tomlfile.Value, key, example string, read func(*tomlfile.Value) error) error {
	tables := root.Get(key).List()
	if len(tables) == 0 {
		return root.Errorf("it has no %s; add one:\n\n    [[%[1]s]]\n    %s", key, example)
	}
	for _, entry := range tables {
		if entry.Kind != tomlfile.Table {
			return entry.Errorf("each one is a table of its own:\n\n    [[%s]]\n    %s", key, example)
		}
		if err := read(entry); err != nil {
			return err
		}
	}
	return nil
}

// scalars returns the values of an entry that may be a list.
func scalars(entry *tomlfile.Value) ([]*tomlfile.Value, error) {
	items := entry.List()
	if len(items) == 0 {
		return nil, entry.Errorf("the list is empty, so there would be no run")
	}
	for _, item := range items {
		if _, err := item.Scalar(); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// axis parses an entry that may be a list.
func axis[T any](entry *tomlfile.Value, parse func(string) (T, error)) ([]T, error) {
	items, err := scalars(entry)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(items))
	for i, item := range items {
		if values[i], err = parse(item.Text); err != nil {
			return nil, item.Errorf("%w", err)
		}
	}
	return values, nil
}

// misplaced explains a top-level key that TOML has put in the table above it, or returns nil.
func misplaced(entry *tomlfile.Value) error {
	if !slices.Contains(topKeys, entry.Key) {
		return nil
	}
	return entry.Errorf("this key belongs to the whole scenario: move it above the first [[trace]] or [[policy]]")
}
