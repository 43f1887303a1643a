package adviser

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

// sourceLine names the user's own line in a stack: the innermost frame of Python outside installed
// packages; failing that, of any Python; failing that, any frame with a line; or else nil.
func sourceLine(stack []trace.Frame) *string {
	for _, suits := range []func(trace.Frame) bool{
		func(f trace.Frame) bool { return pythonFile.MatchString(f.File) && !libraryFile.MatchString(f.File) },
		func(f trace.Frame) bool { return pythonFile.MatchString(f.File) },
		func(f trace.Frame) bool { return f.Line > 0 },
	} {
		if i := slices.IndexFunc(stack, suits); i >= 0 {
			return new(fmt.Sprintf("%s:%d in %s", stack[i].File, stack[i].Line, stack[i].Function))
		}
	}
	return nil
}
