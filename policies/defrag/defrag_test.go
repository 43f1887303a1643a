package defrag_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// scripted moves the block in one slot, and then the one in another if that is not -1.
type scripted struct {
	Slot   trace.Slot  `option:"slot"`
	To     units.Bytes `option:"to" max:"1GiB"`
	Then   trace.Slot  `option:"then"`
	ThenTo units.Bytes `option:"then_to"`
}

func (s scripted) Plan(pass defrag.Pass) defrag.Plan {
	slices.Reverse(pass.Blocks) // which must do no harm
	moves := []defrag.Move{{Slot: s.Slot, To: s.To}, {Slot: s.Then, To: s.ThenTo}}
	if s.Then < 0 {
		moves = moves[:1]
	}
	return defrag.Plan{Moves: moves}
}

func init() {
	for name, background := range map[string]bool{"scripted": false, "behind": true} {
		policies.RegisterDefragmenter(defrag.Definition[scripted]{
			Name: name, Background: background, Defaults: scripted{Then: -1}, New: func(s scripted) defrag.Defragmenter { return s },
		})
	}
	type clashing struct {
		Step int `option:"grow_step"`
	}
	policies.RegisterDefragmenter(defrag.Definition[clashing]{Name: "clashing", New: func(clashing) defrag.Defragmenter { return nil }})
}

// run leaves, in units of 2 MiB, .bb.d.F in slots 1, 3 and 5, with F pinned, and asks for two more.
func run(t *testing.T, settings string) result.Run {
	t.Helper()
	const steps = `alloc a 2MiB; alloc b 4MiB; alloc c 2MiB; alloc d 2MiB; alloc e 2MiB; alloc f 2MiB pinned
		free a; free c; free e; alloc x 4MiB`
	record, err := sim.Run(t.Context(), sim.Config{Trace: simtest.Trace(t, steps), Policy: simtest.Spec(t, "best-fit:"+settings), Check: true})
	require.NoError(t, err)
	return record.Run
}

func TestSoundPlansAreCarriedOut(t *testing.T) {
	for settings, moved := range map[string]units.Bytes{
		"defrag=scripted,slot=1,to=0":                       4,
		"defrag=scripted,slot=3,to=10MiB":                   2,
		"defrag=scripted,slot=3,to=0,then=1,then_to=8MiB":   6,
		"defrag=behind,slot=3,to=0":                         2,
		"defrag=scripted,slot=3,to=10MiB,then=1,then_to=0B": 6,
	} {
		row := run(t, settings)
		assert.True(t, row.Status == result.StatusOK && row.MovesData, settings)
		assert.EqualValues(t, moved*units.MiB, row.BytesMoved, settings)
		assert.EqualValues(t, 14*units.MiB, row.PeakPoolBytes, settings)
	}
}

func TestAPlanThatDoesNotHelpIsDropped(t *testing.T) {
	row := run(t, "defrag=scripted,slot=1,to=3MiB")
	assert.True(t, row.Status == result.StatusOK && row.Moves == 0)
}

func TestUnsoundPlansEndTheRun(t *testing.T) {
	for settings, want := range map[string]string{
		"scripted,slot=5,to=0":                          "it is pinned",
		"scripted,slot=2,to=0":                          "slot 2 holds no block",
		"scripted,slot=99,to=0":                         "slot 99 holds no block",
		"scripted,slot=3,to=1":                          "not aligned",
		"scripted,slot=3,to=8MiB":                       "already there",
		"scripted,slot=3,to=14MiB":                      "above the highest block",
		"scripted,slot=3,to=1MiB":                       "the block at 2097152 is in the way",
		"scripted,slot=3,to=0,then=3,then_to=6MiB":      "already moved",
		"scripted,slot=3,to=0,then=1,then_to=0":         "overlap at offset 0",
		"behind,slot=1,to=0":                            "is in the way",
		"behind,slot=3,to=10MiB":                        "must go down",
		"behind,slot=3,to=0,then=-1,defrag_budget=1KiB": "defrag_budget is 1024",
	} {
		row := run(t, "defrag="+settings)
		require.Equal(t, result.StatusError, row.Status, settings)
		assert.Contains(t, *row.Error, want, settings)
	}
}

func TestADefragmentersOptionsAreThePolicys(t *testing.T) {
	spec := simtest.Spec(t, "buddy:to=4KiB,then=-1,defrag=scripted")
	assert.Equal(t, "buddy:defrag=scripted,to=4KiB", spec.String())
	assert.Contains(t, spec.OptionsJSON(), `"to":4096`)

	for want, setting := range map[string]api.Setting{
		"buddy:defrag=scripted,slot=3,to=4KiB": {Key: "slot", Value: 3},
		"buddy:defrag=scripted":                {Key: "to"},
		"buddy:defrag=behind":                  {Key: "defrag", Value: "behind"},
	} {
		derived, err := spec.With(setting)
		require.NoError(t, err)
		assert.Equal(t, want, derived.String())
	}
	unchanged, err := spec.With()
	require.NoError(t, err)
	assert.Equal(t, spec.Fingerprint(), unchanged.Fingerprint())

	for text, want := range map[string]string{
		"tlsf:defrag=scriptd,slot=1":              `did you mean "scripted"`,
		"tlsf:defrag=scripted,to=2GiB":            "above the maximum",
		"tlsf:defrag=compact,slot=1":              "defrag=scripted",
		"tlsf:defrag=scripted,defrag_budget=1MiB": "without defrag=incremental or behind",
		"tlsf:defrag=clashing":                    `two of its options have the key "grow_step"`,
	} {
		_, err := policies.Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}
