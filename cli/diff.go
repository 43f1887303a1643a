package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

func diffCommand(c *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "diff DIR_A DIR_B",
		Short: "Show what changed between two result folders",
		Long: `Pair the runs of two result folders by trace, policy and settings. Show those whose rows differ, those
that only one folder has, how each policy's memory changed, and the builds that made the folders.`,
		Example:           `  simulate diff results/before results/after`,
		Args:              arguments("DIR_A", "DIR_B"),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(_ *cobra.Command, args []string) error {
			a, errA := readResults(args[0])
			b, errB := readResults(args[1])
			if err := cmp.Or(errA, errB); err != nil {
				return err
			}
			if len(result.KVRows(a.Runs))+len(result.KVRows(b.Runs)) > 0 {
				return errors.New("diff compares replays of traces; for KV caches, compare what \"simulate report DIR --json\" prints")
			}
			d := study.Compare(study.Of(a), study.Of(b))
			changed := study.Filter(d.Pairs, func(p study.Pair) bool { return len(p.Changes) > 0 })
			if asJSON {
				return c.JSON(diffJSON(a.About, b.About, d, changed))
			}
			c.Printf("A: %s, made by %s", args[0], cmp.Or(a.About.Build, "a build that it does not record"))
			c.Printf("B: %s, made by %s", args[1], cmp.Or(b.About.Build, "a build that it does not record"))
			showDiff(c, d, changed)
			return nil
		},
	}
	flags.AddJSON(cmd, &asJSON)
	return cmd
}

func diffJSON(a, b result.About, d study.Diff, changed []study.Pair) any {
	type changedRun struct {
		Trace   string         `json:"trace"`
		Spec    string         `json:"spec"`
		RunIDA  string         `json:"run_id_a"`
		RunIDB  string         `json:"run_id_b"`
		Changes []study.Change `json:"changes"`
	}
	build := func(about result.About) *string {
		if about.Build == "" {
			return nil
		}
		return &about.Build
	}
	row := func(r *study.Row) *result.Run { return r.Run }
	return struct {
		BuildA    *string       `json:"build_a"`
		BuildB    *string       `json:"build_b"`
		Unchanged int           `json:"unchanged"`
		Changed   []changedRun  `json:"changed"`
		OnlyInA   []*result.Run `json:"only_in_a"`
		OnlyInB   []*result.Run `json:"only_in_b"`
		Policies  []study.Shift `json:"policies"`
	}{
		build(a), build(b), len(d.Pairs) - len(changed),
		study.Map(changed, func(p study.Pair) changedRun { return changedRun{p.A.Trace, p.A.Spec, p.A.RunID, p.B.RunID, p.Changes} }),
		study.Map(d.OnlyA, row), study.Map(d.OnlyB, row), d.Shifts(),
	}
}

func showDiff(c *console.Console, d study.Diff, changed []study.Pair) {
	if len(changed)+len(d.OnlyA)+len(d.OnlyB) == 0 {
		c.Printf("\nNothing changed in %s.", study.Count(len(d.Pairs), "run"))
		return
	}
	c.Printf("\nRuns: %d changed, %d unchanged, %d only in A, %d only in B.", len(changed), len(d.Pairs)-len(changed), len(d.OnlyA), len(d.OnlyB))
	section(c, []string{"changed", "policy", "memory", "modelled stall", "other columns"}, study.Map(changed, changeCells))
	named := func(r *study.Row) []string { return []string{r.Case.Title, r.Label, outcome(r)} }
	section(c, []string{"only in A", "policy", "memory"}, study.Map(d.OnlyA, named))
	section(c, []string{"only in B", "policy", "memory"}, study.Map(d.OnlyB, named))
	if shifts := d.Shifts(); len(changed) > 0 && slices.ContainsFunc(shifts, func(s study.Shift) bool { return s.Cases > 1 }) {
		section(c, []string{"policy", "cases", "memory of B against A, geometric mean"}, study.Map(shifts, func(s study.Shift) []string {
			return []string{s.Spec, fmt.Sprint(s.Cases), cmp.Or(study.Signed(study.Value(s.GeomeanGrowth)-1), "none: a case failed, or was measured in another way")}
		}))
	}
}

// section prints a table after an empty line, unless it has no rows.
func section(c *console.Console, heading []string, rows [][]string) {
	const most = 120
	if len(rows) == 0 {
		return
	}
	c.Printf("")
	c.Columns(append([][]string{heading}, rows[:min(len(rows), most)]...))
	if len(rows) > most {
		c.Printf("... and %d more, which --json lists", len(rows)-most)
	}
}

// outcome is a run's memory, or else why it has none.
func outcome(r *study.Row) string {
	if r.Failed() {
		return string(r.Status)
	}
	return study.Memory([]*study.Row{r}).Text(r)
}

func changeCells(p study.Pair) []string {
	const named = 3
	fromTo := func(a, b string) string {
		if a == b {
			return a
		}
		return a + " → " + b
	}
	memory := fromTo(outcome(p.A), outcome(p.B))
	if growth := study.Signed(p.Growth() - 1); growth != "" && p.Growth() != 1 {
		memory += " (" + growth + ")"
	}
	others := study.Filter(study.Map(p.Changes, func(change study.Change) string { return change.Column }), func(column string) bool {
		return !slices.Contains([]string{"min_capacity_bytes", "stall_ns"}, column)
	})
	if len(others) > named {
		others = append(others[:named], fmt.Sprintf("%d more", len(others)-named))
	}
	return []string{p.A.Case.Label, p.A.Label, memory, fromTo(study.Stall.Text(p.A), study.Stall.Text(p.B)), strings.Join(others, ", ")}
}
