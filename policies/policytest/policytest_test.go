package policytest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/policies"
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
			inner, err := spec.New(env)
			return flawed{Policy: inner, flaw: o.Flaw}, err
		},
	})
}

func (f flawed) Alloc(r policies.Request) (policies.Placement, error) {
	switch f.flaw {
	case "alignment":
		r.Alignment = 256
	case "state":
		flawedAllocs++
		r.Size += flawedAllocs % 997 * units.MiB / 64
	}
	placement, err := f.Policy.Alloc(r)
	if err != nil && f.flaw == "refusal" {
		return placement, nil
	}
	return placement, err
}

func TestPlantedFaultsAreFound(t *testing.T) {
	require.NoError(t, conforms(t.Context(), "flawed"))
	for flaw, want := range map[string]string{
		"alignment": "not a multiple of 768", "state": "the same result twice", "refusal": "after running out", "limit": "under a limit",
	} {
		require.ErrorContains(t, conforms(t.Context(), "flawed:flaw="+flaw), want, flaw)
	}
}

func TestAFailureIsShrunk(t *testing.T) {
	_, steps, found := strings.Cut(conforms(t.Context(), "flawed:flaw=alignment").Error(), "shrunk:\n")
	require.True(t, found)
	assert.LessOrEqual(t, strings.Count(steps, "\n"), 9, steps)
}
