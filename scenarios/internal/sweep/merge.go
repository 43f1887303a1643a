package sweep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/sim/result"
)

// Merge joins the shards in dir into the tables that one unbroken sweep would have written.
func Merge(ctx context.Context, dir string) ([]result.Run, error) {
	store := &store{dir: dir}
	count, err := store.shardCount()
	if err != nil {
		return nil, err
	}
	whole, err := store.joinManifests(count)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	thisBuild, _ := build() // if that is unknown, it did not make the runs
	store.foreign = whole.Build != thisBuild
	store.removePartials()
	tables, err := newTables(store, len(whole.Keys), 0)
	if err != nil {
		return nil, err
	}
	defer tables.writer.Discard()
	for index, key := range whole.Keys {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		record, err := store.load(key)
		if err != nil {
			return nil, fmt.Errorf("%w\nRun shard %v again, then merge", err, shardOfRun(index, len(whole.Keys), count))
		}
		if err := tables.put(index, key, record); err != nil {
			return nil, err
		}
	}
	return tables.finish(whole.Description)
}

// shardOfRun is the inverse of Shard.Range.
func shardOfRun(index, runs, count int) Shard {
	return Shard{Index: ((index+1)*count - 1) / runs, Count: count}
}

// shardCount returns the number of parts that the sweep in the store was cut into.
func (s *store) shardCount() (int, error) {
	entries, _ := os.ReadDir(s.path())
	var first Shard
	for _, entry := range entries {
		switch shard, ok := shardOfFile(entry.Name()); {
		case ok && first.Count == 0:
			first = shard
		case ok && shard.Count != first.Count:
			return 0, fmt.Errorf("%s: shards %v and %v cut the sweep differently: run all shards with one N", s.dir, first, shard)
		}
	}
	if first.Count == 0 {
		return 0, hint.Errorf("%s holds no shards: \"simulate run SCENARIO %s I/N %s %[1]s\" writes them", s.dir, hint.Shard, hint.Out)
	}
	return first.Count, nil
}

// joinManifests returns the manifest of the whole sweep, if all parts are there and belong together.
func (s *store) joinManifests(count int) (manifest, error) {
	var whole manifest
	var first Shard
	var missing []int
	for index := range count {
		shard := Shard{Index: index, Count: count}
		m, err := s.loadManifest(shard)
		switch {
		case errors.Is(err, fs.ErrNotExist) || err == nil && !m.Finished:
			missing = append(missing, index)
		case err != nil:
			return whole, err
		case !whole.Finished:
			whole, first = m, shard
		case m.differsFrom(whole) != "":
			return whole, fmt.Errorf("shards %v and %v ran %s, so they cannot be joined: run the older shards again", first, shard, m.differsFrom(whole))
		default:
			whole.Keys = append(whole.Keys, m.Keys...)
		}
	}
	if len(missing) > 0 {
		return whole, missingShards(missing, count)
	}
	for _, key := range whole.Keys {
		if key != filepath.Base(key) {
			return whole, fmt.Errorf("a shard lists %q, which is no run: run the shards again", key)
		}
	}
	return whole, nil
}

func missingShards(missing []int, count int) error {
	const named = 10
	var names []string
	for _, index := range missing[:min(named, len(missing))] {
		names = append(names, Shard{Index: index, Count: count}.String())
	}
	if len(missing) > named {
		names = append(names, "...")
	}
	return hint.Errorf("missing or unfinished shards (%d of %d): %s\nRun them with %s, or on Slurm with --array=%s, then merge again",
		len(missing), count, strings.Join(names, ", "), hint.Shard, ranges(missing))
}

// ranges writes rising numbers as Slurm reads them: "1,4-7".
func ranges(numbers []int) string {
	var parts []string
	for len(numbers) > 0 {
		length := 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}
		part := strconv.Itoa(numbers[0])
		if length > 1 {
			part += "-" + strconv.Itoa(numbers[length-1])
		}
		parts, numbers = append(parts, part), numbers[length:]
	}
	return strings.Join(parts, ",")
}
