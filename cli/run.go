package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/scenariofile"
	"github.com/allocsim/allocsim/internal/sweep"
	"github.com/allocsim/allocsim/sim/result"
)

type runFlags struct {
	experimentFlags
	shard values[sweep.Shard]
}

func runCommand(c *console) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run SCENARIO.toml",
		Short: "Run a whole experiment",
		Long: `Run every combination of a scenario's traces, policies and settings, and write a result folder:
Parquet tables, plots, report.html and the resolved scenario.

Finished runs are kept as the sweep goes, so the same command resumes a broken one. A flag that
names a setting replaces the scenario's.`,
		Example: `  simulate run scenarios/quickstart.toml
  simulate run sweep.toml --capacity 8GiB --out results/8GiB
  simulate run sweep.toml --shard 3/16 --out results/sweep`,
		Args:              arguments("SCENARIO.toml"),
		ValidArgsFunction: cobra.FixedCompletions([]string{"toml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) error {
			plan, err := scenariofile.Read(args[0], f.maxRuns.or(sweep.DefaultMaxRuns))
			if err != nil {
				return err
			}
			if err := f.apply(c, cmd, plan); err != nil {
				return err
			}
			folder, err := f.folderFor(args[0], plan)
			if err != nil {
				return err
			}
			if len(f.shard.all) > 0 {
				return f.runShard(cmd.Context(), c, plan, folder)
			}
			return f.runWhole(cmd.Context(), c, plan, folder)
		},
	}
	f.shard.define(cmd, "shard", once, sweep.ParseShard, "run only part `I/N` of the sweep, I from 0; merge joins the parts")
	f.add(cmd, "the result folder, `DIR` (default results/NAME, by the scenario's name)")
	return cmd
}

var unsafeInFolderName = regexp.MustCompile(`[^\pL\pN._+-]+`)

func (f *runFlags) folderFor(scenario string, plan *sweep.Plan) (folder sweep.Folder, err error) {
	name := strings.Trim(unsafeInFolderName.ReplaceAllString(plan.Name, "-"), ".-")
	folder = sweep.Folder{Dir: f.out.or(filepath.Join("results", cmp.Or(name, "scenario"))), Force: f.force}
	if safefile.Same(scenario, filepath.Join(folder.Dir, sweep.ScenarioFile)) && !sweep.IsResultFolder(folder.Dir) {
		return folder, fmt.Errorf("the resolved scenario would replace %s: choose another folder with --out", scenario)
	}
	folder.Description, err = scenariofile.Describe(plan, folder.Dir)
	return folder, err
}

func (f *runFlags) runWhole(ctx context.Context, c *console, plan *sweep.Plan, folder sweep.Folder) error {
	runs, err := f.writeFolder(ctx, c, plan, folder)
	if err != nil {
		return err
	}
	if plan.Question != "" && !f.asJSON {
		c.printf("%s\n", strings.Join(strings.Fields(plan.Question), " "))
	}
	if err := c.showRuns(runs, f.asJSON); err != nil {
		return err
	}
	noteFolder(c, folder.Dir)
	return faultOf(runs)
}

func (f *runFlags) runShard(ctx context.Context, c *console, plan *sweep.Plan, folder sweep.Folder) error {
	shard := f.shard.all[0]
	from, to := shard.Range(plan.Len())
	runs, err := f.sweep(c, to-from, func(opts sweep.Options) ([]result.Run, error) {
		return sweep.WriteShard(ctx, plan, shard, folder, opts)
	})
	if err != nil {
		return resumable(ctx, err, folder.Dir)
	}
	if err := c.showRuns(runs, f.asJSON); err != nil {
		return err
	}
	c.notef("shard %v has finished its %d of %d runs; when all have, run: simulate merge %s", shard, to-from, plan.Len(), shellWord(folder.Dir))
	return faultOf(runs)
}
