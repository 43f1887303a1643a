package tune

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// Cap bounds the mean stall, by a time or by a multiple of the defaults'. The zero value is no cap.
type Cap struct {
	Time     units.Nanos
	Multiple float64
}

// For returns the cap in nanoseconds, or +Inf, on the traces where the defaults have this standing.
func (c Cap) For(defaults study.Standing) float64 {
	most := math.Inf(1)
	if c.Time > 0 {
		most = float64(c.Time)
	}
	if stall := defaults.MeanStallNs; c.Multiple > 0 && stall != nil {
		most = min(most, *stall*c.Multiple)
	}
	return most
}

// Standings returns the summary of some rows, and the standing there of each of these SPECs.
func Standings(rows []result.Run, specs ...string) (*study.Summary, []study.Standing) {
	summary := study.New(rows).Summary()
	return summary, study.Map(specs, func(spec string) study.Standing {
		return summary.Standings[slices.IndexFunc(summary.Standings, func(p study.Standing) bool { return p.Spec == spec })]
	})
}

// compare is below 0 if a trial is better than the one that it would replace, and 0 if it is as good.
//
// The two are summed up together, so both means are over the cases that either completed, and one
// that fails in any of those has no score. After failures, what counts is the stall above the cap.
func compare(t, best *Trial, mostStall float64) int {
	if t.Spec.String() == best.Spec.String() {
		return 0
	}
	_, both := Standings(slices.Concat(t.Runs, best.Runs), t.Spec.String(), best.Spec.String())
	switch mine, other := both[0], both[1]; {
	case mine.GeomeanOverBound == nil:
		return 1
	case other.GeomeanOverBound == nil:
		return -1
	default:
		return cmp.Or(
			cmp.Compare(max(*mine.MeanStallNs, mostStall), max(*other.MeanStallNs, mostStall)),
			cmp.Compare(*mine.GeomeanOverBound, *other.GeomeanOverBound),
		)
	}
}

// fault returns the first error among a trial's runs, such as the policy's panic, or nil.
func fault(t *Trial) error {
	for _, run := range t.Runs {
		if run.Status == result.StatusError {
			return fmt.Errorf("%s on %s: %s", run.Spec, run.Trace, *run.Error)
		}
	}
	return nil
}

// Faults returns an error for each trial that had one.
func (o Outcome) Faults() []error {
	return study.Filter(study.Map(o.Trials, fault), func(err error) bool { return err != nil })
}
