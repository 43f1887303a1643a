package sweep

import (
	"context"
	"fmt"
	"strconv"
	"strings"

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
	if errIndex != nil || errCount != nil {
		return Shard{}, fmt.Errorf("%q is not of the form I/N, as in 0/8", text)
	}
	shard := Shard{Index: index, Count: count}
	return shard, shard.Check()
}

// Check refuses a shard that no sweep has.
func (s Shard) Check() error {
	switch {
	case s.Count < 1 || s.Count > maxShards:
		return fmt.Errorf("the number of shards must be from 1 to %d", maxShards)
	case s.Index < 0 || s.Index >= s.Count:
		return fmt.Errorf("shards count from 0, so those of %d are 0 to %d", s.Count, s.Count-1)
	}
	return nil
}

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
	if m.Inputs, err = hashInputs(grid); err != nil {
		return nil, err
	}
	from, to := shard.Range(grid.Len())
	m.Keys = make([]string, to-from)
	runs := make([]result.Run, to-from)
	err = runRange(ctx, grid.batches(opts.Limits, true), from, to, opts.jobs(), func(ctx context.Context, index int, j job) error {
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
