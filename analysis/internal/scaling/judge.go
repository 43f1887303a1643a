package scaling

import (
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// The bounds, in percent, within which recordings give a prediction.
const (
	// leastPaired is of the requests of two recordings. Runs of one program reach 90% and more.
	leastPaired = 75
	// mostOutgrowing is of the bytes, for tensors that grow faster than any law allows.
	mostOutgrowing = 5
	// mostOffset is of the bytes, for tensors that grow more slowly than the scale. More earns a warning.
	mostOffset = 20
	// mostMissed is of a recording's peak, for how far the prediction of that recording may fall short without a warning.
	mostMissed = 5
)

// pairRecordings returns the partner, or nil, of each of the template's starting blocks and then of
// each of its requests. It refuses recordings of different programs.
func pairRecordings(template, other *recording) ([]*request, error) {
	ratio := float64(template.scale) / float64(other.scale)
	var partners []*request
	paired := 0
	collect := func(indexes []int, from []request) {
		for _, j := range indexes {
			if partners = append(partners, nil); j != noPartner {
				partners[len(partners)-1], paired = &from[j], paired+1
			}
		}
	}
	collect(pairBySize(template.start, other.start, ratio), other.start)
	inOrder := pairInOrder(template.history, other.history, ratio)
	collect(inOrder, other.history)

	compared := len(template.start) + len(other.start)
	if lastOther := slices.Max(inOrder); lastOther != noPartner {
		compared += lengthWithoutRepeats(template.history, slices.Index(inOrder, lastOther)) + lengthWithoutRepeats(other.history, lastOther)
	}
	if share := 200 * paired / max(compared, 1); share < leastPaired {
		return nil, fmt.Errorf("%s and %s look like different programs: only %d%% of their requests pair up. "+
			"Record the same code with the same seed, change only the size, and check the sizes given", other.label(), template.label(), share)
	}
	return partners, nil
}

// lengthWithoutRepeats counts a history's requests, apart from those after the last pair that have
// an earlier size: one recording may go on for more steps than the other.
func lengthWithoutRepeats(history []request, lastPaired int) int {
	seen := map[units.Bytes]bool{}
	length := 0
	for i, r := range history {
		if i <= lastPaired {
			seen[r.size] = true
		} else if seen[r.size] {
			continue
		}
		length++
	}
	return length
}

// findings sorts the template's requests by how their sizes behave.
type findings struct {
	all, unpaired, growing, outgrowing, offset tally
}

func (f *findings) add(r request, points []point, fitted law, ok bool) {
	f.all.add(r)
	if !ok {
		f.unpaired.add(r)
		if !r.scratch && len(points) > 1 && outgrows(points[0], points[1]) {
			f.outgrowing.add(r)
		}
	} else if points[0].size != points[1].size {
		f.growing.add(r)
		if !r.scratch && math.Abs(fitted.constant) > 0.1*points[0].size {
			f.offset.add(r)
		}
	}
}

// judge refuses recordings from which no prediction follows, and warns where the prediction may be poor.
func (f *findings) judge(recordings []*recording) (warnings []string, _ error) {
	both := recordings[1].label() + " and " + recordings[0].label()
	if share := f.outgrowing.of(f.all).Bytes; share > mostOutgrowing {
		cure := "add a third recording, which allows sizes that grow as a square"
		if len(recordings) > 2 {
			cure = "no line or square explains them"
		}
		return nil, fmt.Errorf("between %s, %.0f%% of the bytes grow faster than the size does: check the sizes given; if they are right, %s", both, share, cure)
	}
	if f.growing.requests == 0 {
		return nil, fmt.Errorf("no request grows between %s, so they look like recordings at one size", both)
	}
	if share := f.offset.of(f.all).Bytes; share > mostOffset {
		warnings = append(warnings, fmt.Sprintf("%.0f%% of the bytes grow, but not in proportion to the size. "+
			"Check the sizes given, and that nothing else differs between the recordings.", share))
	}
	return warnings, nil
}

// missedPeaks predicts the other recordings, and warns of each that needs clearly more than is predicted.
// The pairing cannot tell: it passes over steps that the template lacks.
func (m *Model) missedPeaks(others []*recording) (warnings []string, _ error) {
	for _, r := range others {
		predicted, err := m.At(r.scale)
		if err != nil {
			return nil, err
		}
		if got, want := predicted.Summary.PeakRequested, r.Summary.PeakRequested; float64(got) < float64(want)*(1-mostMissed/100.0) {
			warnings = append(warnings, fmt.Sprintf("The prediction may be too low: at size %d it peaks at %v, where the recording reaches %v. "+
				"Check that the recording at %d has as many steps as that one.", r.scale, got, want, m.template.scale))
		}
	}
	return warnings, nil
}
