// Package leak finds the steps of a trace, and the source lines whose live bytes grow with each.
//
// A line is judged by its floor: the least that it holds during a step, which leaves out whatever a
// step makes and frees again. A leak's floor rises after the warm-up, keeps rising to the end, and is
// never given back.
package leak

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const (
	// warmUp is the steps in which optimizer state, workspaces and caches may still appear.
	warmUp = 2
	// mostFloors is how many floors are kept for each line; a long trace has one for several steps.
	mostFloors = 128
	// A line that would take more than patience steps to double the job's memory is no leak.
	patience = 10_000
)

// Report is the steps of a trace and its leaks, fastest first.
type Report struct {
	// Starts are the events at which the steps begin.
	Starts []int64
	Leaks  []Leak
}

// StepAt returns the step of an event, counted from 1.
func (r *Report) StepAt(event int64) int64 {
	begun, _ := slices.BinarySearch(r.Starts, event+1)
	return int64(max(begun, 1))
}

// Leak is a line whose live bytes grow.
type Leak struct {
	// Source is the line, or "" for the blocks that have no stack.
	Source  string
	PerStep units.Bytes
	// Kept are the line's blocks from the steps that are still live at the end, oldest first.
	Kept []origin.Block
}

// level is the live bytes of a line, or of all.
type level struct {
	source      string
	live, floor units.Bytes
	floors      []units.Bytes
}

func (l *level) add(bytes units.Bytes) {
	l.live += bytes
	l.floor = min(l.floor, l.live)
}

// growth returns by how much the floor rose, or 0 unless it rose as a leak's does.
func (l *level) growth() units.Bytes {
	f, n := l.floors, len(l.floors)-1
	total := f[n] - f[0]
	var rises []units.Bytes
	for i := range n {
		if f[i+1] > f[i] {
			rises = append(rises, f[i+1]-f[i])
		} else if 4*(f[i]-f[i+1]) > total {
			return 0
		}
	}
	if released := l.live < f[n]-total/2; released || len(rises) < 3 || 3*len(rises) < n {
		return 0
	}
	// It must rise both early and late. Inputs of varying length can leave either short, so it will also
	// do that every step adds something, and most of them a fair part.
	slices.Sort(rises)
	third, eachStep := max(n/3, 1), len(rises) == n && rises[(n-1)/2] >= total/units.Bytes(4*n)
	if early, late := f[third]-f[0], f[n]-f[n-third]; min(early, late) < total/12 && !eachStep {
		return 0
	}
	return max(total, 0)
}

// tally follows the lines through the steps.
type tally struct {
	sources *origin.Sources
	total   level
	lines   []*level
	byName  map[string]*level
	byStack []*level
	// requests and frees count those after the warm-up, and stacks marks who made the requests.
	requests, frees int
	stacks          []bool
	// preexisting counts the live blocks from before the steps, such as a model's weights.
	preexisting int
}

func (t *tally) lineOf(b *origin.Block) *level {
	if t.byStack[b.Stack] == nil {
		name := t.sources.Line(b.Stack)
		if t.byName[name] == nil {
			t.byName[name] = &level{source: name, floors: make([]units.Bytes, len(t.total.floors))}
			t.lines = append(t.lines, t.byName[name])
		}
		t.byStack[b.Stack] = t.byName[name]
	}
	return t.byStack[b.Stack]
}

func (t *tally) add(b *origin.Block, bytes units.Bytes) {
	if t.total.add(bytes); !b.Filler {
		t.lineOf(b).add(bytes)
	}
}

// follow passes the events up to last, and keeps the floors of that stretch if it counts.
func (t *tally) follow(c *origin.Cursor, last int64, counts bool) {
	for c.Next(last) {
		if b := c.Request(); b != nil && b.Held {
			if t.add(b, b.Size); counts {
				t.requests, t.stacks[b.Stack] = t.requests+1, true
			}
		} else if b := c.Freed(); b != nil {
			if t.add(b, -b.Size); counts {
				t.frees++
			}
		}
	}
	for _, l := range append([]*level{&t.total}, t.lines...) {
		if counts {
			l.floors = append(l.floors, l.floor)
		}
		l.floor = l.live
	}
}

