package sweep

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json/v1"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// Shard is part Index, from 0, of a sweep that is cut into Count parts.
type Shard struct {
	Index, Count int
}

// Check refuses a shard that no sweep has.
func (s Shard) Check() error { return parse.CheckShard(s.Index, s.Count) }

func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }

// Range returns the shard's runs, [from, to). They are consecutive, so that it reads few traces.
func (s Shard) Range(runs int) (from, to int) {
	return s.Index * runs / s.Count, (s.Index + 1) * runs / s.Count
}

// WriteShard runs one part of a resolved grid into a folder that the parts share, and returns its
// rows. Merge makes the tables.
func WriteShard(ctx context.Context, grid *Grid, shard Shard, folder Folder, opts Options) ([]result.Run, error) {
	store, err := folder.claim(grid.Name)
	if err != nil {
		return nil, err
	}
	store.removeManifestsExcept(shard.Count)
	m := manifest{Version: manifestVersion, Description: folder.Description}
	if err := store.saveManifest(shard, m); err != nil {
		return nil, err
	}
	if m.Build, err = build(); err != nil {
		return nil, err
	}
	m.Inputs = hashInputs(grid)
	from, to := shard.Range(grid.Len())
	m.Keys = make([]string, to-from)
	runs := make([]result.Run, to-from)
	err = runRange(ctx, grid.batches(opts, true), from, to, opts.jobs(), func(ctx context.Context, index int, j job) error {
		key, record, err := store.obtain(ctx, j, opts)
		if err == nil {
			m.Keys[index-from], runs[index-from] = key, record.Run
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	m.Finished = true
	return distinct(runs), store.saveManifest(shard, m)
}

const manifestPattern = "shard-%d-of-%d.json"

func (s Shard) fileName() string { return fmt.Sprintf(manifestPattern, s.Index, s.Count) }

func shardOfFile(name string) (Shard, bool) {
	var s Shard
	_, err := fmt.Sscanf(name, manifestPattern, &s.Index, &s.Count)
	return s, err == nil && s.Check() == nil && s.fileName() == name
}

const manifestVersion = 1

// manifest is what a shard tells the merge. It is written when the shard starts, so that one from an
// earlier sweep is never taken for it, and again when the shard has finished.
type manifest struct {
	Version int    `json:"version"`
	Build   string `json:"build"`
	Description
	// Inputs is a hash of all the sweep's traces and profiles, those of other shards too.
	Inputs   string `json:"inputs"`
	Finished bool   `json:"finished"`
	// Keys name the shard's runs in the store, in order.
	Keys []string `json:"keys"`
}

func (m manifest) differsFrom(other manifest) string {
	switch {
	case m.Build != other.Build:
		return "different builds of the simulator"
	case m.Description != other.Description:
		return "different scenarios"
	case m.Inputs != other.Inputs:
		return "on different versions of a trace or a hardware profile"
	}
	return ""
}

func hashInputs(grid *Grid) string {
	hash := sha256.New()
	for _, h := range grid.Hardware {
		fmt.Fprintln(hash, h.Profile.Name, h.Profile.Hash)
	}
	for _, file := range append(study.Map(grid.Sources, func(s Source) string { return s.Path }), grid.kind().files()...) {
		if file == "" {
			continue
		}
		// A JAX profile is a folder. What cannot be read gets error rows, and adds nothing here.
		root, _ := filepath.EvalSymlinks(file)
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if info, statErr := os.Stat(path); err != nil || statErr != nil || !info.Mode().IsRegular() {
				return err
			}
			defer fmt.Fprintln(hash)
			return hashFile(hash, path)
		})
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

func (s *store) saveManifest(shard Shard, m manifest) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return safefile.WriteBytes(s.path(shard.fileName()), data)
}

func (s *store) loadManifest(shard Shard) (manifest, error) {
	path := s.path(shard.fileName())
	var m manifest
	data, err := os.ReadFile(path)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(data, &m)
	switch {
	case m.Version > manifestVersion:
		return m, fmt.Errorf("%s has format version %d, and this simulate reads up to version %d: merge with the build that ran the shards", path, m.Version, manifestVersion)
	case err != nil:
		return m, fmt.Errorf("%s is damaged, so run shard %v again: %w", path, shard, err)
	}
	return m, nil
}

// removeManifestsExcept keeps only the manifests of a sweep that is cut into count parts.
func (s *store) removeManifestsExcept(count int) {
	removeWhere(s.path(), func(name string) bool {
		shard, ok := shardOfFile(name)
		return ok && shard.Count != count
	})
}
