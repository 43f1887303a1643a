// Package tflite reads a TensorFlow Lite model as the trace of one inference.
//
// The blocks are the tensors that TensorFlow Lite Micro plans, with the sizes and lifetimes that it
// gives them. Each operator is a piece of compute. Weights stay in the file: they are traffic.
package tflite

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/tensorid"
	"github.com/allocsim/allocsim/trace/internal/allocator"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// alignment is what TensorFlow Lite Micro rounds each size up to.
const alignment = 16

const notTheArena = "The figures are of planned tensors alone, and a TensorFlow Lite Micro arena needs more: they leave out the kernels' " +
	"scratch buffers, variables, the interpreter's records, per-channel quantisation data and what start-up takes."

// Detect reports whether a file has a model's signature.
func Detect(head []byte) bool { return len(head) >= 8 && string(head[4:8]) == "TFL3" }

// Read returns the trace of a model.
func Read(in *infile.File, _ *int) (*model.Header, model.Source, error) {
	data, err := infile.Scan(in, io.ReadAll)
	if err != nil {
		return nil, nil, err
	}
	file := newFlatBuffer(data, in.Limits)
	n, err := decode(file)
	if err != nil {
		return nil, nil, err
	}
	s, err := newSchedule(n, file)
	if err != nil {
		return nil, nil, err
	}
	source, uncounted, err := s.events()
	header := &model.Header{Clock: model.TickClock, Warnings: s.warnings(uncounted), Recorded: model.Recorded{
		Policies: []string{allocator.TFLM}, Profile: allocator.ModelProfile, Unverifiable: "a model holds no addresses that a real allocator gave",
	}}
	return header, source, cmp.Or(file.err, err)
}

// events lists, for each tick, the tensors that begin, the operator, and the tensors that end.
// It also counts, by name, the operators whose arithmetic is unknown.
func (s *schedule) events() (_ model.Source, uncounted map[string]int, _ error) {
	beginning, ending := map[units.Nanos][]*tensor{}, map[units.Nanos][]*tensor{}
	for _, t := range s.tensors {
		if life := s.lifetimes[t.number]; t.planned() {
			beginning[life.first], ending[life.last] = append(beginning[life.first], t), append(ending[life.last], t)
		}
	}
	w := writer{slotOf: map[*tensor]model.Slot{}, uncounted: map[string]int{}, file: s.file}
	next := 0
	for now := units.Nanos(beforeStart); now <= s.now; now++ {
		for _, t := range beginning[now] {
			if err := w.begin(t, now); err != nil {
				return nil, nil, err
			}
		}
		if next < len(s.steps) && s.steps[next].time == now {
			w.compute(s.steps[next], next)
			next++
		}
		for _, t := range ending[now] {
			w.end(t, now+1)
		}
	}
	return w.out.Source(), w.uncounted, nil
}

// writer turns the steps of a schedule into events.
type writer struct {
	out   input.Batcher
	file  *flatBuffer
	slots slots.Pool[model.Slot]
	// slotOf has the live tensors, and fixed those of them that the offline plan places.
	slotOf    map[*tensor]model.Slot
	fixed     []*tensor
	uncounted map[string]int
}

func (t *tensor) size() units.Bytes { return t.bytes.RoundUp(alignment) }

func (w *writer) begin(t *tensor, now units.Nanos) error {
	w.slotOf[t] = w.slots.Take()
	e := model.Event{Op: model.Alloc, Time: now, Slot: w.slotOf[t], Size: t.size(), Alignment: alignment}
	if t.offset >= 0 && w.file.visit(int64(len(w.fixed))) {
		if t.offset%alignment != 0 {
			return fmt.Errorf("its offline plan puts tensor %.80q at offset %d, which is no multiple of %d", t.name, int64(t.offset), alignment)
		}
		for _, other := range w.fixed {
			if t.offset < other.offset+other.size() && other.offset < t.offset+t.size() {
				return fmt.Errorf("its offline plan lets tensors %.80q and %.80q overlap while both are live, so they cannot be placed again: "+
					"give the model without that plan", other.name, t.name)
			}
		}
		w.fixed, e.Pinned, e.Address = append(w.fixed, t), true, units.Address(t.offset)
	}
	w.out.AddNamed(e, tensorid.Format(t.number, t.name))
	return nil
}

func (w *writer) compute(s step, number int) {
	work, counted := s.cost()
	if !counted {
		w.uncounted[s.String()]++
	}
	work.Name = fmt.Sprintf("%02d %v", number, s.kind)
	for _, t := range slices.Concat(s.inputs, s.outputs) {
		if slot, live := w.slotOf[t]; live {
			work.Buffers = append(work.Buffers, slot)
		}
	}
	w.out.AddWork(model.Event{Op: model.Compute, Time: s.time}, work)
	// The interpreter goes on only when an operator has ended.
	w.out.Add(model.Event{Op: model.Sync, Time: s.time})
}

func (w *writer) end(t *tensor, now units.Nanos) {
	w.out.Add(model.Event{Op: model.Free, Time: now, Slot: w.slotOf[t]})
	w.slots.Give(w.slotOf[t])
	delete(w.slotOf, t)
	if t.offset >= 0 {
		w.fixed = slices.DeleteFunc(w.fixed, func(other *tensor) bool { return other == t })
	}
}

func (s *schedule) warnings(uncounted map[string]int) []string {
	warnings := []string{notTheArena}
	if len(uncounted) > 0 {
		var names []string
		for _, name := range slices.Sorted(maps.Keys(uncounted)) {
			names = append(names, fmt.Sprintf("%s (%d)", name, uncounted[name]))
		}
		warnings = append(warnings, "The arithmetic of these operators cannot be counted, so they cost only their traffic, and time and energy may be too low: "+
			strings.Join(names, ", ")+".")
	}
	if slices.ContainsFunc(s.steps, func(s step) bool { return s.code == opIf || s.code == opWhile }) {
		warnings = append(warnings, "What IF and WHILE run depends on the data, so both branches of an IF, and one round of a WHILE, are counted.")
	}
	if slices.ContainsFunc(s.tensors, func(t *tensor) bool { return t.planned() && t.offset >= 0 }) {
		warnings = append(warnings, "The model has an offline plan. The baseline keeps its offsets; other policies place those tensors anew.")
	}
	return warnings
}
