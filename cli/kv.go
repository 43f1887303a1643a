package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type kvFlags struct {
	model, log, out flags.Values[string]
	hardware        flags.Hardware
	policy          flags.Values[serving.Policy]
	blocks          flags.Values[serving.Pool]
	capacity        flags.Values[units.Bytes]
	// settings has a flag for each of serving.Settings, in their order.
	settings      []flags.Values[string]
	jobs          flags.Jobs
	decompressed  flags.Values[units.Bytes]
	force, asJSON bool
}

func kvCommand(c *console.Console) *cobra.Command {
	var f kvFlags
	cmd := &cobra.Command{
		Use:   "kv REQUESTS",
		Short: "Find how much KV cache an LLM server's traffic needs",
		Long: `Serve a log of requests from KV caches of several sizes, beside an unlimited one. The scheduler and
the block pool are vLLM's, exactly, with synchronous scheduling. The time of a step is an input, fixed
or from the roofline, so the times compare pools and policies, and predict no latency.

REQUESTS is Mooncake's or Qwen-Bailian's JSON lines, Azure's or BurstGPT's CSV, or "chat" for generated
traffic. "simulate list kv" shows the policies and the generator's options. Every flag down to --only-model
can be repeated, and each combination is run.`,
		Example: `  simulate kv requests.jsonl --model config.json --hw h100
  simulate kv chat:rate=5 --num-blocks 4000 --policy vllm --policy oracle:allocator=best-fit
  simulate kv requests.jsonl --release 0.10 --num-blocks 28000 --step-ms 20 --log steps.txt`,
		Args: arguments("REQUESTS"),
		RunE: func(cmd *cobra.Command, args []string) error {
			runs, err := f.run(cmd, c, args[0])
			if err != nil {
				return err
			}
			if len(runs) == 1 && runs[0].Error != nil {
				return errors.New(*runs[0].Error)
			}
			if err := c.ShowRuns(runs, f.asJSON); err != nil {
				return err
			}
			if f.out.Given() {
				c.NoteFolder(f.out.All[0])
			}
			return console.FaultOf(runs)
		},
	}
	f.model.Define(cmd, "model", flags.Repeated, flags.ParsePath, "the model's Hugging Face config.json, `FILE`")
	f.hardware.Add(cmd, flags.Repeated)
	f.policy.Define(cmd, "policy", flags.Repeated, serving.ParsePolicy, "a policy's `SPEC`: vllm (default), max, pow2, oracle or vattention")
	f.blocks.Define(cmd, "num-blocks", flags.Repeated, serving.ParsePool, "`N` blocks in the pool, unlimited, or device (default: a range)")
	f.capacity.Define(cmd, "capacity", flags.Repeated, parse.Size, "the pool on each GPU as a `SIZE`, such as 40GiB")
	f.addSettings(cmd)
	// The help says once that these can be repeated.
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = strings.TrimSuffix(flag.Usage, "; repeatable") })
	f.log.Define(cmd, "log", flags.Once, flags.ParsePath, "write every step of one run, with its block ids, to `FILE`")
	f.out.Define(cmd, "out", flags.Once, flags.ParsePath, "also write a result folder, `DIR`, with a report")
	flags.AddForce(cmd, &f.force)
	f.jobs.Add(cmd)
	flags.AddJSON(cmd, &f.asJSON)
	f.decompressed.Define(cmd, "max-decompressed", flags.Once, parse.Size, "let compressed input expand to this `SIZE`")
	return cmd
}

