// Package safefile writes files whole or not at all.
package safefile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const tempPrefix = ".partial-"

// File is a buffered file that takes its name only when it is committed.
type File struct {
	*bufio.Writer
	temp *os.File
	path string
}

// Create starts a file that will replace path, making its folder if need be.
// The caller must end it with Commit or Discard.
func Create(path string) (*File, error) {
	if _, name := filepath.Split(path); name == "" {
		return nil, fmt.Errorf("write %s: that names a folder, not a file", path)
	}
	// Renaming over a link, a device or a pipe would replace it instead of writing to it.
	if _, err := os.Lstat(path); err == nil {
		// A link may lead nowhere, or to something without a name, as /dev/stdout does to a pipe.
		target, err := filepath.EvalSymlinks(path)
		if info, statErr := os.Stat(target); err != nil || statErr != nil || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("write %s: it is not a regular file", path)
		}
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, failure(path, err)
	}
	temp, err := createBeside(path)
	if err != nil {
		return nil, failure(path, err)
	}
	return &File{Writer: bufio.NewWriterSize(temp, 1<<16), temp: temp, path: path}, nil
}

// createBeside makes a file with the permissions of the one at path or, if there is none, with
// those that the umask leaves. os.CreateTemp would heed neither.
func createBeside(path string) (*os.File, error) {
	mode := fs.FileMode(0o666)
	replaced, statErr := os.Stat(path)
	if statErr == nil {
		mode = replaced.Mode().Perm()
	}
	temp, err := os.OpenFile(filepath.Join(filepath.Dir(path), tempPrefix+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err == nil && statErr == nil {
		_ = temp.Chmod(mode) // This only gives back what the umask took, and some file systems cannot.
	}
	return temp, err
}

// Commit puts the finished file in place. After an error the old file is untouched.
func (f *File) Commit() error {
	defer f.Discard()
	for _, step := range []func() error{
		f.Flush,
		f.temp.Sync,
		f.temp.Close,
		func() error { return os.Rename(f.temp.Name(), f.path) },
	} {
		if err := step(); err != nil {
			return failure(f.path, err)
		}
	}
	return nil
}

// Discard drops what was written. After Commit it does nothing, so it can be deferred.
func (f *File) Discard() {
	_ = f.temp.Close()
	_ = os.Remove(f.temp.Name())
}

// Write replaces path with what fill writes, unless fill fails.
func Write(path string, fill func(io.Writer) error) error {
	file, err := Create(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := fill(file); err != nil {
		return failure(path, err)
	}
	return file.Commit()
}

// WriteBytes replaces path with data.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// IsPartial reports whether a file name is one that a killed writer may have left behind.
func IsPartial(name string) bool { return strings.HasPrefix(name, tempPrefix) }

// Same reports whether two paths name one existing file, through links too.
func Same(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// failure names the file that the user asked for, not the temporary one.
func failure(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && IsPartial(filepath.Base(pathErr.Path)) {
		err = pathErr.Err
	}
	return fmt.Errorf("write %s: %w", path, err)
}

// Cause drops the operation and the path from a file error, for a caller that names the file itself.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
