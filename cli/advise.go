package cli

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/evidence"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/cli/internal/screen"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
)

type adviseFlags struct {
	policy        flags.Policy
	memory        flags.Memory
	sizes         flags.Unrecorded
	without       flags.Values[string]
	out           flags.Out
	jobs          flags.Jobs
	input         flags.Trace
	check, asJSON bool
}

func adviseCommand(c *console.Console) *cobra.Command {
	var f adviseFlags
	cmd := &cobra.Command{
		Use:   "advise FILE...",
		Short: "Say why a job ran out of memory, and what to change",
		Long: `Name the cause: too much live, a leak, or free memory that is pinned, idle or waiting for a stream.

FILE is a trace, or a traceback or log with the error's text; - is standard input. A message gets a verdict
by arithmetic. A trace is replayed, which proves each cure, in the code or among the settings that the
framework really has. Several files, or a folder, are the ranks of one job.

The memory is what the file shows, unless --hw, --capacity or --limit gives another.`,
		Example: `  simulate advise train.log
  simulate advise snapshot.pickle --without expandable_segments
  simulate advise snapshot.pickle --hw l4 --outside 1.5GiB
  simulate advise ranks/
  simulate advise no-history.pickle --request 8.54GiB`,
		Args: func(_ *cobra.Command, args []string) error {
			if info, err := os.Stdin.Stat(); len(args) == 0 && (err != nil || info.Mode()&os.ModeCharDevice != 0) {
				return errors.New("missing FILE")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(c, cmd, args) },
	}
	f.policy.Add(cmd, flags.Once, "the `SPEC` that the job runs with now (default: what the file shows)")
	f.memory.Add(cmd, flags.Once)
	f.sizes.Add(cmd)
	f.without.Define(cmd, "without", flags.Repeated, func(key string) (string, error) { return key, nil },
		"recommend no setting that has this `KEY`, such as expandable_segments")
	flags.AddCheck(cmd, &f.check)
	f.out.Add(cmd)
	f.jobs.Add(cmd)
	flags.AddJSON(cmd, &f.asJSON)
	f.input.Add(cmd)
	return cmd
}

func (f *adviseFlags) run(c *console.Console, cmd *cobra.Command, paths []string) (err error) {
	if len(paths) == 0 {
		paths = []string{evidence.StandardInput}
	}
	reader := evidence.Reader{Console: c, Flags: &f.input, Stdin: cmd.InOrStdin()}
	defer reader.Close()
	all, err := reader.Read(paths)
	if err != nil {
		return err
	}
	names, questions := tracename.Apart(study.Map(all, func(e evidence.File) string { return e.Path })), make([]advice.Question, len(all))
	for i, e := range all {
		if questions[i], err = f.question(e); err != nil {
			return err
		}
		questions[i].Name = cmp.Or(names[e.Path], tracename.Of(e.Path))
	}
	answer, err := console.During(c, "trying settings", func() (advice.Advice, error) {
		if len(questions) > 1 {
			return analysis.AdviseRanks(cmd.Context(), questions)
		}
		return analysis.Advise(cmd.Context(), questions[0])
	})
	if err != nil {
		return err
	}
	f.out.Answer, f.out.Accounting = func(c *console.Console) { screen.ShowWhole(c, &answer) }, answer.History
	if err := f.out.Replay(c, cmd, answer.Runs); err != nil {
		return err
	}
	warnings := slices.DeleteFunc(slices.Clone(answer.Run.Warnings), f.overrides)
	if f.asJSON {
		c.Warn(warnings...)
		return c.JSON(answer)
	}
	screen.Show(c, &answer, warnings)
	return nil
}

// overrides reports whether a warning is about a guess that a flag has replaced.
func (f *adviseFlags) overrides(warning string) bool {
	return f.memory.Limit.Given() && strings.HasSuffix(warning, "unless you give --limit.") ||
		f.memory.Capacity.Given() && strings.HasSuffix(warning, "unless you give --capacity.")
}

func (f *adviseFlags) question(e evidence.File) (q advice.Question, err error) {
	q = advice.Question{
		Message: e.Message, Outside: f.sizes.Outside.Pointer(), Request: f.sizes.Request.Or(0), Without: f.without.All,
		Jobs: f.jobs.Count(), OptionName: console.FlagOf, WithHistory: f.out.Given(),
	}
	if m := e.Message; m != nil {
		if f.out.Given() || f.check || f.input.Options().Device != nil {
			return q, hint.Usagef("%s is an error message, with nothing to replay, so --out, --check and --device do not apply", e.Path)
		}
		// A capacity may be a multiple of what the job asked for.
		if e.Trace = new(trace.Trace); m.Pool != nil {
			e.Trace.Summary.PeakDemand = m.Pool.Live
		}
		e.Trace.Summary.PeakDemand += m.Request
	}
	q.Config, err = f.memory.Config(e.Trace)
	q.Config.Policy, q.Config.Check = f.policy.Or(policies.Spec{}), f.check
	return q, err
}
