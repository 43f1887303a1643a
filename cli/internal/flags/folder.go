package flags

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/folderlock"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// Out is --out and --force, for a command whose runs are no sweep.
type Out struct {
	dir   Values[string]
	force bool
	lock  folderlock.Lock
	// Answer, if set, prints what the command found, for the report.
	Answer func(*console.Console)
	// Accounting, if set, belongs to the first run.
	Accounting []result.Account
}

// Add adds the flags to a command, which must have its RunE. The command holds the folder from its
// start, so that it never does its work only to find the folder in use.
func (f *Out) Add(cmd *cobra.Command) {
	f.dir.Define(cmd, "out", Once, ParsePath, "also write a result folder, `DIR`, with a report")
	AddForce(cmd, &f.force)
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if f.dir.Given() {
			f.lock, err = folderlock.Take(f.dir.All[0])
		} else if f.force {
			err = hint.Usagef("--force concerns a result folder, so it needs --out")
		}
		if err != nil {
			return err
		}
		defer f.lock.Release()
		return run(cmd, args)
	}
}

// Given reports whether a result folder was asked for.
func (f *Out) Given() bool { return f.dir.Given() }

// Write makes the result folder, if one was asked for.
func (f *Out) Write(c *console.Console, cmd *cobra.Command, t *trace.Trace, records ...result.Record) error {
	if !f.dir.Given() {
		return nil
	}
	dir, about := f.dir.All[0], result.About{Title: t.Name, Command: CommandLine(cmd)}
	if f.Answer != nil {
		var text strings.Builder
		f.Answer(console.New(&text, io.Discard))
		about.Answer = text.String()
	}
	f.lock.Release() // Save takes it over.
	err := c.Drawing(func() error { return scenarios.Save(dir, cmd.Name()+" "+t.Name, about, records, f.force) })
	if err == nil {
		c.NoteFolder(dir)
	}
	return err
}

// Replay makes the result folder, if one was asked for, from these runs in full detail.
func (f *Out) Replay(c *console.Console, cmd *cobra.Command, runs []sim.Config) error {
	if !f.dir.Given() {
		return nil
	}
	var records []result.Record
	for _, config := range runs {
		config.Detail = sim.Detail{Timeline: true, Layout: true, Profiles: true}
		record, err := sim.Run(cmd.Context(), config)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(records, func(r result.Record) bool { return r.Run.RunID == record.Run.RunID }) {
			records = append(records, record)
		}
	}
	records[0].Accounting = f.Accounting
	return f.Write(c, cmd, runs[0].Trace, records...)
}

// CommandLine returns the command as it was given, without the flags that change no result.
func CommandLine(cmd *cobra.Command) string {
	words := append(strings.Fields(cmd.CommandPath()), cmd.Flags().Args()...)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if slices.Contains([]string{"out", "force", "jobs", "json", "allocations", "log"}, flag.Name) {
			return
		}
		if list, ok := flag.Value.(interface{ words() []string }); ok {
			for _, text := range list.words() {
				if flag.NoOptDefVal != "" {
					words = append(words, "--"+flag.Name+"="+text)
				} else {
					words = append(words, "--"+flag.Name, text)
				}
			}
		} else if flag.Value.String() == "true" {
			words = append(words, "--"+flag.Name)
		}
	})
	return strings.Join(study.Map(words, console.ShellWord), " ")
}