func (f *kvFlags) addSettings(cmd *cobra.Command) {
	defaults := serving.DefaultSettings()
	fields := options.Describe(&defaults)
	f.settings = make([]flags.Values[string], len(fields))
	for i, field := range fields {
		name, usage := strings.ReplaceAll(field.Key, "_", "-"), field.Help
		if len(field.Choices) > 0 {
			usage += ": " + strings.Join(field.Choices, ", ")
		}
		if field.Text != "0" && field.Text != "" {
			usage += " (default " + field.Text + ")"
		}
		f.settings[i].Define(cmd, name, flags.Repeated, func(text string) (string, error) {
			return text, errors.Unwrap(errors.Unwrap(options.Parse(&serving.Settings{}, []options.Setting{{Key: field.Key, Value: text}})))
		}, usage)
		flag := cmd.Flags().Lookup(name)
		if flag.Value = (namedValue{&f.settings[i], field.Kind}); field.Kind == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

// namedValue makes the help call a flag's value by its kind.
type namedValue struct {
	*flags.Values[string]
	kind string
}

func (v namedValue) Type() string {
	return map[string]string{"bool": "bool", "integer": "N", "number": "X", "text": "NAME"}[v.kind]
}

func (f *kvFlags) run(cmd *cobra.Command, c *console.Console, requests string) ([]result.Run, error) {
	if f.force && !f.out.Given() {
		return nil, hint.Usagef("--force concerns a result folder, so it needs --out")
	}
	q, err := f.question()
	if err != nil {
		return nil, hint.Usage(err)
	}
	if q.Traffic, q.Path, err = f.open(c, requests); err != nil {
		return nil, err
	}
	if f.log.Given() {
		if len(q.Pools) == 0 {
			q.Pools = []serving.Pool{{}}
		}
		if runs, err := f.runWithLog(cmd.Context(), c, q); err != nil || !f.out.Given() {
			return runs, err
		}
	}
	q.Command = flags.CommandLine(cmd)
	experiment, err := scenarios.CompareKV(q, scenarios.Options{Out: f.out.Or(""), Force: f.force, Jobs: f.jobs.Count()})
	if err != nil {
		return nil, err
	}
	runs, _, err := runExperiment(cmd.Context(), c, experiment)
	return runs, err
}

// question returns what the flags ask, still without its traffic.
func (f *kvFlags) question() (q scenarios.KVQuestion, err error) {
	q = scenarios.KVQuestion{
		Models: f.model.All, Hardware: f.hardware.All, Policies: f.policy.All, Pools: f.blocks.All, Settings: []serving.Settings{serving.DefaultSettings()},
	}
	for _, size := range f.capacity.All {
		q.Pools = append(q.Pools, serving.Pool{Bytes: size})
	}
	for i, field := range options.Describe(&serving.Settings{}) {
		if values := f.settings[i].All; len(values)*len(q.Settings) > scenarios.DefaultMaxRuns {
			return q, errors.New("the flags have too many combinations")
		} else if len(values) > 0 {
			q.Settings, _ = options.Vary(q.Settings, field.Key, values) // Each value has been parsed once.
		}
	}
	for _, settings := range q.Settings {
		err = cmp.Or(err, settings.Validate())
	}
	switch {
	case len(q.Models) == 0 && (f.capacity.Given() || slices.Contains(q.Pools, serving.Pool{})):
		return q, errors.New("a pool that is not a number of blocks needs --model, which gives the bytes of a block")
	case !f.log.Given():
	case max(len(q.Models), len(q.Hardware), len(q.Policies), len(q.Pools), len(q.Settings)) > 1, len(q.Pools)+len(q.Models) == 0:
		return q, errors.New("--log is of one run: give --num-blocks or --model, and no flag twice")
	}
	return q, err
}

// open returns an empty path for generated traffic. A file wins over the generator of its name.
func (f *kvFlags) open(c *console.Console, requests string) (traffic *serving.Traffic, path string, err error) {
	name, _, hasOptions := strings.Cut(requests, ":")
	_, err = os.Stat(requests)
	noFile := errors.Is(err, fs.ErrNotExist) || hasOptions && err != nil // a SPEC may be no valid path at all
	if _, unknown := serving.GeneratedName(name); unknown == nil && noFile {
		if traffic, err = serving.Generate(requests); err != nil {
			err = hint.Usage(err)
		}
		return traffic, "", err
	}
	traffic, err = console.During(c, "reading "+requests, func() (*serving.Traffic, error) {
		return serving.Open(requests, trace.Limits{Decompressed: f.decompressed.Or(0)})
	})
	return traffic, requests, err
}

func (f *kvFlags) runWithLog(ctx context.Context, c *console.Console, q scenarios.KVQuestion) (_ []result.Run, err error) {
	path := f.log.All[0]
	if safefile.Same(path, q.Path) || safefile.Same(path, f.model.Or("")) {
		return nil, hint.Usagef("--log would replace %s, which is an input", path)
	}
	config := serving.Config{Traffic: q.Traffic, Policy: f.policy.Or(serving.Policy{}), Pool: q.Pools[0], Settings: q.Settings[0]}
	if config.Hardware, err = f.hardware.Profile(); err == nil && f.model.Given() {
		config.Model, err = serving.OpenModel(f.model.All[0])
	}
	if err != nil {
		return nil, err
	}
	file, err := safefile.Create(path)
	if err != nil {
		return nil, err
	}
	defer file.Discard()
	bar := c.Progress("runs", 1)
	config.Log, config.Progress = file, bar.Advance
	row, err := serving.Run(ctx, config)
	if bar.Stop(); err != nil {
		return nil, err
	}
	return []result.Run{row.AsRun()}, file.Commit()
}
