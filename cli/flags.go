package cli

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/sweep"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Flags come in small groups. A command declares the groups that it needs, and adds each to
// itself; a value that does not parse is then wrong usage.

func addJSONFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON")
}

func addCheckFlag(cmd *cobra.Command, check *bool) {
	cmd.Flags().BoolVar(check, "check", false, "test every placement with the independent checker")
}

// jobsFlag is --jobs.
type jobsFlag struct{ values[int] }

func (f *jobsFlag) add(cmd *cobra.Command) {
	f.define(cmd, "jobs", once, parseJobs, "use `N` cores (default: all)")
}

func (f *jobsFlag) count() int { return f.or(runtime.GOMAXPROCS(0)) }

// parseJobs also holds the process to that many cores, since plotting and the garbage collector
// would otherwise take them all on a machine that the user shares.
func parseJobs(text string) (int, error) {
	jobs, err := sweep.ParseCount(text)
	if err == nil && jobs < runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(jobs)
	}
	return jobs, err
}

// policyFlag is --policy.
type policyFlag struct{ values[policies.Spec] }

func (f *policyFlag) add(cmd *cobra.Command, arity arity, usage string) {
	f.define(cmd, "policy", arity, policies.Parse, usage)
	complete(cmd, "policy", cobra.ShellCompDirectiveNoFileComp, policyNames)
}

func policyNames() (names []string) {
	for _, info := range policies.List() {
		names = append(names, info.Name)
	}
	return names
}

// hardwareFlag is --hw.
type hardwareFlag struct{ values[string] }

func (f *hardwareFlag) add(cmd *cobra.Command, arity arity) {
	f.define(cmd, "hw", arity, parsePath, "hardware profile, `NAME|FILE` (default h200)")
	complete(cmd, "hw", cobra.ShellCompDirectiveDefault, sweep.ShippedNames)
}

// load returns the profiles given. A name that nothing has is wrong usage; a bad file is a failure.
func (f *hardwareFlag) load() ([]sweep.Hardware, error) {
	var loaded []sweep.Hardware
	for _, name := range f.all {
		hardware, err := sweep.LoadHardware(name)
		if err != nil {
			if _, missing := os.Stat(name); errors.Is(missing, fs.ErrNotExist) && !strings.ContainsAny(name, `./\`) {
				err = usageError{err}
			}
			return nil, err
		}
		loaded = append(loaded, hardware)
	}
	return loaded, nil
}

// profile returns the one profile given, or nil.
func (f *hardwareFlag) profile() (*hw.Profile, error) {
	loaded, err := f.load()
	if len(loaded) == 0 {
		return nil, err
	}
	return loaded[0].Profile, nil
}

// memoryFlags are --hw, --capacity and --limit: the memory that a replay has.
type memoryFlags struct {
	hardware        hardwareFlag
	capacity, limit values[units.Bytes]
}

func (f *memoryFlags) add(cmd *cobra.Command, arity arity) {
	f.hardware.add(cmd, arity)
	f.capacity.define(cmd, "capacity", arity, sweep.ParseSize,
		"memory that the driver can give, a `SIZE` such as 8GiB")
	f.limit.define(cmd, "limit", arity, sweep.ParseLimit,
		"the allocator's own cap, a `SIZE`, or none to lift the trace's")
}

// config returns a run on t with this memory, still without its policy.
func (f *memoryFlags) config(t *trace.Trace) (sim.Config, error) {
	profile, err := f.hardware.profile()
	return sim.Config{Trace: t, Hardware: profile, Capacity: f.capacity.or(0), Limit: f.limit.or(0)}, err
}

// traceFlags say how a trace is read: --device, and the limits on input.
type traceFlags struct {
	device                         values[int]
	decompressed                   values[units.Bytes]
	nesting, pickleMemo, expansion values[int]
}

// add goes last, since these are the flags that fewest users need.
func (f *traceFlags) add(cmd *cobra.Command) {
	f.device.define(cmd, "device", once, sweep.ParseDevice, "read device `N` of a file that holds several")
	f.decompressed.define(cmd, "max-decompressed", once, sweep.ParseSize, "let compressed input expand to this `SIZE`")
	f.nesting.define(cmd, "max-nesting", once, sweep.ParseCount, "let input nest `N` levels deep")
	f.pickleMemo.define(cmd, "max-pickle-memo", once, sweep.ParseCount, "let a pickle remember `N` objects")
	f.expansion.define(cmd, "max-expansion", once, sweep.ParseCount, "follow up to `N` references for each byte of input")
}

func (f *traceFlags) options() trace.Options {
	return trace.Options{Device: f.device.pointer(), Limits: trace.Limits{
		Decompressed: f.decompressed.or(0), Nesting: f.nesting.or(0), PickleMemo: f.pickleMemo.or(0), Expansion: f.expansion.or(0),
	}}
}

// open reads a trace, and shows what its reader assumed.
func (f *traceFlags) open(c *console, path string) (t *trace.Trace, err error) {
	err = c.during("reading "+path, func() error {
		t, err = trace.Open(path, f.options())
		return err
	})
	if err == nil {
		c.warn(t.Warnings...)
	}
	return t, err
}

// openToReplay is open for the commands that need a history.
func (f *traceFlags) openToReplay(c *console, path string) (*trace.Trace, error) {
	t, err := f.open(c, path)
	if err != nil {
		return nil, err
	}
	return t, sweep.RequireRequests(t)
}

// repeatFlag is --repeat.
type repeatFlag struct{ values[int] }

func (f *repeatFlag) add(cmd *cobra.Command, arity arity) {
	f.define(cmd, "repeat", arity, sweep.ParseCount, "play the trace `N` times over")
}

// apply returns t, repeated if that was asked for.
func (f *repeatFlag) apply(t *trace.Trace) (*trace.Trace, error) {
	if times := f.or(1); times > 1 {
		return t.Repeat(times)
	}
	return t, nil
}

// outsideFlag is --outside.
type outsideFlag struct{ values[units.Bytes] }

func (f *outsideFlag) add(cmd *cobra.Command) {
	f.define(cmd, "outside", once, units.ParseBytes, "`SIZE` that the context, NCCL and other processes take (default: the profile's allowance)")
}

// requestFlag is --request.
type requestFlag struct{ values[units.Bytes] }

func (f *requestFlag) add(cmd *cobra.Command) {
	f.define(cmd, "request", once, sweep.ParseSize, "`SIZE` of the failed request, which a JAX profile does not show")
}
