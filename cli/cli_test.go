package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"simulate": func() {
		registerTestPolicies()
		Main()
	}})
}

// TestScripts runs testdata/*.txtar. $TRACES is the folder of shipped recordings.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("TRACES", testenv.Root("scenarios", "traces"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "field": field, "await": await,
		},
	})
}

// exits runs a command that must end with a status: exits 2 simulate run.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if exit, ok := errors.AsType[interface {
		error
		ExitCode() int
	}](ts.Exec(args[1], args[2:]...)); ok {
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// field compares a value in the JSON on stdout: field run.status '"ok"'. A step into an array
// takes that field of every item.
func field(ts *testscript.TestScript, _ bool, args []string) {
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout")))
	decoder.UseNumber()
	var value any
	ts.Check(decoder.Decode(&value))
	for key := range strings.SplitSeq(args[0], ".") {
		value = step(ts, value, key)
	}
	got, err := json.Marshal(value)
	ts.Check(err)
	if string(got) != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
	}
}

func step(ts *testscript.TestScript, value any, key string) any {
	if items, ok := value.([]any); ok {
		for i, item := range items {
			items[i] = step(ts, item, key)
		}
		return items
	}
	object, _ := value.(map[string]any)
	value, found := object[key]
	if !found {
		ts.Fatalf("there is no field %q", key)
	}
	return value
}

// await waits for a file to appear, and removes it.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(2 * time.Minute); os.Remove(ts.MkAbs(args[0])) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("%s never appeared", args[0])
		}
	}
}

// registerTestPolicies adds what a user's module might: "panicky", which panics, and "gated", which
// makes the file "waiting" and then waits for as long as there is a file "gate".
func registerTestPolicies() {
	policies.Register(policies.Definition[struct{}]{Name: "panicky", New: func(policies.Env, struct{}) (policies.Policy, error) {
		return panicky{}, nil
	}})
	policies.Register(policies.Definition[struct{}]{Name: "gated", New: func(env policies.Env, _ struct{}) (policies.Policy, error) {
		if err := os.WriteFile("waiting", nil, 0o644); err != nil {
			return nil, err
		}
		for _, err := os.Stat("gate"); err == nil; _, err = os.Stat("gate") {
			time.Sleep(10 * time.Millisecond)
		}
		direct, err := policies.Parse("direct")
		if err != nil {
			return nil, err
		}
		return direct.New(env)
	}})
}

type panicky struct{}

func (panicky) Alloc(policies.Request) (policies.Placement, error) { panic("out of \x1b[31mideas") }
func (panicky) Free(policies.Block)                                {}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	newRoot := func() *cobra.Command { return rootCommand(console.New(new(bytes.Buffer), new(bytes.Buffer))) }
	for _, command := range newRoot().Commands() {
		assert.Contains(t, command.Example, "simulate "+command.Name(), "the help of %s needs an example", command.Name())
		for line := range strings.Lines(command.Example) {
			line, _, _ = strings.Cut(line, " > ")
			line, _, _ = strings.Cut(line, " #")
			words := strings.Fields(strings.NewReplacer("'", "", `"`, "").Replace(line))
			if len(words) == 0 || words[0] != "simulate" {
				continue
			}
			found, args, err := newRoot().Find(words[1:])
			require.NoError(t, err, line)
			require.NoError(t, found.ParseFlags(args), line)
			require.NoError(t, found.ValidateArgs(found.Flags().Args()), line)
		}
	}
}

func TestUsualPoliciesAreSpelledAsResultsSpellThem(t *testing.T) {
	for _, text := range flags.UsualPolicies {
		spec, err := policies.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, text, spec.String())
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left on device") }

func TestAResultThatCannotBePrintedIsAFailure(t *testing.T) {
	var stderr bytes.Buffer
	c := console.New(fullDisk{}, &stderr)
	assert.Equal(t, exitFailed, execute(t.Context(), c, rootCommand(c), []string{"list", "hardware"}))
	assert.Contains(t, stderr.String(), "no space left")
}
