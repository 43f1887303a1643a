package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/report"
	"github.com/allocsim/allocsim/scenarios/internal/scenariofile"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Experiment is a scenario that has been read and checked. Nothing is replayed until it is run.
type Experiment struct {
	// Name and Question are the scenario's.
	Name, Question string
	// Baseline is the SPEC that the other policies are set against; if empty, the recorded allocator.
	Baseline string
	// Warnings concern the scenario as a whole, such as a policy that it lists twice.
	Warnings []string
	// Options may be changed until Run, all but MaxRuns, which has been applied.
	Options Options
	// Formats are those of the result folder's figures; if none, PNG and SVG.
	Formats report.Formats
	// OptionName, if set, renames options in the rows' messages. A command line would turn "Limit" into "--limit".
	OptionName func(field string) string

	grid *sweep.Grid
	// file is the scenario's, if it has one.
	file string
	// about, if set, replaces what the result folder would say of a scenario.
	about *result.About
}

// Load reads a scenario file. It opens no trace.
func Load(file string, overrides Overrides, opts Options) (*Experiment, error) {
	grid, err := scenariofile.Read(file, opts.maxRuns())
	if err != nil {
		return nil, err
	}
	return resolve(&Experiment{Options: opts, grid: grid, file: file}, overrides)
}

// Input is a trace for [Compare].
type Input struct {
	// Path is the file. It may be empty for an Opened trace that has none, which then goes by its Name.
	Path string
	// Opened is the trace, if the caller has read it already.
	Opened *trace.Trace
}

// Compare makes an experiment of some traces, with no settings but the overrides. They must name a
// policy. The report gives command as the way to run it again.
func Compare(inputs []Input, command string, overrides Overrides, opts Options) (*Experiment, error) {
	if len(inputs) == 0 || len(overrides.Policies) == 0 {
		return nil, hint.Usagef("a comparison needs a trace and a policy")
	}
	sources := make([]sweep.Source, len(inputs))
	for i, in := range inputs {
		if sources[i] = (sweep.Source{Path: in.Path, Opened: in.Opened}); in.Path != "" {
			continue
		}
		if in.Opened == nil || in.Opened.Name == "" {
			return nil, hint.Usagef("input %d needs a Path, or an Opened trace that has a Name", i)
		}
		// The hash keeps two traces of one name from passing for one file that was given twice.
		sources[i].Path, sources[i].Name = in.Opened.Name+" "+in.Opened.Hash, in.Opened.Name
	}
	title := tracename.List(study.Map(sources, func(s sweep.Source) string { return cmp.Or(s.Name, s.Path) }))
	grid := &sweep.Grid{Name: "compare " + title, Sources: sources}
	return resolve(&Experiment{Options: opts, grid: grid, about: &result.About{Title: title, Command: command}}, overrides)
}

func resolve(e *Experiment, overrides Overrides) (_ *Experiment, err error) {
	if err := overrides.apply(e.grid); err != nil {
		return nil, err
	}
	if e.Warnings, err = e.grid.Resolve(e.Options.maxRuns()); err != nil {
		return nil, err
	}
	e.Name, e.Question = e.grid.Name, e.grid.Question
	if e.grid.Baseline.Name() != "" {
		e.Baseline = e.grid.Baseline.String()
	}
	return e, nil
}

// Len returns the number of runs, in all shards together. KV caches whose sizes are not given count
// as one size until Run has chosen them.
func (e *Experiment) Len() int { return e.grid.Len() }

// Run replays the experiment, and returns its rows as the function [Run] describes them.
func (e *Experiment) Run(ctx context.Context) ([]result.Run, error) {
	lock, err := sweep.Folder{Dir: e.Options.Out}.Lock((*sweep.Shard)(e.Options.Shard))
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	return e.run(ctx)
}

func (e *Experiment) how() sweep.Options {
	opts := e.Options
	return sweep.Options{Jobs: opts.Jobs, Limits: opts.Limits, Progress: opts.Progress, OptionName: e.OptionName, Replayer: opts.Replayer}
}

// run is Run for a caller that holds the folder's lock.
func (e *Experiment) run(ctx context.Context) ([]result.Run, error) {
	opts := e.Options
	if kv := e.grid.KV; kv != nil && len(kv.Pools) == 0 {
		opts.begin("choosing sizes", 0)
		if err := e.grid.ChoosePools(ctx, opts.Limits); err != nil {
			return nil, err
		}
	}
	if opts.Out == "" {
		if opts.Shard != nil {
			return nil, hint.Usagef("shards share a result folder, so %s needs %s", hint.Shard, hint.Out)
		}
		opts.begin("runs", e.Len())
		return sweep.Rows(ctx, e.grid, e.how())
	}
	folder, err := e.folder()
	if err != nil {
		return nil, err
	}
	runs, err := e.write(ctx, folder)
	if _, refused := errors.AsType[*sweep.ForeignFolderError](err); err != nil && !refused && sweep.HasRuns(folder.Dir) {
		err = fmt.Errorf("%w\nFinished runs are kept in %s; the same command resumes from them", cmp.Or(context.Cause(ctx), err), folder.Dir)
	}
	return runs, err
}

