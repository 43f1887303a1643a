package heap_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/heap"
	"github.com/allocsim/allocsim/policies/policytest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type choice struct {
	Hole string `option:"hole" choices:"smallest,lowest,largest"`
	End  string `option:"end" choices:"low,high,whole,stale"`
	kept heap.Spot
}

func (c *choice) Validate() error {
	if c.Hole == "largest" && c.End == "whole" {
		return errors.New("that wastes too much")
	}
	return nil
}

func (c *choice) Place(_ policies.Request, holes *heap.Holes) heap.Spot {
	hole := map[string]func() heap.Hole{"smallest": holes.Smallest, "lowest": holes.Lowest, "largest": holes.Largest}[c.Hole]()
	if c.kept == (heap.Spot{}) {
		c.kept = hole.Low()
	}
	return map[string]heap.Spot{"low": hole.Low(), "high": hole.High(), "whole": hole.Whole(), "stale": c.kept}[c.End]
}

// diarist reports all that a rule is told, as warnings.
type diarist struct {
	host    policies.Host
	entries []string
}

func (d *diarist) note(format string, args ...any) {
	d.entries = append(d.entries, fmt.Sprintf(format, args...))
}

func (d *diarist) Place(_ policies.Request, holes *heap.Holes) heap.Spot {
	below, above := holes.Smallest().Neighbours()
	d.note("site %d %v in %q between %d and %d", d.host.Site(), d.host.Frames(d.host.Site()), d.host.Phase(), below, above)
	return holes.Smallest().Low()
}

func (d *diarist) Placed(r policies.Request)      { d.note("placed %d", r.Slot) }
func (d *diarist) Freed(slot trace.Slot)          { d.note("freed %d", slot) }
func (d *diarist) FreeRequested(b policies.Block) { d.note("requested %d", b.Slot) }
func (d *diarist) Synchronized()                  { d.note("synchronized") }
func (d *diarist) Stats() policies.Stats          { return policies.Stats{Warnings: d.entries} }

func init() {
	policies.Register(heap.Define(heap.Definition[choice]{
		Name: "choice", Defaults: choice{Hole: "smallest", End: "low"},
		Variants: []string{"end=high,hole=largest", "end=whole,hole=lowest,defrag=compact"},
		New:      func(_ policies.Env, c choice) heap.Rule { return &c },
	}))
	policies.Register(heap.Define(heap.Definition[struct{}]{
		Name: "diarist", New: func(env policies.Env, _ struct{}) heap.Rule { return &diarist{host: env.Host} },
	}))
}

func TestRulesConform(t *testing.T) { policytest.Run(t, "choice") }

func TestRulesPlaceAsTheFitsDo(t *testing.T) {
	churn, err := trace.Generate("churn:live=100")
	require.NoError(t, err)
	config := sim.Config{Trace: churn, Detail: sim.Detail{Allocations: true}}
	for hole, fit := range map[string]string{"smallest": "best-fit", "lowest": "first-fit", "largest": "worst-fit"} {
		assert.Equal(t, simtest.Offsets(simtest.Replay(t, fit, config)), simtest.Offsets(simtest.Replay(t, "choice:hole="+hole, config)), hole)
	}
}

func TestEndsOfAHole(t *testing.T) {
	const steps = "alloc a 8KiB; alloc b 1KiB; free a; alloc x 3KiB; alloc y 1KiB align=4096"
	for end, want := range map[string][2]units.Bytes{"low": {0, 4}, "high": {5, 4}, "whole": {0, 12}} {
		offsets := simtest.Offsets(simtest.Run(t, "choice:end="+end, steps, sim.Config{}))
		assert.Equal(t, want, [2]units.Bytes{offsets["x"] / units.KiB, offsets["y"] / units.KiB}, end)
	}
	record, err := sim.Run(t.Context(), sim.Config{Trace: simtest.Trace(t, steps), Policy: simtest.Spec(t, "choice:end=stale")})
	require.NoError(t, err)
	assert.Contains(t, *record.Run.Error, "an earlier request")
}

func TestARuleChecksItsOwnOptions(t *testing.T) {
	_, err := policies.Parse("choice:hole=largest,end=whole")
	require.ErrorContains(t, err, "wastes too much")
}

func TestWhatARuleIsTold(t *testing.T) {
	const steps = `alloc a 1MiB; phase forward; alloc b 1MiB site=2; alloc c 1MiB site=1
		free_request b; sync; free_complete b; phase; alloc d 1MiB site=2; free a`
	for _, spec := range []string{"diarist", "slab:fallback=diarist", "stitch:fallback=diarist"} {
		row := simtest.Run(t, spec, steps, sim.Config{}).Run
		assert.False(t, row.NeedsFuture)
		assert.Equal(t, []string{
			`site 0 [] in "" between -1 and -1`, "placed 0",
			`site 2 [{script 2 }] in "forward" between -1 and -1`, "placed 1",
			`site 1 [{script 1 }] in "forward" between -1 and -1`, "placed 2",
			"requested 1", "synchronized", "freed 1",
			`site 2 [{script 2 }] in "" between 0 and 2`, "placed 1", "freed 0",
		}, row.Warnings, spec)
	}
}
