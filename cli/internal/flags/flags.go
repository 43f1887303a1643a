package flags

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/replayable"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// AddJSON adds --json.
func AddJSON(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON")
}

// AddCheck adds --check.
func AddCheck(cmd *cobra.Command, check *bool) {
	cmd.Flags().BoolVar(check, "check", false, "test every placement with the independent checker")
}

// AddForce adds --force.
func AddForce(cmd *cobra.Command, force *bool) {
	cmd.Flags().BoolVar(force, "force", false, "write into a folder that holds something else")
}

// Jobs is --jobs.
type Jobs struct{ Values[int] }

// Add adds the flag to a command.
func (f *Jobs) Add(cmd *cobra.Command) {
	f.Define(cmd, "jobs", Once, parseJobs, "use `N` cores (default: all)")
}

// Count returns the number of cores to use.
func (f *Jobs) Count() int { return f.Or(runtime.GOMAXPROCS(0)) }

// parseJobs also holds the process to that many cores, since plotting and the garbage collector
// would otherwise take them all on a machine that the user shares.
func parseJobs(text string) (int, error) {
	jobs, err := parse.Count(text)
	if err == nil && jobs < runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(jobs)
	}
	return jobs, err
}

// Hardware is --hw.
type Hardware struct{ Values[string] }

// Add adds the flag to a command.
func (f *Hardware) Add(cmd *cobra.Command, arity Arity) {
	f.Define(cmd, "hw", arity, ParsePath, "hardware profile, `NAME|FILE` (default h200, or the nearest to the NPU that a file is for)")
	Complete(cmd, "hw", cobra.ShellCompDirectiveDefault, HardwareNames)
}

// HardwareNames lists the shipped profiles.
func HardwareNames() []string {
	return study.Map(hw.List(), func(p *hw.Profile) string { return p.Name })
}

// checkNames makes a name that nothing has wrong usage, where a bad file is a failure.
func (f *Hardware) checkNames() error {
	for _, name := range f.All {
		if _, missing := os.Stat(name); errors.Is(missing, fs.ErrNotExist) && !strings.ContainsAny(name, `./\`) {
			if _, err := hw.Load(name); err != nil {
				return hint.Usage(err)
			}
		}
	}
	return nil
}

// Profile returns the one profile given, or nil.
func (f *Hardware) Profile() (*hw.Profile, error) {
	if err := f.checkNames(); err != nil || !f.Given() {
		return nil, err
	}
	return hw.Load(f.All[0])
}

// Memory is --hw, --capacity and --limit: the memory that a replay has.
type Memory struct {
	Hardware Hardware
	Capacity Values[parse.CapacityChoice]
	Limit    Values[units.Bytes]
}

// Add adds the flags to a command.
func (f *Memory) Add(cmd *cobra.Command, arity Arity) {
	f.Hardware.Add(cmd, arity)
	usage := "memory that the driver can give: a `SIZE` such as 8GiB, or a multiple of the lower bound such as 1.05x"
	if arity == Repeated {
		usage += ", or smallest"
	}
	f.Capacity.Define(cmd, "capacity", arity, parse.Capacity, usage)
	f.Limit.Define(cmd, "limit", arity, parse.Limit,
		"the allocator's own cap, a `SIZE`, or none to lift the trace's")
}

// Config returns a run on t with this memory, still without its policy.
func (f *Memory) Config(t *trace.Trace) (sim.Config, error) {
	capacity := f.Capacity.Or(parse.CapacityChoice{})
	if capacity.Smallest {
		return sim.Config{}, hint.Usagef("this command needs a size or a multiple for --capacity; fit, compare and run find the smallest")
	}
	profile, err := f.Hardware.Profile()
	return sim.Config{Trace: t, Hardware: profile, Capacity: capacity.For(t.Summary.PeakDemand), Limit: f.Limit.Or(0)}, err
}

// Trace is the flags that say how a trace is read: --device, and the limits on input.
type Trace struct {
	device                         Values[int]
	decompressed                   Values[units.Bytes]
	nesting, pickleMemo, expansion Values[int]
}

// Add adds the flags. Call it last, since these are the flags that fewest users need.
func (f *Trace) Add(cmd *cobra.Command) {
	f.device.Define(cmd, "device", Once, parse.Device, "read device `N` of a file that holds several")
	f.decompressed.Define(cmd, "max-decompressed", Once, parse.Size, "let compressed input expand to this `SIZE`")
	f.nesting.Define(cmd, "max-nesting", Once, parse.Count, "let input nest `N` levels deep")
	f.pickleMemo.Define(cmd, "max-pickle-memo", Once, parse.Count, "let a pickle remember `N` objects")
	f.expansion.Define(cmd, "max-expansion", Once, parse.Count, "follow up to `N` references for each byte of input")
}

// Options returns what the flags ask of the reader.
func (f *Trace) Options() trace.Options {
	return trace.Options{Device: f.device.Pointer(), Limits: trace.Limits{
		Decompressed: f.decompressed.Or(0), Nesting: f.nesting.Or(0), PickleMemo: f.pickleMemo.Or(0), Expansion: f.expansion.Or(0),
	}}
}

// Read reads a trace, and leaves its warnings to the rows.
func (f *Trace) Read(c *console.Console, path string) (*trace.Trace, error) {
	return console.During(c, "reading "+path, func() (*trace.Trace, error) { return trace.Open(path, f.Options()) })
}

// Open reads a trace, and shows what its reader assumed.
func (f *Trace) Open(c *console.Console, path string) (*trace.Trace, error) {
	t, err := f.Read(c, path)
	if err == nil {
		c.Warn(t.Warnings...)
	}
	return t, err
}

// OpenToReplay is Open for the commands that need a history.
func (f *Trace) OpenToReplay(c *console.Console, path string) (*trace.Trace, error) {
	t, err := f.Open(c, path)
	if err != nil {
		return nil, err
	}
	return t, replayable.Check(t)
}

// Repeat is --repeat.
type Repeat struct{ Values[int] }

// Add adds the flag to a command.
func (f *Repeat) Add(cmd *cobra.Command, arity Arity) {
	f.Define(cmd, "repeat", arity, parse.Count, "play the trace `N` times over")
}

// Apply returns t, repeated if that was asked for.
func (f *Repeat) Apply(t *trace.Trace) (*trace.Trace, error) {
	if times := f.Or(1); times > 1 {
		return t.Repeat(times)
	}
	return t, nil
}

// Unrecorded is --outside and --request: the sizes that a recording may not show.
type Unrecorded struct{ Outside, Request Values[units.Bytes] }

// Add adds the flags to a command.
func (f *Unrecorded) Add(cmd *cobra.Command) {
	f.Outside.Define(cmd, "outside", Once, units.ParseBytes,
		"`SIZE` that the context, NCCL and other processes take (default: the profile's allowance)")
	f.Request.Define(cmd, "request", Once, parse.Size, "`SIZE` of the failed request, where the file does not show it")
}
