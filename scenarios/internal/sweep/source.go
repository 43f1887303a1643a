package sweep

import (
	"cmp"
	"fmt"

	"github.com/allocsim/allocsim/internal/replayable"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/trace"
)

// Source is where a trace comes from: a file or a generator.
type Source struct {
	Path string
	// Generator is a SPEC, as in "churn:seed=2".
	Generator string
	// Name, if set, replaces the trace's own.
	Name   string
	Device *int
	// Repeats is an axis: how many times over the trace is replayed. Empty means once.
	Repeats []int
	// Opened, if set, is the trace at Path, which the caller has read already.
	Opened *trace.Trace
}

// String tells the source from every other.
func (s Source) String() string {
	text := cmp.Or(s.Path, s.Generator)
	if s.Device != nil {
		text += fmt.Sprintf(", device %d", *s.Device)
	}
	if len(s.Repeats) > 0 {
		text += fmt.Sprintf(", repeat %v", s.Repeats)
	}
	if s.Name != "" {
		text += fmt.Sprintf(", as %q", s.Name)
	}
	return text
}

func (s Source) repeats() []int {
	if len(s.Repeats) == 0 {
		return []int{1}
	}
	return s.Repeats
}

// name is the trace's name, as far as that is known without reading it.
func (s Source) name() string { return cmp.Or(s.Name, s.Generator, tracename.Of(s.Path)) }

func repeatedName(name string, times int) string {
	if times == 1 {
		return name
	}
	return fmt.Sprintf("%s x%d", name, times)
}

// open reads the source once, and returns a trace for each of its repeats.
func (s Source) open(limits trace.Limits) ([]*trace.Trace, error) {
	read, err := s.read(limits)
	if err != nil {
		return nil, err
	}
	if err := replayable.Check(read); err != nil {
		return nil, err
	}
	if s.Name != "" {
		named := *read
		named.Name, read = s.Name, &named
	}
	var traces []*trace.Trace
	for _, times := range s.repeats() {
		repeated := read
		if times > 1 {
			if repeated, err = read.Repeat(times); err != nil {
				return nil, err
			}
			repeated.Name = repeatedName(read.Name, times)
		}
		traces = append(traces, repeated)
	}
	return traces, nil
}

func (s Source) read(limits trace.Limits) (*trace.Trace, error) {
	switch {
	case s.Opened != nil:
		return s.Opened, nil
	case s.Generator != "":
		return trace.Generate(s.Generator)
	}
	return trace.Open(s.Path, trace.Options{Device: s.Device, Limits: limits})
}

// nameApart names the files that would share a name by as much of their paths as differs.
func nameApart(sources []Source) error {
	var unnamed []*Source
	given := map[string]Source{}
	for i := range sources {
		s := &sources[i]
		if other, taken := given[s.Name]; taken && s.Path != other.Path {
			return fmt.Errorf("%s and %s are both named %q", cmp.Or(other.Path, other.Generator), cmp.Or(s.Path, s.Generator), s.Name)
		}
		if s.Name != "" {
			given[s.Name] = *s
		} else if s.Path != "" {
			unnamed = append(unnamed, s)
		}
	}
	names := tracename.Apart(study.Map(unnamed, func(s *Source) string { return s.Path }))
	for _, s := range unnamed {
		s.Name = names[s.Path]
	}
	return nil
}
