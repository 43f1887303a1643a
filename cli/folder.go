package cli

import (
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/allocsim/allocsim/internal/report"
	"github.com/allocsim/allocsim/internal/sweep"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// outFlags are --out and --force, for a command whose runs are no sweep.
type outFlags struct {
	dir   values[string]
	force bool
	// answer, if set, prints what the command found, for the report.
	answer func(*console)
}

func (f *outFlags) add(cmd *cobra.Command) {
	f.dir.define(cmd, "out", once, parsePath, "also write a result folder, `DIR`, with a report")
	addForceFlag(cmd, &f.force)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if f.force && len(f.dir.all) == 0 {
			return usagef("--force concerns a result folder, so it needs --out")
		}
		return nil
	}
}

// write makes the result folder, if one was asked for.
func (f *outFlags) write(c *console, cmd *cobra.Command, t *trace.Trace, records ...result.Record) error {
	if len(f.dir.all) == 0 {
		return nil
	}
	folder := sweep.Folder{Dir: f.dir.all[0], Force: f.force}
	folder.About = result.About{Title: t.Name, Command: commandLine(cmd)}
	if f.answer != nil {
		var text strings.Builder
		f.answer(newConsole(&text, io.Discard))
		folder.About.Answer = text.String()
	}
	if err := folder.WriteRecords(cmd.Name()+" "+t.Name, records); err != nil {
		return err
	}
	if err := writeReport(c, folder.Dir); err != nil {
		return err
	}
	noteFolder(c, folder.Dir)
	return nil
}

// replay makes the result folder, if one was asked for, from these runs in full detail.
func (f *outFlags) replay(c *console, cmd *cobra.Command, runs []sim.Config) error {
	if len(f.dir.all) == 0 {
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
	return f.write(c, cmd, runs[0].Trace, records...)
}

func addForceFlag(cmd *cobra.Command, force *bool) {
	cmd.Flags().BoolVar(force, "force", false, "write into a folder that holds something else")
}

func writeReport(c *console, dir string) error {
	return c.during("drawing plots", func() error { return report.Write(dir) })
}

func noteFolder(c *console, dir string) {
	c.notef("results are in %s; open %s", dir, filepath.Join(dir, "report.html"))
}

// commandLine returns the command as it was given, less the flags that must not reach a table.
func commandLine(cmd *cobra.Command) string {
	words := append(strings.Fields(cmd.CommandPath()), cmd.Flags().Args()...)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if slices.Contains([]string{"out", "force", "jobs", "json", "allocations"}, flag.Name) {
			return
		}
		if list, ok := flag.Value.(interface{ given() []string }); ok {
			for _, text := range list.given() {
				words = append(words, "--"+flag.Name, text)
			}
		} else if flag.Value.String() == "true" {
			words = append(words, "--"+flag.Name)
		}
	})
	for i, word := range words {
		words[i] = shellWord(word)
	}
	return strings.Join(words, " ")
}

var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes a word for a POSIX shell, if it needs that.
func shellWord(word string) string {
	if bareWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
