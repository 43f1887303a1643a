package study

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rt "github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/sim/result"
)

func of(rows ...result.Run) *Study { return New(rows) }

func texts[T any](items []T, text func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, text(item))
	}
	return all
}

func caseLabels(s *Study) []string { return texts(s.Cases, func(c *Case) string { return c.Label }) }

func TestCasesAreNamedByWhatDiffers(t *testing.T) {
	var rows []result.Run
	for _, device := range []rt.Change{rt.Device("h200", 140), rt.Device("l4", 24)} {
		rows = append(rows, rt.Run("a", 110, device), rt.Run("b", 120, device))
	}
	s := New(rows)
	assert.Equal(t, []string{"h200", "l4"}, caseLabels(s))
	assert.Equal(t, "job · l4 · capacity 24 MiB", s.Cases[1].Title)
}

func TestARecordingBesideSeededTracesHasNoSeed(t *testing.T) {
	s := of(rt.Run("a", 110), rt.Run("a", 110, rt.Seed(1)), rt.Run("a", 110, rt.Seed(2)))
	assert.Equal(t, []string{"job", "churn:live=9 · seed 1", "churn:live=9 · seed 2"}, caseLabels(s))
}

func TestLoneRunsOfATraceShareACase(t *testing.T) {
	s := of(rt.Run("a", 110, rt.Device("h200", 140)), rt.Run("a", 110, rt.Device("l4", 24)))
	require.Len(t, s.Cases, 1)
	assert.Equal(t, []string{"a · h200", "a · l4"}, texts(s.Runs, func(r *Row) string { return r.Label }))
}

func TestPoliciesAtTheirOwnCapacitiesShareACaseEvenIfSomeTie(t *testing.T) {
	s := of(rt.Run("a", 110, rt.Device("h200", 110)), rt.Run("b", 110, rt.Device("h200", 110)), rt.Run("c", 120, rt.Device("h200", 120)))
	assert.Len(t, s.Cases, 1)
}

func TestTracesOfOneNameAreNotMixed(t *testing.T) {
	other := func(r *result.Run) { r.TraceHash = "0123456789" }
	assert.Equal(t, []string{"job (job)", "job (01234567)"}, caseLabels(of(rt.Run("a", 110), rt.Run("a", 110, other))))
	second := func(r *result.Run) { r.Device = new(int64(1)) }
	assert.Equal(t, []string{"job", "job (device 1)"}, caseLabels(of(rt.Run("a", 110), rt.Run("a", 110, second))))
}

func TestCapacitiesThatRoundAlikeStayApart(t *testing.T) {
	more := func(r *result.Run) { r.CapacityBytes++ }
	s := of(rt.Run("a", 110, more), rt.Run("b", 110, more), rt.Run("a", 110, more, more), rt.Run("b", 110, more, more))
	assert.Equal(t, []string{"capacity 1.00 GiB", "capacity 1.00 GiB + 1 B"}, caseLabels(s))
}

func TestTheBoundCoversAFirstRequestThatFailed(t *testing.T) {
	atOnce := func(r *result.Run) { r.PeakRequestedBytes = 0 }
	assert.Equal(t, "lower bound at least 8 MiB", of(rt.Run("a", 0, rt.OOM, atOnce)).Cases[0].BoundText())
}

func TestFront(t *testing.T) {
	c := of(
		rt.Run("small", 101, rt.Takes(90)), rt.Run("beaten", 130, rt.Takes(50)), rt.Run("fast", 150, rt.Takes(1)),
		rt.Run("middle", 120, rt.Takes(50)), rt.Run("slow", 101, rt.Takes(99)), rt.Run("failed", 10, rt.Takes(0), rt.OOM),
	).Cases[0]
	assert.Equal(t, []string{"fast", "middle", "small"}, texts(c.Front(), (*Row).Name))
}

func TestFeaturedKeepsTheBaselineAndEachPolicy(t *testing.T) {
	c := of(
		rt.Run("a:n=1", 103), rt.Run("a:n=2", 101), rt.Run("a:n=3", 102), rt.Run("b:n=1", 190), rt.Run("b:n=2", 180),
		rt.Run("c", 300, rt.Baseline),
	).Cases[0]
	assert.Equal(t, []string{"a:n=2", "b:n=2", "c"}, texts(c.Featured(3), (*Row).Name))
}

func TestSweepHoldsAllElseEqual(t *testing.T) {
	sweeps := of(
		rt.Run("a:size=1MiB,fast=yes", 130), rt.Run("a:size=256,fast=yes", 110), rt.Run("a:size=4KiB,fast=yes", 120),
		rt.Run("a:size=256,fast=no", 111), rt.Run("b", 150),
	).Sweeps()
	require.Len(t, sweeps, 2)
	assert.Equal(t, []string{"256 B", "4 KiB", "1 MiB"}, texts(sweeps[0].Levels, func(l Level) string { return l.Text }))
	assert.Len(t, sweeps[0].Runs(), 3)
	assert.Equal(t, []string{"a:size=256,fast=yes", "a:size=256,fast=no"}, texts(sweeps[1].Runs(), (*Row).Name))
}

func TestSeedsOfOneGeneratorAreGrouped(t *testing.T) {
	seeds := of(rt.Run("a", 110, rt.Seed(1)), rt.Run("a", 120, rt.Seed(2)), rt.Run("a", 130, rt.Seed(3)), rt.Run("a", 500)).Seeds()
	require.Len(t, seeds, 1)
	assert.Equal(t, "churn:live=9", seeds[0].Runs[0].Settings[Trace].Text)
	mean, deviation := Spread(Overhead.Values(seeds[0].Runs))
	assert.InDelta(t, 0.2, mean, 1e-12)
	assert.InDelta(t, 0.1, deviation, 1e-12)
}

func TestFormats(t *testing.T) {
	for want, got := range map[string]string{
		"":           Bytes.Format(math.NaN()),
		"1.50 GiB":   Bytes.Format(3 << 29),
		"0 ns":       Nanoseconds.Format(0),
		"12.3 µs":    Nanoseconds.Format(12_345),
		"7,200 s":    Nanoseconds.Format(7200e9),
		"2.50 mJ":    Joules.Format(0.0025),
		"10.0":       Plain.Format(9.9999),
		"+0.004%":    Signed(0.00004),
		"-12.5%":     Signed(-0.125),
		"0%":         Signed(0),
		"1,250%":     Ratio.Format(12.5),
		"-123,456":   Grouped(-123456),
		"2 policies": Count(2, "policy"),
	} {
		assert.Equal(t, want, got)
	}
}