func (e *Experiment) write(ctx context.Context, folder sweep.Folder) ([]result.Run, error) {
	if e.Options.Shard != nil {
		shard := sweep.Shard(*e.Options.Shard)
		from, to := shard.Range(e.Len())
		e.Options.begin("runs", to-from)
		return sweep.WriteShard(ctx, e.grid, shard, folder, e.how())
	}
	e.Options.begin("runs", e.Len())
	runs, err := sweep.Write(ctx, e.grid, folder, e.how())
	if err != nil {
		return nil, err
	}
	e.Options.begin("drawing plots", 0)
	return runs, report.Options{Formats: e.Formats}.Write(folder.Dir)
}

func (e *Experiment) folder() (folder sweep.Folder, err error) {
	folder = sweep.Folder{Dir: e.Options.Out, Force: e.Options.Force}
	if safefile.Same(e.file, filepath.Join(folder.Dir, sweep.ScenarioFile)) && !sweep.IsResultFolder(folder.Dir) {
		return folder, hint.Errorf("the resolved scenario would replace %s: choose another folder with %s", e.file, hint.Out)
	}
	folder.Description, err = scenariofile.Describe(e.grid, folder.Dir)
	folder.About = *cmp.Or(e.about, &folder.About)
	folder.About.Baseline = e.Baseline
	return folder, err
}

// Overrides replace a scenario's settings. An empty list or a nil pointer leaves the setting alone.
type Overrides struct {
	Policies []policies.Spec
	// Baseline must be one of the policies that are run.
	Baseline *policies.Spec
	// Hardware names shipped profiles or files.
	Hardware   []string
	Capacities []Capacity
	// A limit of sim.NoLimit lifts the trace's.
	Limits []units.Bytes
	Spills []sim.Spill
	// Repeats applies to every trace, and Device to every trace that is a file.
	Repeats []int
	Device  *int

	Check, KeepGoing, Repack, Allocations *bool
}

// Capacity is the memory that the driver can give. Set at most one field; with none, it is the device's.
type Capacity struct {
	Size units.Bytes
	// Multiple is of the trace's lower bound, as in 1.05.
	Multiple float64
	// Smallest asks for the least at which each policy completes.
	Smallest bool
}

// choice checks a capacity by the rules for one in a scenario file.
func (c Capacity) choice() (parse.CapacityChoice, error) {
	if c == (Capacity{}) {
		return parse.CapacityChoice{}, nil
	}
	choice, err := parse.Capacity(parse.CapacityChoice(c).String())
	if err == nil && Capacity(choice) != c {
		err = errors.New("a capacity is a size, a multiple or the smallest, and only one of them")
	}
	return choice, err
}

func (o Overrides) apply(grid *sweep.Grid) error {
	hardware := make([]sweep.Hardware, len(o.Hardware))
	for i, name := range o.Hardware {
		var err error
		if hardware[i], err = sweep.LoadHardware(name); err != nil {
			return err
		}
	}
	capacities := make([]parse.CapacityChoice, len(o.Capacities))
	for i, capacity := range o.Capacities {
		var err error
		if capacities[i], err = capacity.choice(); err != nil {
			return err
		}
	}
	replace(&grid.Hardware, hardware)
	if grid.KV != nil {
		return o.applyKV(grid.KV)
	}
	replace(&grid.Policies, o.Policies)
	if grid.CheckBaseline() != nil {
		grid.Baseline = policies.Spec{} // it went with the policies that were replaced
	}
	grid.Baseline = *cmp.Or(o.Baseline, &grid.Baseline)
	replace(&grid.Capacities, capacities)
	replace(&grid.Limits, o.Limits)
	replace(&grid.Spills, o.Spills)
	grid.Check = *cmp.Or(o.Check, &grid.Check)
	grid.KeepGoing = *cmp.Or(o.KeepGoing, &grid.KeepGoing)
	grid.Repack = *cmp.Or(o.Repack, &grid.Repack)
	grid.Allocations = *cmp.Or(o.Allocations, &grid.Allocations)
	if o.Device != nil && !slices.ContainsFunc(grid.Sources, func(s sweep.Source) bool { return s.Generator == "" }) {
		return hint.Usagef("%s picks a device of a trace file, and the scenario has only generators", hint.Device)
	}
	for i := range grid.Sources {
		source := &grid.Sources[i]
		replace(&source.Repeats, o.Repeats)
		if source.Generator == "" {
			source.Device = cmp.Or(o.Device, source.Device)
		}
	}
	if err := cmp.Or(grid.CheckSpills(), grid.CheckBaseline()); err != nil {
		return hint.Usage(err)
	}
	return nil
}

func replace[T any](axis *[]T, given []T) {
	if len(given) > 0 {
		*axis = given
	}
}
