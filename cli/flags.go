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

// arity says whether a flag may be repeated. One that may not is refused the second time, since
// the first would be ignored.
type arity bool

const (
	once     arity = false
	repeated arity = true
)

// values is a flag's parsed values, in the order given.
type values[T any] struct {
	all   []T
	texts []string
	parse func(string) (T, error)
	arity arity
}

// define adds the flag to a command. A word of usage in backquotes names the value in the help.
func (v *values[T]) define(cmd *cobra.Command, name string, arity arity, parse func(string) (T, error), usage string) {
	v.parse, v.arity = parse, arity
	if arity == repeated {
		usage += "; repeatable"
	}
	cmd.Flags().Var(v, name, usage)
}

// or returns the flag's value, or fallback if it was not given.
func (v *values[T]) or(fallback T) T {
	if len(v.all) == 0 {
		return fallback
	}
	return v.all[0]
}

func (v *values[T]) Set(text string) error {
	if v.arity == once && len(v.all) > 0 {
		return errors.New("this command takes it only once")
	}
	value, err := v.parse(text)
	v.all, v.texts = append(v.all, value), append(v.texts, text)
	return err
}

func (v *values[T]) given() []string { return v.texts }

func (v *values[T]) String() string { return "" }

// Type tells the shell's completion whether to offer the flag again.
func (v *values[T]) Type() string {
	if v.arity == repeated {
		return "stringArray"
	}
	return "string"
}

func parsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("the value is empty")
	}
	return text, nil
}

func complete(cmd *cobra.Command, flag string, directive cobra.ShellCompDirective, choices func() []string) {
	// The only errors are for a flag that is missing or has choices already.
	_ = cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return choices(), directive
	})
}

func addJSONFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON")
}

func addCheckFlag(cmd *cobra.Command, check *bool) {
	cmd.Flags().BoolVar(check, "check", false, "test every placement with the independent checker")
}

// jobsFlag is --jobs. Its value is or(0), where 0 means one for each core.
type jobsFlag struct{ values[int] }

func (f *jobsFlag) add(cmd *cobra.Command) {
	f.define(cmd, "jobs", once, parseJobs, "use `N` cores (default: all)")
}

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
	complete(cmd, "hw", cobra.ShellCompDirectiveDefault, hardwareNames)
}

func hardwareNames() (names []string) {
	for _, profile := range hw.List() {
		names = append(names, profile.Name)
	}
	return names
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
	opts := trace.Options{Limits: trace.Limits{
		Decompressed: f.decompressed.or(0), Nesting: f.nesting.or(0), PickleMemo: f.pickleMemo.or(0), Expansion: f.expansion.or(0),
	}}
	if len(f.device.all) > 0 {
		opts.Device = &f.device.all[0]
	}
	return opts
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
