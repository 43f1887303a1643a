package message

import (
	"regexp"
	"strings"
)

// opening matches, in squeezed text, the words with which PyTorch's message or XLA's dump may begin.
var opening = phrase(`(CUDA|HIP|XPU|NPU|MLU|MUSA) out of memory|` + requestWords + `|(ran out of memory trying to allocate)`)

// tailLength is more than any opening takes.
const tailLength = 40

// process is one of those whose lines a launcher has mixed into a log.
type process struct {
	// source is the innermost line of the user's own in the latest traceback.
	source string
	// tail is the end of the squeezed text so far, in which an opening may have begun. tailLine and
	// tailOrigin are those of its last line.
	tail       string
	tailLine   int
	tailOrigin origin
	// At most one of these is set: the error whose lines are still being read.
	torch *passage
	dump  *dump
}

var requestedBy = regexp.MustCompile(`requested by op ([\w./:-]+)`)

// takeErrors adds a line to the error that is being read, and begins those that open in it.
func (r *reader) takeErrors(p *process, line string, from origin) {
	text, taken := p.tail+squeeze(p.tail, line), len(p.tail)
	if len(text) == taken {
		return
	}
	var openings [][]int
	if strings.Contains(text, "outofmemory") || strings.Contains(text, requestWords) {
		openings = opening.FindAllStringSubmatchIndex(text, -1)
	}
	for _, at := range openings {
		if at[1] <= len(p.tail) {
			continue
		}
		r.extend(p, text[taken:max(taken, at[0])])
		taken = max(taken, at[0])
		if text[at[0]:at[1]] == requestWords && p.torch != nil && !strings.Contains(p.torch.text, requestWords) {
			continue
		}
		r.end(p)
		number, by := r.line, from
		if taken = at[0]; taken < len(p.tail) {
			number, by = p.tailLine, p.tailOrigin
		}
		if at[4] >= 0 {
			p.dump = newDump(number, by)
		} else {
			p.torch = newPassage(number, by, text[at[0]:max(at[0], at[3])], p.source)
		}
	}
	if p.dump != nil && strings.Contains(line, "requested by op") {
		if found := requestedBy.FindStringSubmatch(line); found != nil { // JAX names no operator.
			p.dump.Source, p.dump.Job.TensorFlow = found[1], true
		}
	}
	r.extend(p, text[taken:])
	p.tail, p.tailLine, p.tailOrigin = text[max(len(text)-tailLength, 0):], r.line, from
}

func (r *reader) extend(p *process, text string) {
	if p.torch != nil && p.torch.extend(text) || p.dump != nil && p.dump.extend(text) {
		r.end(p)
	}
}

// end keeps the error that was being read, if any.
func (r *reader) end(p *process) {
	if p.torch != nil {
		r.keep(p.torch.finish())
	} else if p.dump != nil {
		r.keep(p.dump.finish(), p.dump.from)
	}
	p.torch, p.dump = nil, nil
}