// Find looks at the events up to and including last.
func Find(t *trace.Trace, sources *origin.Sources, last int64) (report Report, err error) {
	starts, marked, err := findSteps(t, last)
	if report.Starts = starts; len(starts) < leastSteps {
		return report, err
	}
	c := origin.Start(t)
	tally := tally{sources: sources, byName: map[string]*level{}, byStack: make([]*level, len(t.Stacks)+1), stacks: make([]bool, len(t.Stacks)+1)}
	for i := range c.Blocks {
		if b := &c.Blocks[i]; b.Held {
			tally.add(b, b.Size)
		}
	}
	// With few steps, the second is the first to count: its floor already has what the first left.
	first, stride := min(warmUp, len(starts)-leastSteps+1), len(starts)/mostFloors+1
	tally.follow(c, starts[first]-1, false)
	tally.preexisting = len(slices.DeleteFunc(slices.Clone(c.Blocks), func(b origin.Block) bool { return !b.Held || b.Event >= starts[0] }))
	for step := first + stride; step < len(starts); step += stride {
		tally.follow(c, starts[step]-1, true)
	}
	tally.follow(c, last, false)
	if err := c.Close(); err != nil || !marked && !tally.isLoop(t, c.Event, len(tally.total.floors)*stride) {
		return report, err
	}
	floors := tally.total.floors
	steps, overall := units.Bytes((len(floors)-1)*stride), floors[len(floors)-1]-floors[0]
	for _, line := range tally.lines {
		// A line that only takes over what others give up does not make the job grow.
		if growth := line.growth(); growth > 0 && overall >= growth/2 && growth/steps >= t.Summary.PeakRequested/patience {
			report.Leaks = append(report.Leaks, Leak{Source: line.source, PerStep: max(growth/steps, 1), Kept: tally.kept(c, line, starts[0])})
		}
	}
	slices.SortStableFunc(report.Leaks, func(a, b Leak) int { return cmp.Compare(b.PerStep, a.PerStep) })
	return report, nil
}

func (t *tally) kept(c *origin.Cursor, line *level, since int64) (kept []origin.Block) {
	for i := range c.Blocks {
		if b := &c.Blocks[i]; b.Held && !b.Filler && b.Event >= since && t.lineOf(b) == line {
			kept = append(kept, *b)
		}
	}
	slices.SortFunc(kept, func(a, b origin.Block) int { return cmp.Compare(a.Event, b.Event) })
	return kept
}

// isLoop tells the steps of a job from the layers of a model, which also repeat, and whose memory
// rightly grows while the model is loaded or run forward.
func (t *tally) isLoop(job *trace.Trace, last *trace.Event, steps int) bool {
	if t.frees == 0 || last.Failed && !t.stacks[last.Stack] {
		return false // the blocks were only loaded, or the job had left the loop when it failed
	}
	var deep, shallow [][]trace.Frame
	for i, stack := range job.Stacks {
		if t.stacks[i+1] && len(stack) > 1 {
			deep = append(deep, stack)
		} else if t.stacks[i+1] && len(stack) == 1 && stack[0].Line > 0 {
			shallow = append(shallow, stack)
		}
	}
	if len(deep) > 0 {
		return !walksLayers(outerFrames(deep)) && slices.ContainsFunc(deep, func(stack []trace.Frame) bool { return !loadsModel(stack) })
	}
	// A step frees most of its blocks, and a layer in training keeps most. A layer in inference keeps few
	// too, but has no line of its own outside the model.
	kept := t.requests - t.frees
	if kept <= t.requests/4 && slices.ContainsFunc(shallow, func(stack []trace.Frame) bool { return !walksLayers(stack) }) {
		return true
	}
	// Without lines, the signs of a step are that it keeps very few blocks, and makes a request for
	// each of the weights. Layers have several weights each, and use only their own.
	return kept <= max(2*steps, t.requests/25) && (t.requests >= steps*t.preexisting || t.preexisting < 4*steps)
}

// outerFrames returns the outer frames that all of some stacks have in common.
func outerFrames(stacks [][]trace.Frame) []trace.Frame {
	shared := stacks[0]
	for _, stack := range stacks {
		n := 0
		for n < min(len(shared), len(stack)) && shared[len(shared)-1-n] == stack[len(stack)-1-n] {
			n++
		}
		shared = shared[len(shared)-n:]
	}
	return shared
}

// loadsModel reports whether a frame is of a function in which PyTorch builds, copies, moves or loads a model.
func loadsModel(frames []trace.Frame) bool {
	return slices.ContainsFunc(frames, func(f trace.Frame) bool {
		return slices.Contains([]string{"__init__", "deepcopy", "_apply", "load_state_dict", "from_pretrained"}, f.Function)
	})
}

// walksLayers reports whether a frame is of a function that loads or runs a model, layer by layer.
func walksLayers(frames []trace.Frame) bool {
	return loadsModel(frames) || slices.ContainsFunc(frames, func(f trace.Frame) bool { return f.Function == "forward" })
}
