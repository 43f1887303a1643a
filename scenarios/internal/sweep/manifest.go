package sweep

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json/v1"

	"github.com/allocsim/allocsim/internal/safefile"
)

const manifestPattern = "shard-%d-of-%d.json"

func (s Shard) fileName() string { return fmt.Sprintf(manifestPattern, s.Index, s.Count) }

func shardOfFile(name string) (Shard, bool) {
	var s Shard
	if _, err := fmt.Sscanf(name, manifestPattern, &s.Index, &s.Count); err != nil {
		return Shard{}, false
	}
	return s, s.Check() == nil && s.fileName() == name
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
	case m.Description != other.Description:
		return "different scenarios"
	case m.Inputs != other.Inputs:
		return "on different versions of a trace or a hardware profile"
	case m.Build != other.Build:
		return "different builds of the simulator"
	}
	return ""
}

func hashInputs(grid *Grid) (string, error) {
	hash := sha256.New()
	for _, h := range grid.Hardware {
		fmt.Fprintln(hash, h.Profile.Name, h.Profile.Hash)
	}
	for _, source := range grid.Sources {
		if source.Path == "" {
			continue
		}
		root, err := filepath.EvalSymlinks(source.Path)
		if err != nil {
			return "", err
		}
		// A JAX profile is a folder.
		err = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if info, statErr := os.Stat(path); err != nil || statErr != nil || !info.Mode().IsRegular() {
				return err
			}
			defer fmt.Fprintln(hash)
			return hashFile(hash, path)
		})
		if err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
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
