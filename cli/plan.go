package cli

import (
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/units"
)

type planFlags struct {
	out                 flags.Values[string]
	capacity, alignment flags.Values[units.Bytes]
	steps               flags.Values[int64]
	asJSON              bool
	input               flags.Trace
}

// planSummary is the JSON of plan.
type planSummary struct {
	*policies.OfflinePlan
	// Out is the file that was written, if one was.
	Out      *string  `json:"out"`
	Warnings []string `json:"warnings"`
}

func planCommand(c *console.Console) *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "plan TRACE",
		Short: "Place every block offline, with all lifetimes known",
		Long: `Give each block of a trace an offset in one arena, as low as the planner can find, and check the
result. With --capacity, look for a plan that fits in it, and stop at the first.

The status is optimal or feasible if there is a plan, infeasible if it is proved that none fits, and
not_found if the steps ran out first. Only a plan that fits is written.`,
		Example: `  simulate plan snapshot.pickle --out plan.csv
  simulate plan buffers.csv --capacity 1MiB --out plan.csv
  simulate plan model.tflite`,
		Args: arguments("TRACE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			summary, err := f.plan(cmd, c, args[0])
			if err != nil {
				return err
			}
			c.Warn(summary.Warnings...)
			if f.asJSON {
				return c.JSON(summary)
			}
			showPlan(c, summary)
			return nil
		},
	}
	f.out.Define(cmd, "out", flags.Once, parsePlanPath, "write id,lower,upper,size,offset and any alignment to this CSV `FILE`")
	f.capacity.Define(cmd, "capacity", flags.Once, parse.Size, "the `SIZE` that the plan must fit in (default: none)")
	f.alignment.Define(cmd, "alignment", flags.Once, parseAlignment, "make every offset a multiple of this `SIZE` too")
	f.steps.Define(cmd, "steps", flags.Once, parseSteps, "work for at most `N` steps; a billion take a few seconds (default 3e9)")
	flags.AddJSON(cmd, &f.asJSON)
	f.input.Add(cmd)
	return cmd
}

// parsePlanPath refuses a name that would pass the CSV off as another format.
func parsePlanPath(text string) (string, error) {
	if ending := strings.ToLower(filepath.Ext(text)); slices.Contains([]string{".parquet", ".json", ".gz", ".zst"}, ending) {
		return "", fmt.Errorf("a plan is a plain CSV, so its name cannot end in %s", ending)
	}
	return flags.ParsePath(text)
}

func parseAlignment(text string) (units.Bytes, error) {
	alignment, err := parse.Size(text)
	if err == nil && alignment > units.GiB {
		err = fmt.Errorf("%v is above the largest alignment, %v", alignment, units.GiB)
	}
	return alignment, err
}

func parseSteps(text string) (int64, error) {
	steps, err := units.ParseWhole[int64](text)
	if err != nil || steps < 1 || steps > 1e18 {
		return 0, fmt.Errorf("%q is not a whole number from 1 to 1e18", text)
	}
	return steps, nil
}

func (f *planFlags) plan(cmd *cobra.Command, c *console.Console, path string) (*planSummary, error) {
	out := f.out.Or("")
	if isPartOfInput(out, path) {
		return nil, fmt.Errorf("%s is the input, which plan never overwrites: give --out another name", out)
	}
	t, err := f.input.OpenToReplay(c, path)
	if err != nil {
		return nil, err
	}
	plan, err := console.During(c, "planning", func() (*policies.OfflinePlan, error) {
		return policies.PlanOffline(cmd.Context(), t, policies.OfflineOptions{
			Capacity: f.capacity.Or(0), Alignment: f.alignment.Or(0), Steps: f.steps.Or(0),
		})
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	summary := &planSummary{OfflinePlan: plan, Warnings: append([]string{}, t.Warnings...)}
	if t.Summary.Failures > 0 {
		summary.Warnings = append(summary.Warnings, fmt.Sprintf(
			"Requests that ran out of memory in the recording (%s) are planned too, each live for an instant.", console.Grouped(t.Summary.Failures)))
	}
	switch {
	case out == "":
	case plan.Fits:
		summary.Out, err = &out, plan.WriteCSV(out)
	default:
		summary.Warnings = append(summary.Warnings, fmt.Sprintf("%s was not written, since no plan that fits was found.", out))
	}
	return summary, err
}

// isPartOfInput reports whether out is the input file or, unless it is a CSV as an earlier plan
// would be, a file in the input folder.
func isPartOfInput(out, input string) bool {
	same := safefile.Same(out, input)
	if out != "" && filepath.Ext(out) != ".csv" {
		// An input that cannot be read is reported when it is opened.
		_ = filepath.WalkDir(input+string(filepath.Separator), func(path string, _ fs.DirEntry, _ error) error {
			same = same || safefile.Same(out, path)
			return nil
		})
	}
	return same
}

func showPlan(c *console.Console, s *planSummary) {
	height := console.Exactly(s.Height)
	if excess := s.Height - s.LowerBound; excess > 0 {
		// Rounded up, so that no excess reads as 0%.
		height += fmt.Sprintf(", %.2f%% above the lower bound", math.Ceil(1e4*float64(excess)/float64(s.LowerBound))/100)
	}
	rows := [][]string{
		{"status", s.Status + ": " + explainPlan(s)},
		{"lowest plan", height},
		{"lower bound", console.Exactly(s.LowerBound) + ", the peak of live bytes"},
	}
	rows = append(rows, modelRows(s.OfflinePlan)...)
	if s.Capacity != nil {
		rows = append(rows, []string{"capacity", console.Exactly(*s.Capacity)})
	}
	rows = append(rows, []string{"buffers", console.Grouped(s.Blocks)}, []string{"search steps", console.Grouped(s.Steps)})
	if s.Out != nil {
		rows = append(rows, []string{"wrote", *s.Out})
	}
	c.Columns(rows)
}

// modelRows set TensorFlow Lite Micro's plan beside ours, with the operator and the tensors at the peak.
func modelRows(plan *policies.OfflinePlan) (rows [][]string) {
	if own := plan.PlannedTensors; own != nil {
		text := console.Exactly(*own) + " of planned tensors"
		if excess := *own - plan.Height; excess > 0 {
			text += ", " + excess.String() + " more than the lowest plan"
		}
		rows = append(rows, []string{"TensorFlow Lite Micro", text})
	}
	if plan.Peak != nil {
		rows = append(rows, []string{"peak", "at operator " + plan.Peak.Operator})
		for _, tensor := range plan.Peak.Tensors {
			rows = append(rows, []string{"", console.Exactly(tensor.Size) + "  " + plaintext.Shorten(plaintext.Line(tensor.ID), 72)})
		}
	}
	return rows
}

func explainPlan(s *planSummary) string {
	switch {
	case s.Fits && s.Proved:
		return "no plan is lower"
	case s.Fits && s.Capacity != nil:
		return "the plan fits, and a lower one may exist"
	case s.Fits:
		return "a lower plan may exist"
	case !s.Proved:
		return "a plan that fits may exist; raise --steps to look further"
	case s.LowerBound > *s.Capacity:
		return "the live bytes alone exceed the capacity"
	}
	return "the live bytes fit, but it is proved that no placement of them does"
}
