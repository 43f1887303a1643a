// Package evidence reads what advise is given: traces, logs with an error message, pipes, and folders of ranks.
package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/trace"
)

// StandardInput is the path that stands for Reader.Stdin.
const StandardInput = "-"

// File is one file that a user has: a trace, or a text with an error message.
type File struct {
	Path    string
	Trace   *trace.Trace
	Message *advice.Message
}

// Reader reads files. It must be closed once their traces are no longer in use.
type Reader struct {
	Console *console.Console
	Flags   *flags.Trace
	Stdin   io.Reader
	// copies is the folder that holds what pipes gave, or "".
	copies string
}

// Close removes the copies of pipes.
func (r *Reader) Close() {
	if r.copies != "" {
		_ = os.RemoveAll(r.copies)
	}
}

// Read returns a File for each path, or several for a folder of ranks.
func (r *Reader) Read(paths []string) (all []File, _ error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		found := make([]File, 1)
		switch {
		case path == StandardInput || err == nil && !info.IsDir() && !info.Mode().IsRegular():
			found[0], err = r.readPipe(path)
		case err == nil && info.IsDir():
			found, err = r.readFolder(path)
		default:
			found[0], err = r.readFile(path)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// readFile takes a file for a trace if it is one. The text of an error has no signature, and may
// come after any amount of other text, so it is looked for second.
func (r *Reader) readFile(path string) (File, error) {
	t, noTrace := r.Flags.Read(r.Console, path)
	if noTrace == nil {
		return File{Path: path, Trace: t}, nil
	}
	file, err := infile.New(path, infile.Limits(r.Flags.Options().Limits), nil)
	if err != nil || recordingName.MatchString(path) {
		return File{}, noTrace
	}
	message, err := infile.Scan(file, analysis.ReadMessage)
	if errors.Is(err, advice.ErrNoMessage) {
		return File{}, fmt.Errorf("%w; nor does it hold an out-of-memory error", noTrace)
	} else if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	return File{Path: path, Message: message}, nil
}

// readPipe reads a copy, since a pipe can be read only once.
func (r *Reader) readPipe(path string) (_ File, err error) {
	name, limits, anything := path, infile.Limits(r.Flags.Options().Limits), func([]byte) error { return nil }
	var pipe *infile.File
	if path == StandardInput {
		name = "stdin"
		pipe, err = infile.FromPipe(name, r.Stdin, limits, anything)
	} else {
		pipe, err = infile.New(path, limits, anything)
	}
	var copied string
	if err == nil {
		copied, err = r.copyOf(pipe)
	}
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", name, err)
	}
	found, err := r.readFile(copied)
	if err != nil {
		return File{}, errors.New(strings.ReplaceAll(console.WithFlags(err), copied, name))
	}
	if found.Path = name; found.Trace != nil {
		found.Trace.Path = name
	}
	return found, nil
}

func (r *Reader) copyOf(pipe *infile.File) (path string, err error) {
	if r.copies == "" {
		if r.copies, err = os.MkdirTemp("", "allocsim-"); err != nil {
			return "", err
		}
	}
	path = filepath.Join(r.copies, filepath.Base(pipe.Path))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", safefile.Cause(err)
	}
	stored, err := pipe.Stored()
	if err == nil {
		_, err = io.Copy(file, stored)
	}
	return path, cmp.Or(err, file.Close())
}

// recordingName matches the files that are surely meant as traces, so that a damaged rank is never passed over.
var recordingName = regexp.MustCompile(`(?i)\.(pickle|pkl|pb|pt\.trace\.json)(\.gz|\.zst)?$`)

// readFolder returns a profiler's one trace, or else the ranks in a folder or in its own folders:
// the traces among the files or, if there are none, the error messages.
func (r *Reader) readFolder(dir string) ([]File, error) {
	t, noProfile := r.Flags.Read(r.Console, dir)
	if noProfile == nil {
		return []File{{Path: dir, Trace: t}}, nil
	}
	for depth := range 2 {
		var traces, messages []File
		paths, err := filesIn(dir, depth)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			switch found, err := r.readFile(path); {
			case err != nil && recordingName.MatchString(path):
				return nil, err
			case found.Trace != nil:
				traces = append(traces, found)
			case found.Message != nil:
				messages = append(messages, found)
			}
		}
		if len(traces) == 0 {
			traces = messages
		}
		if len(traces) > 0 {
			r.warnOfOthers(dir, paths, traces)
			return traces, nil
		}
	}
	return nil, fmt.Errorf("%w; none of its files is a trace or has an out-of-memory error", noProfile)
}

func (r *Reader) warnOfOthers(dir string, paths []string, taken []File) {
	const named = 6
	var others []string
	for _, path := range paths {
		if !slices.ContainsFunc(taken, func(e File) bool { return e.Path == path }) {
			others = append(others, filepath.Base(path))
		}
	}
	if len(others) > named {
		others = append(others[:named:named], fmt.Sprintf("and %d more", len(others)-named))
	}
	if len(others) > 0 {
		r.Console.Warn(fmt.Sprintf("These files of %s are not taken for ranks: %s.", dir, strings.Join(others, ", ")))
	}
}

// filesIn lists the visible files so many folders below dir, with rank2 before rank10.
func filesIn(dir string, depth int) (paths []string, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(entries, func(x, y os.DirEntry) int { return cmp.Compare(len(x.Name()), len(y.Name())) })
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case err != nil || strings.HasPrefix(entry.Name(), "."):
		case depth == 0 && info.Mode().IsRegular():
			paths = append(paths, path)
		case depth > 0 && info.IsDir():
			below, err := filesIn(path, depth-1)
			if err != nil {
				return nil, err
			}
			paths = append(paths, below...)
		}
	}
	return paths, nil
}
