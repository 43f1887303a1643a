package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/internal/version"
)

// commandGroups is the table of commands, in the order of the help.
var commandGroups = []struct {
	title    string
	commands []func(*console.Console) *cobra.Command
}{
	{"Questions about one trace", []func(*console.Console) *cobra.Command{
		adviseCommand,
		fitCommand,
		inspectCommand,
		compareCommand,
		verifyCommand,
		planCommand,
	}},
	{"Experiments", []func(*console.Console) *cobra.Command{
		initCommand,
		runCommand,
		mergeCommand,
		reportCommand,
	}},
	{"Files and reference", []func(*console.Console) *cobra.Command{
		convertCommand,
		genCommand,
		calibrateCommand,
		listCommand,
	}},
}

func rootCommand(c *console.Console) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "simulate",
		Short: "Replay GPU and NPU allocation traces against allocator policies",
		Long: `simulate replays a recorded GPU or NPU allocation trace against allocator policies on
modelled hardware, under a virtual clock. It needs no GPU.`,
		Example: `  simulate init && simulate run scenario.toml
  simulate compare snapshot.pickle`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(c.Out())
	root.SetErr(c.Stderr())
	root.SetVersionTemplate("simulate {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlag)
	for _, group := range commandGroups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, build := range group.commands {
			command := build(c)
			command.GroupID = group.title
			command.Flags().SortFlags = false
			root.AddCommand(command)
		}
	}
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
			command.Example = "  simulate help compare"
			command.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			command.Example = "  source <(simulate completion bash)"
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

// unknownFlagHint keys a command's annotation that is shown for a flag like none of its own.
const unknownFlagHint = "unknown flag hint"

// flagHint helps with a flag that the command lacks, or returns "".
func flagHint(command *cobra.Command, name string) string {
	if slices.ContainsFunc(command.Root().Commands(), func(other *cobra.Command) bool { return other.Flags().Lookup(name) != nil }) {
		return "it does not apply to " + command.Name()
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
