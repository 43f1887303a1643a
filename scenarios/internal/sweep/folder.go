package sweep

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/allocsim/allocsim/internal/folderlock"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/sim/result"
)

// ScenarioFile is the resolved scenario in a result folder.
const ScenarioFile = "scenario.toml"

// The sweep's own state in a result folder.
const (
	stateDir = folderlock.StateDir
	nameFile = "name"
	runsDir  = "runs"
)

// clutter is what systems, and locks, put in a folder that its owner thinks of as empty.
var clutter = []string{stateDir, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".gitkeep", ".gitignore"}

// Description is what a result folder says of itself.
type Description struct {
	About result.About `json:"about"`
	// Scenario is the text of ScenarioFile.
	Scenario string `json:"scenario"`
}

// Folder is where a sweep's results go. Whoever writes to it holds its lock meanwhile: see Lock.
type Folder struct {
	Dir string
	Description
	// Force allows a folder that holds something else. Files of other names are left alone.
	Force bool
}

// Lock holds the folder for a shard, which shares it with the others, or alone if shard is nil.
func (f Folder) Lock(shard *Shard) (folderlock.Lock, error) {
	switch {
	case f.Dir == "":
		return folderlock.Lock{}, nil
	case shard == nil:
		return folderlock.Take(f.Dir)
	}
	if err := shard.Check(); err != nil {
		return folderlock.Lock{}, err
	}
	return folderlock.Share(f.Dir, fmt.Sprintf("%d-of-%d", shard.Index, shard.Count))
}

// ForeignFolderError is the refusal of a folder that holds something else.
type ForeignFolderError struct{ error }

func (e *ForeignFolderError) Unwrap() error { return e.error }

func (f Folder) refuse(contents string) error {
	return &ForeignFolderError{hint.Errorf("%s holds %s: choose another folder with %s, or write there anyway with %s", f.Dir, contents, hint.Out, hint.Force)}
}

// claim makes sure that the folder is free or belongs to this experiment, marks it so, and adds
// the build to its description.
func (f *Folder) claim(name string) (_ *store, err error) {
	if f.About, err = stamped(f.About); err != nil {
		return nil, err
	}
	if !f.Force {
		if err := f.checkOwner(name); err != nil {
			return nil, err
		}
	}
	s := &store{dir: f.Dir}
	if err := os.MkdirAll(s.path(runsDir), 0o777); err != nil {
		return nil, fmt.Errorf("make the result folder: %w", err)
	}
	return s, safefile.WriteBytes(s.path(nameFile), []byte(name))
}

func (f Folder) checkOwner(name string) error {
	entries, err := os.ReadDir(f.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s cannot be the result folder: %w", f.Dir, err)
	}
	if owner, err := os.ReadFile(filepath.Join(f.Dir, stateDir, nameFile)); err == nil {
		if string(owner) != name {
			return f.refuse(fmt.Sprintf("the results of %q, not of %q", owner, name))
		}
		return nil
	}
	for _, entry := range entries {
		if !slices.Contains(clutter, entry.Name()) {
			return f.refuse("other files, such as " + entry.Name())
		}
	}
	return nil
}

// WriteRecords makes the folder hold runs that no scenario describes, such as a verification's.
// The name marks the folder's owner, as a scenario's name does.
func (f Folder) WriteRecords(name string, records []result.Record) error {
	store, err := f.claim(name)
	if err != nil {
		return err
	}
	store.removePartials()
	writer, err := result.Create(f.Dir)
	if err != nil {
		return err
	}
	defer writer.Discard()
	writer.About = f.About
	for _, record := range records {
		if err := writer.Add(record); err != nil {
			return err
		}
	}
	return writer.Close()
}

// IsResultFolder reports whether a sweep has written to dir.
func IsResultFolder(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, stateDir, nameFile))
	return err == nil
}

// HasRuns reports whether dir holds finished runs.
func HasRuns(dir string) bool {
	entries, _ := os.ReadDir(filepath.Join(dir, stateDir, runsDir))
	return len(entries) > 0
}
