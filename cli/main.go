// Package cli is the simulate command line. A module with policies of its own registers them and
// calls Main, and they appear in every command, scenario and report:
//
//	func main() { cli.Main() }
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/hint"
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
func Main() {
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
	os.Exit(execute(ctx, c, os.Args[1:]))
}

func execute(ctx context.Context, c *console.Console, args []string) int {
	root := rootCommand(c)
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
