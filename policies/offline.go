package policies

import (
	"context"
	"encoding/csv"
	"io"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/policies/internal/planner"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// OfflineOptions bound the search of PlanOffline. Each may be left 0.
type OfflineOptions struct {
	// Capacity is the height to fit in: the search stops at the first plan that does.
	Capacity units.Bytes
	// Alignment is what every offset must be a multiple of, besides its block's own alignment.
	Alignment units.Bytes
	// Steps is the budget of work. A billion take a few seconds, and the default is three billion.
	Steps int64
}

// OfflinePlan gives every block of a trace an offset in one arena.
type OfflinePlan struct {
	// Status is "optimal" or "feasible" if the plan fits, "infeasible" if it is proved that none
	// does, and "not_found" if the steps ran out first.
	Status string `json:"status"`
	// Fits says that the plan lies within the capacity, and Proved that more steps could not change Status.
	Fits, Proved bool `json:"-"`
	// Height is that of the lowest plan found, even if it does not fit. LowerBound is the peak of live bytes.
	Height     units.Bytes `json:"height_bytes"`
	LowerBound units.Bytes `json:"lower_bound_bytes"`
	// Capacity is what the plan had to fit in, or nil.
	Capacity *units.Bytes `json:"capacity_bytes"`
	Blocks   int          `json:"buffers"`
	Steps    int64        `json:"steps"`
	// PlannedTensors is the height of TensorFlow Lite Micro's own plan, or nil unless the trace is a model's.
	PlannedTensors *units.Bytes `json:"planned_tensors_bytes"`
	// Peak is nil unless the trace is a model's.
	Peak *ModelPeak `json:"peak"`

	buffers []planner.Buffer
	offsets []units.Bytes
}

// ModelPeak is the first operator during which the most bytes of a model's tensors are live.
type ModelPeak struct {
	Operator string      `json:"operator"`
	Bytes    units.Bytes `json:"live_bytes"`
	// Tensors are the live ones, largest first.
	Tensors []LiveTensor `json:"tensors"`
}

// LiveTensor is one of the tensors of a ModelPeak.
type LiveTensor struct {
	ID   string      `json:"id"`
	Size units.Bytes `json:"size_bytes"`
}

// PlanOffline places the blocks of a trace with all their lifetimes known, as low as it can find.
func PlanOffline(ctx context.Context, t *trace.Trace, o OfflineOptions) (*OfflinePlan, error) {
	buffers, err := planner.FromTrace(t, o.Alignment)
	if err != nil {
		return nil, err
	}
	s, err := planner.Solve(ctx, buffers, planner.Options{Capacity: o.Capacity, Steps: o.Steps})
	if err != nil {
		return nil, err
	}
	plan := &OfflinePlan{
		Status: string(s.Status), Fits: s.Status.Fits(), Proved: s.Status == planner.Optimal || s.Status == planner.Infeasible,
		Height: s.Height, LowerBound: s.LowerBound, Blocks: len(buffers), Steps: s.Steps, buffers: buffers, offsets: s.Offsets,
	}
	if o.Capacity > 0 {
		plan.Capacity = &o.Capacity
	}
	if isModel(t) {
		var height units.Bytes
		height, plan.Peak, err = measureModel(t, buffers)
		plan.PlannedTensors = &height
	}
	return plan, err
}

// WriteCSV writes the plan as rows of id,lower,upper,size,offset, whole or not at all. A column
// alignment follows if any block has one.
func (p *OfflinePlan) WriteCSV(path string) error {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	return safefile.Write(path, func(file io.Writer) error {
		// The writer keeps its first error for Error.
		w := csv.NewWriter(file)
		titles := []string{"id", "lower", "upper", "size", "offset"}
		if slices.ContainsFunc(p.buffers, func(b planner.Buffer) bool { return b.Alignment > 1 }) {
			titles = append(titles, "alignment")
		}
		_ = w.Write(titles)
		for i, b := range p.buffers {
			row := []string{
				table.Escape(b.ID), number(b.Lower), number(b.Upper), number(int64(b.Size)), number(int64(p.offsets[i])), number(int64(b.Alignment)),
			}
			_ = w.Write(row[:len(titles)])
		}
		w.Flush()
		return w.Error()
	})
}
