package policytest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/units"
)

// flawed is the direct policy with one planted fault.
type flawed struct {
	policies.Policy
	flaw string
}

type flawOptions struct {
	Flaw string `option:"flaw"`
}

// flawedAllocs is state that wrongly outlives a run.
var flawedAllocs units.Bytes

func init() {
	policies.Register(policies.Definition[flawOptions]{
		Name:   "flawed",
		Traits: func(o flawOptions) policies.Traits { return policies.Traits{OwnLimit: o.Flaw == "limit"} },
		New: func(env policies.Env, o flawOptions) (policies.Policy, error) {
			spec, _ := policies.Parse("direct")
			if o.Flaw == "pool" {
				spec, _ = policies.Parse("tlsf") // which mixes the pools, as direct cannot
			}
			inner, err := spec.New(env)
			return flawed{Policy: inner, flaw: o.Flaw}, err
		},
	})
}

func (f flawed) Alloc(r policies.Request) (policies.Placement, error) {
	switch f.flaw {
	case "alignment":
		r.Alignment = 256
	case "rejection":
		return policies.Placement{}, policies.ErrRejected
	case "state":
		flawedAllocs++
		r.Size += flawedAllocs % 997 * units.MiB / 64
	}
	placement, err := f.Policy.Alloc(r)
	if f.flaw == "pool" {
		placement.Pool = r.Pool
	}
	if err != nil && f.flaw == "refusal" {
		return placement, nil
	}
	return placement, err
}

func (f flawed) Free(b policies.Block) {
	if f.flaw != "leak" && (f.flaw != "small-leak" || b.Size > 2*units.MiB) {
		f.Policy.Free(b)
	}
}

func TestPlantedFaultsAreFound(t *testing.T) {
	require.NoError(t, conforms(t.Context(), "flawed"))
	for flaw, want := range map[string]string{
		"alignment": "not a multiple of 768", "state": "the same result twice", "refusal": "after running out", "limit": "under a limit",
		"rejection": "serves no request", "leak": "does not use freed memory again", "small-leak": "a block of 64",
		"pool": "which has not been let go",
	} {
		require.ErrorContains(t, conforms(t.Context(), "flawed:flaw="+flaw), want, flaw)
	}
}

func TestPoliciesWithNarrowLimitsPass(t *testing.T) {
	for _, spec := range []string{
		"buddy:max_allocation_size=1KiB", "blockpool:max_blocks=3", "rmm-pool:initial_size=1GiB", "bfc:mem_fraction=0.01",
	} {
		assert.NoError(t, servesAndReuses(t.Context(), simtest.Spec(t, spec)), spec)
	}
}

func TestAFailureIsShrunk(t *testing.T) {
	_, steps, found := strings.Cut(conforms(t.Context(), "flawed:flaw=alignment").Error(), "shrunk:\n")
	require.True(t, found)
	assert.LessOrEqual(t, strings.Count(steps, "\n"), 9, steps)
}

// hasty moves the highest block to the bottom, whatever lies there, unless it is idle.
type hasty struct {
	Idle bool `option:"idle"`
}

func (h hasty) Plan(pass defrag.Pass) defrag.Plan {
	if h.Idle || len(pass.Blocks) == 0 {
		return defrag.Plan{}
	}
	return defrag.Plan{Moves: []defrag.Move{{Slot: pass.Blocks[len(pass.Blocks)-1].Slot}}}
}

func init() {
	policies.RegisterDefragmenter(defrag.Definition[hasty]{Name: "hasty", New: func(h hasty) defrag.Defragmenter { return h }})
}

func TestFaultyDefragmentersAreFound(t *testing.T) {
	require.ErrorContains(t, conforms(t.Context(), "best-fit:defrag=hasty"), "defragmenter hasty: the block of")
	require.ErrorContains(t, movesSomething(t.Context(), []string{"best-fit:defrag=hasty,idle=true"}), "never moves")
}
