package cli

import (
	"cmp"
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
			d := study.Compare(study.Of(a), study.Of(b))
			changed := study.Filter(d.Pairs, func(p study.Pair) bool { return len(p.Changes) > 0 })
			if asJSON {
				return c.JSON(diffJSON(a.About, b.About, d, changed))
			}
			c.Printf("A: %s, made by %s", args[0], cmp.Or(a.About.Build, "a build that it does not record"))
			c.Printf("B: %s, made by %s", args[1], cmp.Or(b.About.Build, "a build that it does not record"))
			showDiff(c, d, changed, cacheNames(slices.Concat(a.Runs, b.Runs)))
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
	return struct {
		BuildA    *string       `json:"build_a"`
		BuildB    *string       `json:"build_b"`
		Unchanged int           `json:"unchanged"`
		Changed   []changedRun  `json:"changed"`
		OnlyInA   []any         `json:"only_in_a"`
		OnlyInB   []any         `json:"only_in_b"`
		Policies  []study.Shift `json:"policies"`
	}{
		known(a.Build), known(b.Build), len(d.Pairs) - len(changed),
		study.Map(changed, func(p study.Pair) changedRun { return changedRun{p.A.Trace, p.A.Spec, p.A.RunID, p.B.RunID, p.Changes} }),
		study.Map(d.OnlyA, (*study.Row).Stored), study.Map(d.OnlyB, (*study.Row).Stored), d.Shifts(),
	}
}

func showDiff(c *console.Console, d study.Diff, changed []study.Pair, caches map[string][]string) {
	if len(changed)+len(d.OnlyA)+len(d.OnlyB) == 0 {
		c.Printf("\nNothing changed in %s.", study.Count(len(d.Pairs), "run"))
		return
	}
	c.Printf("\nRuns: %d changed, %d unchanged, %d only in A, %d only in B.", len(changed), len(d.Pairs)-len(changed), len(d.OnlyA), len(d.OnlyB))
	if slices.ContainsFunc(changed, func(p study.Pair) bool { return p.A.KV != nil }) {
		section(c, []string{"changed", "policy", "pool", "true reuse", "preemptions", "other columns"}, study.Map(changed, func(p study.Pair) []string {
			reuse := func(r *study.Row) string { return study.Ratio.Format(study.Value(r.KV.Reuse)) }
			return append(caches[p.A.RunID], fromTo(reuse(p.A), reuse(p.B)),
				fromTo(study.Grouped(p.A.KV.Preemptions), study.Grouped(p.B.KV.Preemptions)), otherColumns(p, "reuse", "preemptions"))
		}))
	} else {
		section(c, []string{"changed", "policy", "memory", "modelled stall", "other columns"}, study.Map(changed, changeCells))
	}
	named := func(r *study.Row) []string {
		if r.KV != nil {
			return caches[r.RunID]
		}
		return []string{r.Case.Title, r.Label, outcome(r)}
	}
	section(c, []string{"only in A", "policy", "memory"}, study.Map(d.OnlyA, named))
	section(c, []string{"only in B", "policy", "memory"}, study.Map(d.OnlyB, named))
	if shifts := d.Shifts(); len(changed) > 0 && slices.ContainsFunc(shifts, func(s study.Shift) bool { return s.Cases > 1 }) {
		section(c, []string{"policy", "cases", "memory of B against A, geometric mean"}, study.Map(shifts, func(s study.Shift) []string {
			return []string{s.Spec, fmt.Sprint(s.Cases), cmp.Or(study.Signed(study.Value(s.GeomeanGrowth)-1), "none: a case failed, or was measured in another way")}
		}))
	}
}

// cacheNames gives the case, the policy and the pool of each run of a KV cache, by its id.
func cacheNames(runs []result.Run) map[string][]string {
	names := map[string][]string{}
	for _, c := range study.KVCases(result.KVRows(runs)) {
		for _, r := range c.Runs {
			names[r.RunID] = []string{c.Title, r.Label, r.Pool}
		}
	}
	return names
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
	memory := fromTo(outcome(p.A), outcome(p.B))
	if growth := study.Signed(p.Growth() - 1); growth != "" && p.Growth() != 1 {
		memory += " (" + growth + ")"
	}
	stall := fromTo(study.Stall.Text(p.A), study.Stall.Text(p.B))
	return []string{p.A.Case.Label, p.A.Label, memory, stall, otherColumns(p, "min_capacity_bytes", "stall_ns")}
}

func fromTo(a, b string) string {
	if a == b {
		return a
	}
	return a + " → " + b
}

// otherColumns names the first few columns that changed, but for those that are shown.
func otherColumns(p study.Pair, shown ...string) string {
	const named = 3
	others := study.Filter(study.Map(p.Changes, func(change study.Change) string { return change.Column }), func(column string) bool {
		return !slices.Contains(shown, column)
	})
	if len(others) > named {
		others = append(others[:named], fmt.Sprintf("%d more", len(others)-named))
	}
	return strings.Join(others, ", ")
}
