package scaling

import (
	"cmp"
	"math"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// noPartner stands in a list of partners for a request that has none.
const noPartner = -1

// window is how many requests of each recording are aligned at a time. It bounds the longest run
// of requests that one recording may have and the other lack, at about half of itself.
const window = 1024

// The scores of an alignment. A loose pair earns nothing, but spares two gaps.
const (
	scoreExact = 4
	scoreClose = 3
	scoreLoose = 0
	scoreGap   = -1
	scoreNever = -1 << 20
)

// likeness scores two requests as partners. Their size grows as the scale to this power.
func likeness(power float64, sameLifetime bool) int32 {
	const exact, near = 1e-9, 0.02
	if power < -near || power > 2.2 {
		return scoreNever
	}
	var penalty int32
	if !sameLifetime {
		penalty = 1
	}
	switch off := math.Abs(power - math.Floor(power+0.5)); {
	case off < exact:
		return scoreExact - penalty
	case off < near:
		return scoreClose - penalty
	case sameLifetime:
		return scoreLoose
	}
	return scoreNever
}

// aligner pairs two histories in order, as a sequence alignment does. A greedy pairing would lose
// its place: where the scale doubles, one tensor's size is often another's in the other recording.
type aligner struct {
	large, small []request
	// largeLog and smallLog are the sizes' logarithms to the base of the ratio of the scales, so
	// that their difference is a power.
	largeLog, smallLog []float64
	// scores[i][j] is the best score for the first i and j requests of the window.
	scores [window + 1][window + 1]int32
}

// pairInOrder returns, for each request of large, the index of its partner in small. ratio is that of their scales.
func pairInOrder(large, small []request, ratio float64) []int {
	logs := func(requests []request) (logs []float64) {
		for _, r := range requests {
			logs = append(logs, math.Log(float64(r.size))/math.Log(ratio))
		}
		return logs
	}
	a := &aligner{large: large, small: small, largeLog: logs(large), smallLog: logs(small)}
	partners := slices.Repeat([]int{noPartner}, len(large))
	for i, j := 0, 0; i < len(large) && j < len(small); {
		i, j = a.advance(i, j, partners)
	}
	return partners
}

func (a *aligner) score(i, j int) int32 {
	return likeness(a.largeLog[i]-a.smallLog[j], a.large[i].scratch == a.small[j].scratch)
}

// advance aligns the window that begins at the requests i0 and j0, and returns where the next
// begins. It keeps only the first half of the alignment, since the rest was chosen blind to what follows.
func (a *aligner) advance(i0, j0 int, partners []int) (nextI, nextJ int) {
	rows, columns := min(window, len(a.large)-i0), min(window, len(a.small)-j0)
	i, j := a.fill(i0, j0, rows, columns)
	last := i0+i == len(a.large) || j0+j == len(a.small)
	for i > 0 && j > 0 {
		keep := last || max(i, j) <= window/2
		if keep && nextI == 0 {
			nextI, nextJ = i0+i, j0+j
		}
		switch a.scores[i][j] {
		case a.scores[i-1][j] + scoreGap:
			i--
		case a.scores[i][j-1] + scoreGap:
			j--
		default:
			if i, j = i-1, j-1; keep {
				partners[i0+i] = j0 + j
			}
		}
	}
	if nextI == 0 {
		return i0 + i, j0 + j
	}
	return nextI, nextJ
}

// fill scores a window, and returns the best place at which an alignment leaves it.
func (a *aligner) fill(i0, j0, rows, columns int) (endI, endJ int) {
	for k := range window + 1 {
		a.scores[k][0], a.scores[0][k] = int32(k)*scoreGap, int32(k)*scoreGap
	}
	best := int32(math.MinInt32)
	for i := 1; i <= rows; i++ {
		above, row := &a.scores[i-1], &a.scores[i]
		for j := 1; j <= columns; j++ {
			row[j] = max(above[j-1]+a.score(i0+i-1, j0+j-1), max(above[j], row[j-1])+scoreGap)
			if (i == rows || j == columns) && row[j] > best {
				best, endI, endJ = row[j], i, j
			}
		}
	}
	return endI, endJ
}

// pairBySize is pairInOrder for starting blocks, whose order means nothing. Blocks choose from the
// smallest up, and take the smallest partner that suits them, which no later block could use.
func pairBySize(large, small []request, ratio float64) []int {
	waiting := map[units.Bytes][]int{}
	for j, r := range small {
		waiting[r.size] = append(waiting[r.size], j)
	}
	order := make([]int, len(large))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(large[a].size, large[b].size) })
	partners := slices.Repeat([]int{noPartner}, len(large))
	for _, i := range order {
		for _, growth := range []float64{ratio * ratio, ratio, 1} {
			size := units.Bytes(math.Round(float64(large[i].size) / growth))
			if queue := waiting[size]; len(queue) > 0 {
				partners[i], waiting[size] = queue[0], queue[1:]
				break
			}
		}
	}
	return partners
}
