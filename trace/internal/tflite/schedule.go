package tflite

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// schedule says when each operator runs and each tensor is live, by TensorFlow Lite Micro's rule.
// Each operator takes a tick, and so does entering a subgraph, which is walked where it is called.
type schedule struct {
	*network
	file  *flatBuffer
	now   units.Nanos
	steps []step
	// lifetimes is indexed by the tensor's number.
	lifetimes []lifetime
	// callers are the subgraphs that are being walked.
	callers []int64
}

type step struct {
	*operator
	time units.Nanos
}

// lifetime includes both its ends. A tensor that nothing writes begins beforeStart, and one that
// nothing uses ends there too.
type lifetime struct{ first, last units.Nanos }

const beforeStart = -1

func newSchedule(n *network, file *flatBuffer) (*schedule, error) {
	s := &schedule{network: n, file: file, lifetimes: slices.Repeat([]lifetime{{beforeStart, beforeStart}}, len(n.tensors))}
	return s, s.walk(0)
}

func (s *schedule) walk(number int64) error {
	switch {
	case number >= int64(len(s.subgraphs)):
		return fmt.Errorf("an operator calls subgraph %d, and there are %d", number, len(s.subgraphs))
	case slices.Contains(s.callers, number):
		return fmt.Errorf("subgraph %d calls itself, so its tensors have no fixed lifetimes", number)
	case len(s.callers) > s.file.limits.Nesting:
		return s.file.limits.TooDeep("its subgraphs call each other deeper than")
	}
	s.callers = append(s.callers, number)
	graph := &s.subgraphs[number]
	s.write(graph.inputs)
	for i := range graph.operators {
		if err := s.run(&graph.operators[i]); err != nil {
			return err
		}
	}
	s.write(graph.outputs)
	s.callers = s.callers[:len(s.callers)-1]
	return s.file.err
}

func (s *schedule) run(op *operator) error {
	// A subgraph may be called many times, and each call makes its events anew.
	const eventBytes = 256
	s.now++
	s.steps = append(s.steps, step{op, s.now})
	s.write(op.outputs)
	if !s.file.visit(eventBytes) {
		return s.file.err
	}
	for _, callee := range op.callees() {
		s.now++
		if err := s.walk(callee); err != nil {
			return err
		}
	}
	s.keep(op.inputs)
	s.keep(op.outputs)
	return nil
}

// write makes tensors live from now, unless they have been before.
func (s *schedule) write(tensors []*tensor) {
	for _, t := range tensors {
		if t != nil && s.lifetimes[t.number].first == beforeStart {
			s.lifetimes[t.number].first = s.now
		}
	}
	s.keep(tensors)
}

// keep makes tensors last until now.
func (s *schedule) keep(tensors []*tensor) {
	s.file.visit(int64(len(tensors)))
	for _, t := range tensors {
		if t != nil {
			s.lifetimes[t.number].last = s.now
		}
	}
}
