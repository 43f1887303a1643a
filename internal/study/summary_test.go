package study

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rt "github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/sim/result"
)

func bySpec(s *Study) map[string]result.Summary {
	rows := map[string]result.Summary{}
	for _, row := range s.Summary().Rows() {
		rows[row.Spec] = row
	}
	return rows
}

func TestSummaryAgainstTheBoundAndAChosenBaseline(t *testing.T) {
	rows := bySpec(Against("b", []result.Run{
		rt.Run("a", 100, rt.On("x"), rt.Baseline), rt.Run("b", 200, rt.On("x")), rt.Run("c", 100, rt.On("x"), rt.Moves),
		rt.Run("a", 400, rt.On("y"), rt.Baseline), rt.Run("b", 400, rt.On("y")), rt.Run("c", 100, rt.On("y"), rt.Moves),
	}))
	a := rows["a"]
	assert.InDeltaSlice(t, []float64{2, 2.5, 4}, []float64{*a.GeomeanOverBound, *a.MedianOverBound, *a.WorstOverBound}, 1e-12)
	assert.InDeltaSlice(t, []float64{math.Sqrt(0.5), 0.75, 1}, []float64{*a.GeomeanOverBaseline, *a.MedianOverBaseline, *a.WorstOverBaseline}, 1e-12)
	assert.Equal(t, "b", *a.BaselineSpec)
	assert.Equal(t, []*int64{new(int64(2)), new(int64(1)), nil}, []*int64{a.Wins, rows["b"].Wins, rows["c"].Wins})
}

func TestTheRunsOfACaseShareOneBound(t *testing.T) {
	laterFrees := func(r *result.Run) { r.PeakRequestedBytes = 109 * rt.MiB }
	s := of(rt.Run("more", 110, laterFrees), rt.Run("less", 105), rt.Run("quits", 60, rt.OOM))
	assert.InDeltaSlice(t, []float64{0.10, 0.05}, Overhead.Values(s.Runs), 1e-9)
	assert.Equal(t, "less", s.Summary().Standings[0].Spec)
	assert.InDelta(t, 1.10, *bySpec(s)["more"].GeomeanOverBound, 1e-9)
}

func TestAFailureImprovesNoFigure(t *testing.T) {
	sum := of(
		rt.Run("quits", 100, rt.On("x")), rt.Run("lasts", 110, rt.On("x")),
		rt.Run("quits", 120, rt.On("y")), rt.Run("lasts", 130, rt.On("y")),
		rt.Run("quits", 60, rt.On("hard"), rt.OOM), rt.Run("lasts", 300, rt.On("hard")),
		rt.Run("quits", 60, rt.On("huge"), rt.OOM), rt.Run("lasts", 60, rt.On("huge"), rt.OOM),
	).Summary()
	lasts, quits := sum.Standings[0], sum.Standings[1]
	require.Equal(t, "lasts", lasts.Spec)
	assert.InDelta(t, math.Cbrt(1.1*1.3*3), *lasts.GeomeanOverBound, 1e-12)
	assert.Equal(t, []*float64{nil, new(1.2), nil, nil}, []*float64{quits.GeomeanOverBound, quits.MedianOverBound, quits.WorstOverBound, quits.MeanStallNs})
	assert.Equal(t, []int64{4, 2, 3}, []int64{quits.Cases, quits.Completed, quits.ComparedCases})
	assert.Equal(t, []string{"1 case that no policy completed"}, sum.LeftOut)
}

func repack(r *result.Run) { r.Estimate, r.Repacked = true, true }

func TestAnInexactRivalLeavesTheBaselineRanked(t *testing.T) {
	rows := bySpec(of(rt.Run("torch", 100, rt.Baseline), rt.Run("inexact", 150, rt.Estimate)))
	assert.EqualValues(t, 1, *rows["torch"].Wins)
	assert.InDelta(t, 1.5, *rows["inexact"].GeomeanOverBaseline, 1e-12)
}

func TestAWrapperDoesNotBeatTheResumedBaseline(t *testing.T) {
	midRun := []result.Run{rt.Run("torch", 120, rt.On("late"), rt.Baseline), rt.Run("wrapper", 110, rt.On("late"), repack)}
	rows := bySpec(New(append(midRun, rt.Run("torch", 130, rt.Baseline), rt.Run("wrapper", 130))))
	wrapper := rows["wrapper"]
	wrapper.Spec = "torch"
	assert.Equal(t, rows["torch"], wrapper)

	rows = bySpec(New(midRun))
	assert.Nil(t, rows["torch"].GeomeanOverBound)
	assert.Nil(t, rows["wrapper"].GeomeanOverBaseline)
	assert.InDelta(t, 1.1, *rows["wrapper"].GeomeanOverBound, 1e-12)

	repacked := of(rt.Run("torch", 110, rt.Baseline, repack), rt.Run("wrapper", 110, repack))
	assert.InDelta(t, 1, *bySpec(repacked)["wrapper"].GeomeanOverBaseline, 1e-12)
}

func TestRunsAtTheirSmallestAreJudgedByCapacity(t *testing.T) {
	s := of(rt.Run("a", 110, rt.Needs(150)), rt.Run("b", 120, rt.Needs(120)), rt.Run("a", 110), rt.Run("b", 200))
	assert.Equal(t, []string{"capacity smallest", "capacity 1 GiB"}, caseLabels(s))
	rows := bySpec(s)
	assert.InDelta(t, 1.5, *rows["a"].WorstOverBound, 1e-12)
	assert.InDelta(t, 1.2, *rows["b"].WorstOverBound, 1e-12)
	assert.EqualValues(t, 1, *rows["b"].Wins)
}
