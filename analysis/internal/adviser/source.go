package adviser

import (
	"fmt"
	"regexp"

	"github.com/allocsim/allocsim/trace"
)

var (
	// Stacks may hold C++ frames too. A notebook's cells have names of their own.
	pythonFile  = regexp.MustCompile(`\.(py|ipynb)$|^<(ipython|stdin|string)`)
	libraryFile = regexp.MustCompile(`(?i)(^|[/\\])((site|dist)-packages|lib(64)?[/\\]python[\d.]*|torch|torch_npu)[/\\]`)
)

// sourceLines finds the user's own line in each stack, once.
type sourceLines struct {
	trace *trace.Trace
	found map[int32]*string
}

func (s *sourceLines) of(stack int32) *string {
	line, known := s.found[stack]
	if known || stack == 0 {
		return line
	}
	if frame, ok := ownFrame(s.trace.Stacks[stack-1]); ok {
		line = new(fmt.Sprintf("%s:%d in %s", frame.File, frame.Line, frame.Function))
	}
	if s.found == nil {
		s.found = map[int32]*string{}
	}
	s.found[stack] = line
	return line
}

// ownFrame returns the innermost frame of Python outside installed packages; failing that, of any
// Python; failing that, any frame with a line.
func ownFrame(stack []trace.Frame) (trace.Frame, bool) {
	for _, suits := range []func(trace.Frame) bool{
		func(f trace.Frame) bool { return pythonFile.MatchString(f.File) && !libraryFile.MatchString(f.File) },
		func(f trace.Frame) bool { return pythonFile.MatchString(f.File) },
		func(f trace.Frame) bool { return f.Line > 0 },
	} {
		for _, frame := range stack {
			if suits(frame) {
				return frame, true
			}
		}
	}
	return trace.Frame{}, false
}
