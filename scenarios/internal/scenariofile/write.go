package scenariofile

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
)

// heading also tells Read that the file may be large.
const heading = "# The scenario that made this folder, with its patterns and option lists expanded.\n\n"

// rerun is the same for every way of starting a scenario, since it is stored in the tables.
const rerun = "simulate run " + sweep.ScenarioFile + " --out .   # in the result folder"

type document struct {
	Version     int           `toml:"version"`
	Name        string        `toml:"name"`
	Question    string        `toml:"question,omitempty"`
	Hardware    []string      `toml:"hardware,omitempty"`
	Capacity    []string      `toml:"capacity,omitempty"`
	Limit       []string      `toml:"limit,omitempty"`
	Spill       []sim.Spill   `toml:"spill,omitempty"`
	Baseline    string        `toml:"baseline,omitempty"`
	Repack      bool          `toml:"repack,omitempty"`
	Check       bool          `toml:"check,omitempty"`
	KeepGoing   bool          `toml:"keep_going,omitempty"`
	Allocations bool          `toml:"allocations,omitempty"`
	Traces      []traceTable  `toml:"trace"`
	Policies    []policyTable `toml:"policy"`
}

type traceTable struct {
	Path      string `toml:"path,omitempty"`
	Generator string `toml:"generator,omitempty"`
	Name      string `toml:"name,omitempty"`
	Device    *int   `toml:"device,omitempty"`
	Repeat    []int  `toml:"repeat,omitempty"`
}

type policyTable struct {
	Use string `toml:"use"`
}

// Describe returns what the result folder dir says of a resolved grid: its title, and the scenario
// that runs it again from there.
func Describe(grid *sweep.Grid, dir string) (sweep.Description, error) {
	doc := document{
		Version: version, Name: grid.Name, Question: grid.Question, Spill: grid.Spills,
		Repack: grid.Repack, Check: grid.Check, KeepGoing: grid.KeepGoing, Allocations: grid.Allocations,
	}
	if grid.Baseline.Name() != "" {
		doc.Baseline = grid.Baseline.String()
	}
	for _, h := range grid.Hardware {
		if h.Path == "" {
			doc.Hardware = append(doc.Hardware, h.Profile.Name)
		} else {
			doc.Hardware = append(doc.Hardware, seenFrom(dir, h.Path))
		}
	}
	for _, capacity := range grid.Capacities {
		doc.Capacity = append(doc.Capacity, capacity.String())
	}
	for _, limit := range grid.Limits {
		doc.Limit = append(doc.Limit, parse.FormatLimit(limit))
	}
	for _, s := range grid.Sources {
		doc.Traces = append(doc.Traces, traceTable{
			Path: seenFrom(dir, s.Path), Generator: s.Generator, Name: s.Name, Device: s.Device, Repeat: s.Repeats,
		})
	}
	for _, spec := range grid.Policies {
		doc.Policies = append(doc.Policies, policyTable{Use: spec.String()})
	}
	text, err := toml.Marshal(doc)
	if grid.KV != nil {
		text, err = kvText(doc, grid, dir)
	}
	if err != nil {
		return sweep.Description{}, fmt.Errorf("write the resolved scenario: %w", err)
	}
	return sweep.Description{
		About:    result.About{Title: grid.Name, Question: grid.Question, Command: rerun, Baseline: doc.Baseline},
		Scenario: heading + string(text),
	}, nil
}

// seenFrom spells a path for a scenario in dir. It is relative, so that a project can be moved
// with its results, unless the two have only the root in common.
func seenFrom(dir, path string) string {
	if path == "" {
		return ""
	}
	dir, path = physical(absolute(dir)), absolute(path)
	path = filepath.Join(physical(filepath.Dir(path)), filepath.Base(path)) // a link keeps its name
	relative, err := filepath.Rel(dir, path)
	if err != nil || topFolder(dir) != topFolder(path) {
		return filepath.ToSlash(path)
	}
	if sweep.IsShipped(relative) {
		return "./" + relative
	}
	return filepath.ToSlash(relative)
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func topFolder(path string) string {
	_, below, _ := strings.Cut(filepath.ToSlash(path), "/")
	top, _, _ := strings.Cut(below, "/")
	return top
}
