package report

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/plaintext"
	rt "github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

func tableOf(t *testing.T, colour bool, runs ...result.Run) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, Options{}.Table(&out, runs, colour))
	return out.String()
}

func mixedRuns() []result.Run {
	broken := func(r *result.Run) { r.Status, r.Error = result.StatusError, new("event 3: blocks overlap") }
	return []result.Run{
		rt.Run("torch", 150, rt.Baseline), rt.Run("buddy", 70, rt.OOM), rt.Run("tlsf", 120),
		rt.Run("tlsf:defrag=compact", 101, rt.Moves, rt.Takes(40)), rt.Run("mine", 2, broken),
	}
}

// thousandRuns is 5 seeds, 4 capacities and 50 policies; the smallest capacity is too small for some.
func thousandRuns() (runs []result.Run) {
	for i := range int64(1000) {
		seed, capacity, policy := i/200, 140+i/50%4*100, i%50
		changes := []rt.Change{rt.Seed(seed), rt.Device("h200", capacity), rt.Takes(60 - policy), rt.Computes}
		if 101+policy+seed > capacity {
			changes = append(changes, rt.OOM)
		}
		runs = append(runs, rt.Run(fmt.Sprintf("a:rows=%d,columns=%d", policy/5, policy%5), 101+policy+seed, changes...))
	}
	return runs
}

func TestTable(t *testing.T) {
	want := `
job · h200 · capacity 1 GiB · lower bound 100 MiB
                              peak    over   ext.   int.         --- modelled --
  policy                 footprint   bound  frag.  frag.  moved    time    stall  status
  torch *                  150 MiB  +50.0%  50.0%   1.0%      -  1.00 s  1.00 ms  ok
  buddy                     70 MiB       -  50.0%   1.0%      -  1.00 s  1.00 ms  OOM (8 MiB)
  tlsf                     120 MiB  +20.0%  50.0%   1.0%      -  1.00 s  1.00 ms  ok
  tlsf:defrag=compact †    101 MiB   +1.0%  50.0%   1.0%  1 GiB  1.04 s  40.0 ms  ok
  mine                       2 MiB       -  50.0%   1.0%      -  1.00 s  1.00 ms  error
    event 3: blocks overlap

* baseline: the recorded allocator with its recorded settings
† moves data: it relocates live blocks, which PyTorch and JAX cannot do as they stand
A run that is not ok is not ranked, as its figures are incomplete; in brackets is the request that failed.

On job, tlsf has the smallest peak footprint without moving data: 120 MiB, 20.0% above the lower bound.
  That is 20.0% below the recorded allocator.
  tlsf:defrag=compact reaches 101 MiB by moving 1 GiB of live data.
  buddy ran out of memory and mine ended in an error.
`
	assert.Equal(t, want[1:], tableOf(t, false, mixedRuns()...))
	coloured := tableOf(t, true, mixedRuns()...)
	assert.Contains(t, coloured, "\x1b[32m  tlsf  ")
	assert.Equal(t, want[1:], regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, ""))
}

func TestAMarkThatEveryRowWouldCarryIsStatedOnce(t *testing.T) {
	estimate := func(r *result.Run) { r.Estimate = true }
	runs := []result.Run{rt.Run("tlsf", 120, estimate), rt.Run("tlsf:defrag=compact", 101, rt.Moves, estimate)}
	s := study.New(runs)
	var summary, page strings.Builder
	require.NoError(t, Options{}.Summary(&summary, runs, false))
	require.NoError(t, newDocument(result.About{}, s, nil, nil).render(&page))
	for _, text := range []string{tableOf(t, false, runs...), summary.String(), string(markdown(result.About{}, s)), page.String()} {
		assert.Contains(t, text, "defrag=compact †")
		assert.NotRegexp(t, `(tlsf |†)\\?~`, text)
		assert.Contains(t, text, "Every run: estimate")
	}
}

func TestTableWithEveryColumnFitsAndKeepsLongNames(t *testing.T) {
	long := "buddy:min_block_size=4KiB,enable_split_optimization=false,auto_defrag=true"
	text := tableOf(t, false, rt.Run(long, 64, rt.Moves, rt.Computes, rt.Spills(500)), rt.Run("tlsf", 64, rt.Computes, rt.Spills(9), rt.OOM))
	for _, part := range []string{long, "GOPS", "123,456", "350 J", "spilled", "500 MiB", "OOM (8 MiB)"} {
		assert.Contains(t, text, part)
	}
	for line := range strings.Lines(text) {
		assert.LessOrEqual(t, plaintext.Width(line), terminalWidth, line)
	}
}

func TestTableNeutralisesControlCharacters(t *testing.T) {
	const hostile = "x\x1b[2J\ny"
	text := tableOf(t, false, rt.Run(hostile, 110, rt.On(hostile), rt.Device(hostile, 200), func(r *result.Run) {
		r.Status, r.Error, r.Spill = hostile, new(hostile), new(hostile)
	}))
	assert.NotContains(t, text, "\x1b")
	assert.NotContains(t, text, "\ny")
	assert.Contains(t, text, `x\x1b[2J\ny`)
}

func TestTableSumsUpALargeSweep(t *testing.T) {
	text := tableOf(t, false, thousandRuns()...)
	assert.Less(t, strings.Count(text, "\n"), 50)
	assert.Regexp(t, `a:rows=0,columns=0 +20/20 +20 +\+3\.0% +\+3\.0% +\+5\.0%`, text)
	assert.Contains(t, text, "1,000 runs in 20 cases")

	var oneCase []result.Run
	for i := range int64(1000) {
		oneCase = append(oneCase, rt.Run(fmt.Sprint("a:n=", i), 1100-i))
	}
	text = tableOf(t, false, oneCase...)
	assert.Contains(t, text, "  a:n=999 ")
	assert.Contains(t, text, "the leading 30 of 1,000 runs")
}
