// Package folderlock keeps two commands from writing to one folder at once.
//
// The locks are the operating system's, so they end with their process, however that ends. A file
// system that has none, as some network file systems do not, is written to unguarded.
package folderlock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

// StateDir is the folder within a result folder that holds its locks and its finished runs.
const StateDir = ".sweep"

// Lock is a hold on a folder. The zero value holds nothing.
type Lock struct {
	files []*flock.Flock
	// made lists the folders that Take had to make, innermost first.
	made []string
}

// Take holds a folder alone, and makes it if need be. The only error is that the folder is in use:
// whatever else is wrong with it shows when it is written to.
func Take(dir string) (l Lock, _ error) {
	for path := filepath.Join(dir, StateDir); isMissing(path) && !slices.Contains(l.made, path); path = filepath.Dir(path) {
		l.made = append(l.made, path)
	}
	if !l.try(dir, "lock", (*flock.Flock).TryLock) {
		return Lock{}, inUse(dir)
	}
	return l, nil
}

// Share holds one part of a folder, beside the holders of its other parts.
func Share(dir, part string) (l Lock, _ error) {
	if !l.try(dir, "lock", (*flock.Flock).TryRLock) || !l.try(dir, "lock-"+part, (*flock.Flock).TryLock) {
		l.Release()
		return l, inUse(dir)
	}
	return l, nil
}

func inUse(dir string) error {
	return fmt.Errorf("%s is in use by another command that writes there: wait until that ends, or use another folder", dir)
}

// try reports false only if another holds the lock.
func (l *Lock) try(dir, name string, lock func(*flock.Flock) (bool, error)) bool {
	_ = os.MkdirAll(filepath.Join(dir, StateDir), 0o777)
	// NFS gives an exclusive lock only on a file that is open for writing.
	file := flock.New(filepath.Join(dir, StateDir, name), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	l.files = append(l.files, file)
	taken, impossible := lock(file)
	return taken || impossible != nil
}

// Release lets go, and may be called again. A lock's file stays in a result folder, where the next
// command may just have opened it. From any other folder, Release removes what Take made.
func (l *Lock) Release() {
	for _, file := range l.files {
		_ = file.Unlock()
	}
	if len(l.made) > 0 {
		if entries, _ := os.ReadDir(l.made[0]); len(entries) == 1 {
			for _, path := range append([]string{l.files[0].Path()}, l.made...) {
				_ = os.Remove(path)
			}
		}
	}
	*l = Lock{}
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
