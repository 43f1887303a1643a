package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/policies/internal/planner"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const tflmName = "tflm"

// tflm is the planner of TensorFlow Lite Micro (TFLM), and so the baseline for a .tflite model. It is
// replayed as any plan is. It knows nothing of capacity: a tensor that ends above it has no place.
func init() {
	Register(Definition[struct{}]{
		Name:    tflmName,
		Summary: "TensorFlow Lite Micro's offline planner: largest first, each at the lowest free offset",
		New:     newTFLM,
		Traits:  func(struct{}) Traits { return Traits{NeedsFuture: true} },
	})
}

func newTFLM(env Env, _ struct{}) (Policy, error) {
	p, requests, err := newBlankPlan(env, false, planner.NamedRequests)
	if err != nil {
		return nil, err
	}
	inPools, err := foldPools(env.Future, requests, p.arena.Span, 1)
	if err != nil {
		return nil, err
	}
	var buffers []planner.Buffer
	var ordinals []int
	for ordinal, r := range requests {
		if r.Size > 0 && !p.outgrowsRegion(r.Size) {
			buffers, ordinals = append(buffers, r), append(ordinals, ordinal)
		}
	}
	var plan planner.Solution
	if plan.Offsets, plan.Height, err = planner.PlaceAsTFLM(buffers); err != nil {
		return nil, err
	}
	if p.arena.Span < p.arena.Limit {
		plan.KeepWithinRegions(buffers, p.arena.Span)
	}
	p.adopt(buffers, plan.Offsets, ordinals, inPools)
	p.stats = map[string]float64{"height_bytes": float64(plan.Height)}
	if isModel(env.Future) {
		err = p.describeModel(env)
	}
	return p, err
}

func isModel(t *trace.Trace) bool { return slices.Contains(t.Recorded.Policies, tflmName) }

// measureModel returns the height of TFLM's plan for a model's tensors, and their peak if there is one.
func measureModel(t *trace.Trace, tensors []planner.Buffer) (units.Bytes, *ModelPeak, error) {
	_, height, err := planner.PlaceAsTFLM(tensors)
	if err != nil {
		return 0, nil, err
	}
	found, err := planner.PeakOf(t)
	if found == nil {
		return height, nil, err
	}
	peak := &ModelPeak{Operator: found.Work, Bytes: found.Bytes}
	for _, ordinal := range found.Live {
		peak.Tensors = append(peak.Tensors, LiveTensor{ID: tensors[ordinal].ID, Size: tensors[ordinal].Size})
	}
	slices.SortStableFunc(peak.Tensors, func(a, b LiveTensor) int { return cmp.Compare(b.Size, a.Size) })
	return height, peak, nil
}

// describeModel tells the user what TFLM itself needs, where the peak is, and how this run differs.
func (p *planned) describeModel(env Env) error {
	tensors, err := planner.NamedRequests(env.Future, 1)
	if err != nil {
		return err
	}
	height, peak, err := measureModel(env.Future, tensors)
	p.stats["planned_tensors_bytes"] = float64(height)
	warn := func(format string, args ...any) { p.warnings = append(p.warnings, fmt.Sprintf(format, args...)) }
	if peak != nil {
		warn("TensorFlow Lite Micro needs %d B for planned tensors. At most %d B are live, at operator %s: %s.",
			int64(height), int64(peak.Bytes), peak.Operator, listTensors(peak.Tensors))
	}
	if max(env.Alignment, env.PageSize) > planner.TFLMAlignment {
		warn("This device aligns blocks to %v and gives pages of %v, so its footprints are not a microcontroller's. The profile ethos-u65 has 16 B for both.",
			env.Alignment, env.PageSize)
	}
	if height > p.arena.Limit {
		warn("TensorFlow Lite Micro would not start in so little memory. Here the tensors that its plan puts above the capacity have no place.")
	}
	return err
}

func listTensors(tensors []LiveTensor) string {
	const mostNamed = 6
	var names []string
	for _, t := range tensors[:min(len(tensors), mostNamed)] {
		names = append(names, fmt.Sprintf("%.72q (%d B)", t.ID, int64(t.Size)))
	}
	if more := len(tensors) - mostNamed; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
