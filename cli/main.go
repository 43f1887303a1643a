// Package cli is the simulate command line. A module with policies of its own registers them and
// calls Main, and they appear in every command, scenario and report:
//
//	func main() { cli.Main() }
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/internal/version"
)

// The exit statuses. Out of memory is an answer, not a failure.
const (
	exitAnswered = 0
	exitFailed   = 1
	exitUsage    = 2
)

// grace is how long interrupted work has to stop by itself. Decoding a file does not watch for it.
const grace = 3 * time.Second

var errInterrupted = errors.New("interrupted")

// Main runs the command that the process's arguments name, and exits: with 0 if the question was
// answered, 1 on a failure, and 2 on wrong usage.
func Main() { runMain(rootCommand) }

func runMain(root func(*console.Console) *cobra.Command) {
	c := console.New(os.Stdout, os.Stderr)
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		signal.Stop(signals) // so that a second Ctrl-C ends the process at once
		cancel(errInterrupted)
		time.Sleep(grace)
		c.Fail(errInterrupted)
		os.Exit(exitFailed)
	}()
	os.Exit(execute(ctx, c, root(c), os.Args[1:]))
}

func execute(ctx context.Context, c *console.Console, root *cobra.Command, args []string) int {
	root.SetArgs(args)
	started := false
	noteStart(root, &started)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = c.Err()
	}
	if err == nil {
		return exitAnswered
	}
	if errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	c.Fail(err)
	if _, wrongUsage := errors.AsType[hint.UsageError](err); started && !wrongUsage {
		return exitFailed
	}
	c.Notef("\nUsage: %s\nRun \"%s --help\" for more.", command.UseLine(), command.CommandPath())
	return exitUsage
}

// noteStart tells a command's own failures from cobra's, which are all of usage.
func noteStart(command *cobra.Command, started *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, child := range command.Commands() {
		noteStart(child, started)
	}
}

// newRoot returns a program that has no commands yet.
func newRoot(c *console.Console, name string) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{Use: name, Version: version.String(), SilenceErrors: true, SilenceUsage: true}
	root.SetOut(c.Out())
	root.SetErr(c.Stderr())
	root.SetVersionTemplate(name + " {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlag)
	return root
}

func rootCommand(c *console.Console) *cobra.Command {
	root := newRoot(c, "simulate")
	root.Short = "Replay GPU and NPU allocation traces against allocator policies"
	root.Long = `simulate replays a recorded GPU or NPU allocation trace against allocator policies on
modelled hardware, under a virtual clock. It needs no GPU.`
	root.Example = `  simulate init && simulate run scenario.toml
  simulate compare snapshot.pickle`
	addGroup := func(title string, commands ...func(*console.Console) *cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, build := range commands {
			command := build(c)
			command.GroupID = title
			command.Flags().SortFlags = false
			root.AddCommand(command)
		}
	}
	addGroup("Questions about traces",
		adviseCommand, fitCommand, scaleCommand, inspectCommand, compareCommand, verifyCommand, planCommand)
	addGroup("LLM serving", kvCommand)
	addGroup("Experiments", initCommand, runCommand, tuneCommand, mergeCommand, reportCommand, diffCommand)
	addGroup("Files and reference", convertCommand, genCommand, calibrateCommand, listCommand)
	completeBuiltIns(root)
	return root
}

// completeBuiltIns brings cobra's own commands into line: an example each, and a wrong argument
// is wrong usage, where cobra would print help and succeed.
func completeBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Example = "  " + root.Name() + " help " + root.Commands()[0].Name()
			command.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			command.Example = "  source <(" + root.Name() + " completion bash)"
			command.Args = cobra.ArbitraryArgs
			command.RunE = func(*cobra.Command, []string) error {
				return hint.Usagef("name a shell: bash, zsh, fish or powershell")
			}
		}
	}
}

// explainFlag rewords the flag parser's errors, which quote a value twice and suggest nothing.
func explainFlag(command *cobra.Command, err error) error {
	switch fault := err.(type) { //nolint:errorlint // the parser's own errors, which nothing has wrapped
	case *pflag.InvalidValueError:
		return fmt.Errorf("--%s: %w", fault.GetFlag().Name, fault.Unwrap())
	case *pflag.NotExistError:
		if hint := flagHint(command, fault.GetSpecifiedName()); hint != "" && fault.GetSpecifiedShortnames() == "" {
			return fmt.Errorf("%w: %s", err, hint)
		}
	}
	return err
}

// unknownFlagHint keys a command's annotation that is shown for a flag which it lacks.
const unknownFlagHint = "unknown flag hint"

// flagHint helps with a flag that the command lacks, or returns "".
func flagHint(command *cobra.Command, name string) string {
	if slices.ContainsFunc(command.Root().Commands(), func(other *cobra.Command) bool { return other.Flags().Lookup(name) != nil }) {
		return cmp.Or(command.Annotations[unknownFlagHint], "it does not apply to "+command.Name())
	}
	var known []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	if meant, ok := suggest.Closest(name, known); ok {
		return "did you mean --" + meant + "?"
	}
	return command.Annotations[unknownFlagHint]
}

// arguments requires exactly the named arguments.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " and "))
		}
		if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
