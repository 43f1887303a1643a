package sweep

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
)

// maxShards is far above any cluster's largest job array.
const maxShards = 1_000_000

// Shard is part Index, from 0, of a sweep that is cut into Count parts.
type Shard struct {
	Index, Count int
}

// ParseShard reads "I/N".
func ParseShard(text string) (Shard, error) {
	left, right, _ := strings.Cut(text, "/")
	index, errIndex := strconv.Atoi(left)
	count, errCount := strconv.Atoi(right)
	switch {
	case errIndex != nil || errCount != nil:
		return Shard{}, fmt.Errorf("%q is not of the form I/N, as in 0/8", text)
	case count < 1 || count > maxShards:
		return Shard{}, fmt.Errorf("the number of shards must be from 1 to %d", maxShards)
	case index < 0 || index >= count:
		return Shard{}, fmt.Errorf("shards count from 0, so those of %d are 0 to %d", count, count-1)
	}
	return Shard{Index: index, Count: count}, nil
}

func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }

// Range returns the shard's runs, [from, to). They are consecutive, so that it reads few traces.
func (s Shard) Range(runs int) (from, to int) {
	return s.Index * runs / s.Count, (s.Index + 1) * runs / s.Count
}

const manifestPattern = "shard-%d-of-%d.json"

func (s Shard) fileName() string { return fmt.Sprintf(manifestPattern, s.Index, s.Count) }

func shardOfFile(name string) (Shard, bool) {
	var s Shard
	if _, err := fmt.Sscanf(name, manifestPattern, &s.Index, &s.Count); err != nil {
		return Shard{}, false
	}
	s, err := ParseShard(s.String())
	return s, err == nil && s.fileName() == name
}

const manifestVersion = 1

// manifest is what a shard tells the merge. It is written when the shard starts, so that an older
// one is never taken for it, and again when the shard has finished.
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

// WriteShard runs one part of a resolved plan into a folder that the parts share, and returns its
// rows. Merge makes the tables.
func WriteShard(ctx context.Context, plan *Plan, shard Shard, folder Folder, opts Options) ([]result.Run, error) {
	store, err := folder.claim(plan.Name)
	if err != nil {
		return nil, err
	}
	store.removeManifests(func(other Shard) bool { return other.Count != shard.Count })
	m := manifest{Version: manifestVersion, Description: folder.Description}
	if err := store.saveManifest(shard, m); err != nil {
		return nil, err
	}
	if m.Build, err = build(); err != nil {
		return nil, err
	}
	if m.Inputs, err = hashInputs(plan); err != nil {
		return nil, err
	}
	from, to := shard.Range(plan.Len())
	m.Keys = make([]string, to-from)
	runs := make([]result.Run, to-from)
	err = runRange(ctx, plan, from, to, opts, func(ctx context.Context, index int, config sim.Config) error {
		key, record, err := store.obtain(ctx, withDetail(config, plan), opts.Progress)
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

func hashInputs(plan *Plan) (string, error) {
	hash := sha256.New()
	for _, h := range plan.Hardware {
		fmt.Fprintln(hash, h.Profile.Name, h.Profile.Hash)
	}
	for _, source := range plan.Sources {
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

func (s *store) removeManifests(unwanted func(Shard) bool) {
	removeWhere(s.path(), func(name string) bool {
		shard, ok := shardOfFile(name)
		return ok && unwanted(shard)
	})
}
