package sweep

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/version"
	"github.com/allocsim/allocsim/scenarios/internal/recordfile"
	"github.com/allocsim/allocsim/sim/result"
)

// store keeps each finished run in a file of its own, named by a hash of all that it depends on.
// Files appear whole or not at all, so any number of processes can share a store.
type store struct {
	dir string
	// foreign says that another build made the runs, and may have written them without their keys.
	foreign bool
}

// build identifies the simulator by the bytes of its executable. A version or a commit would miss
// uncommitted edits, and the policies that another module adds.
var build = sync.OnceValues(func() (string, error) {
	path, err := os.Executable()
	if err == nil {
		hash := sha256.New()
		if err = hashFile(hash, path); err == nil {
			return hex.EncodeToString(hash.Sum(nil)[:8]), nil
		}
	}
	return "", fmt.Errorf("identify this build of the simulator: %w", err)
})

// stamped returns about with the build that is running.
func stamped(about result.About) (result.About, error) {
	executable, err := build()
	about.Build = version.String() + ", executable " + executable
	return about, err
}

func hashFile(hash io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(hash, file)
	return err
}

func keyOf(j job) (string, error) {
	identity, err := j.identity()
	simulator, buildErr := build()
	sum := sha256.Sum256([]byte(simulator + " " + identity))
	return hex.EncodeToString(sum[:16]), cmp.Or(err, buildErr)
}

func (s *store) path(elements ...string) string {
	return filepath.Join(append([]string{s.dir, stateDir}, elements...)...)
}

// load refuses a file that was copied or renamed over the run's own.
func (s *store) load(key string) (*result.Record, error) {
	path := s.path(runsDir, key)
	savedAs, record, err := recordfile.Load(path)
	if err == nil && savedAs != key && (savedAs != "" || !s.foreign) {
		err = fmt.Errorf("%s holds another run than its name says", path)
	}
	return &record, err
}

// obtain returns a run from the store, or else does the job and stores its record. A stored run
// that cannot be read is done again.
func (s *store) obtain(ctx context.Context, j job, opts Options) (string, *result.Record, error) {
	key, err := keyOf(j)
	if err != nil {
		return "", nil, err
	}
	if record, err := s.load(key); err == nil && opts.Replayer == nil {
		if opts.Progress != nil {
			opts.Progress.Reuse()
		}
		return key, record, nil
	}
	record, err := opts.do(ctx, j)
	if err != nil {
		return "", nil, err
	}
	return key, &record, recordfile.Save(s.path(runsDir, key), key, record)
}

// keepOnly drops the runs of earlier scenarios, inputs and builds.
func (s *store) keepOnly(keys []string) {
	used := make(map[string]bool, len(keys))
	for _, key := range keys {
		used[key] = true
	}
	removeWhere(s.path(runsDir), func(name string) bool { return !used[name] })
}

// removePartials clears what a killed sweep left half written. Shards must not call it, since
// their neighbours are writing.
func (s *store) removePartials() {
	for _, dir := range []string{s.dir, filepath.Join(s.dir, "plots"), s.path(), s.path(runsDir)} {
		removeWhere(dir, safefile.IsPartial)
	}
}

// removeWhere only tidies, so a file that stays is no failure.
func removeWhere(dir string, unwanted func(name string) bool) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if unwanted(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
