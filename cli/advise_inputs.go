package cli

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

const standardInput = "-"

// evidence is one file that a user has: a trace, or a text with an error message.
type evidence struct {
	path    string
	trace   *trace.Trace
	message *advice.Message
}

// evidenceReader reads what advise is given.
type evidenceReader struct {
	console *console.Console
	input   *flags.Trace
	stdin   io.Reader
	// copies is the folder that holds what pipes gave, or "".
	copies string
}

func (r *evidenceReader) close() {
	if r.copies != "" {
		_ = os.RemoveAll(r.copies)
	}
}

func (r *evidenceReader) readAll(paths []string) (all []evidence, _ error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		found := make([]evidence, 1)
		switch {
		case path == standardInput || err == nil && !info.IsDir() && !info.Mode().IsRegular():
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
func (r *evidenceReader) readFile(path string) (evidence, error) {
	t, noTrace := r.input.Read(r.console, path)
	if noTrace == nil {
		return evidence{path: path, trace: t}, nil
	}
	file, err := infile.New(path, infile.Limits(r.input.Options().Limits), nil)
	if err != nil || recordingName.MatchString(path) {
		return evidence{}, noTrace
	}
	message, err := infile.Scan(file, analysis.ReadMessage)
	if errors.Is(err, advice.ErrNoMessage) {
		return evidence{}, fmt.Errorf("%w; nor does it hold an out-of-memory error", noTrace)
	} else if err != nil {
		return evidence{}, fmt.Errorf("%s: %w", path, err)
	}
	return evidence{path: path, message: message}, nil
}

// readPipe reads a copy, since a pipe can be read only once.
func (r *evidenceReader) readPipe(path string) (_ evidence, err error) {
	name, limits, anything := path, infile.Limits(r.input.Options().Limits), func([]byte) error { return nil }
	var pipe *infile.File
	if path == standardInput {
		name = "stdin"
		pipe, err = infile.FromPipe(name, r.stdin, limits, anything)
	} else {
		pipe, err = infile.New(path, limits, anything)
	}
	var copied string
	if err == nil {
		copied, err = r.copyOf(pipe)
	}
	if err != nil {
		return evidence{}, fmt.Errorf("%s: %w", name, err)
	}
	found, err := r.readFile(copied)
	if err != nil {
		return evidence{}, errors.New(strings.ReplaceAll(console.WithFlags(err), copied, name))
	}
	if found.path = name; found.trace != nil {
		found.trace.Path = name
	}
	return found, nil
}

func (r *evidenceReader) copyOf(pipe *infile.File) (path string, err error) {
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
func (r *evidenceReader) readFolder(dir string) ([]evidence, error) {
	t, noProfile := r.input.Read(r.console, dir)
	if noProfile == nil {
		return []evidence{{path: dir, trace: t}}, nil
	}
	for depth := range 2 {
		var traces, messages []evidence
		paths, err := filesIn(dir, depth)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			switch found, err := r.readFile(path); {
			case err != nil && recordingName.MatchString(path):
				return nil, err
			case found.trace != nil:
				traces = append(traces, found)
			case found.message != nil:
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

func (r *evidenceReader) warnOfOthers(dir string, paths []string, taken []evidence) {
	const named = 6
	var others []string
	for _, path := range paths {
		if !slices.ContainsFunc(taken, func(e evidence) bool { return e.path == path }) {
			others = append(others, filepath.Base(path))
		}
	}
	if len(others) > named {
		others = append(others[:named:named], fmt.Sprintf("and %d more", len(others)-named))
	}
	if len(others) > 0 {
		r.console.Warn(fmt.Sprintf("These files of %s are not taken for ranks: %s.", dir, strings.Join(others, ", ")))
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
