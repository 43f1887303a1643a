package origin

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/allocsim/allocsim/trace"
)

var (
	// Stacks may hold C++ frames too. A notebook's cells have names of their own.
	pythonFile  = regexp.MustCompile(`\.(py|ipynb)$|^<(ipython|stdin|string)`)
	libraryFile = regexp.MustCompile(`(?i)(^|[/\\])((site|dist)-packages|lib(64)?[/\\]python[\d.]*|torch|torch_npu)[/\\]`)
)

// Sources names the place in the user's code of each stack of a trace. It is for one goroutine.
type Sources struct {
	stacks [][]trace.Frame
	// Many stacks share a file and many blocks a stack, so each is looked at once.
	ranks map[string]int
	lines []*[2]string
}

// SourcesOf returns the sources of a trace.
func SourcesOf(t *trace.Trace) *Sources {
	s := &Sources{stacks: t.Stacks, ranks: map[string]int{}, lines: make([]*[2]string, len(t.Stacks)+1)}
	s.lines[0] = &[2]string{}
	return s
}

// Line names the user's own line in a stack: the innermost frame of Python outside installed
// packages; failing that, of any Python; then any frame with a line; then a profile's operator; or else "".
func (s *Sources) Line(stack int32) string { return s.find(stack)[0] }

// Caller names the line that called that of a stack, if other lines call it too: a helper that
// allocates for the whole program says little by itself. Otherwise it returns "".
func (s *Sources) Caller(stack int32) string {
	own := s.find(stack)
	for other := range s.lines {
		if lines := s.find(int32(other)); lines[0] == own[0] && lines[1] != own[1] && lines[1] != "" {
			return own[1]
		}
	}
	return ""
}

// find returns the line of a stack, and the next one outwards that is of the same kind.
func (s *Sources) find(stack int32) *[2]string {
	if s.lines[stack] != nil {
		return s.lines[stack]
	}
	lines, frames, best := &[2]string{}, s.stacks[stack-1], 1
	for _, f := range frames {
		best = max(best, s.rank(f))
	}
	if len(frames) == 1 && frames[0].File == "" && frames[0].Line == 0 {
		lines[0] = frames[0].Function // a profile's operator
	}
	for n := range lines {
		if i := slices.IndexFunc(frames, func(f trace.Frame) bool { return s.rank(f) == best }); i >= 0 {
			f := frames[i]
			lines[n], frames = fmt.Sprintf("%s:%d in %s", f.File, f.Line, f.Function), frames[i+1:]
		}
	}
	s.lines[stack] = lines
	return lines
}

// rank is higher for a frame that tells the user more, and 0 for one that tells nothing.
func (s *Sources) rank(f trace.Frame) int {
	const withLine, python, own = 1, 2, 3
	rank, known := s.ranks[f.File]
	if !known {
		if pythonFile.MatchString(f.File) {
			if rank = own; libraryFile.MatchString(f.File) {
				rank = python
			}
		}
		s.ranks[f.File] = rank
	}
	if rank == 0 && f.Line > 0 {
		return withLine
	}
	return rank
}
