package tune

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/result"
)

// knobs are the options of a user's policy, whose runs the tests make up.
type knobs struct {
	Level int    `option:"level" min:"0" max:"100"`
	Fast  bool   `option:"fast"`
	Risky bool   `option:"risky"`
	Idle  string `option:"idle" choices:"a,b,c"`
	Real  bool   `option:"real" model:"only"`
	Moves bool   `option:"moves"`
	Open  int    `option:"open"`
}

func init() {
	policies.Register(policies.Definition[knobs]{
		Name: "knobs", Defaults: knobs{Level: 80, Idle: "a", Real: true},
		New:    func(policies.Env, knobs) (policies.Policy, error) { panic("never run") },
		Traits: func(k knobs) policies.Traits { return policies.Traits{MovesData: k.Moves} },
	})
}

// madeUp needs least at level 37. Fast saves memory at thrice the stall; risky saves much on one
// trace, and fails on the other.
func madeUp(_ context.Context, specs []policies.Spec) (rows []result.Run, _ error) {
	for _, trace := range []string{"easy", "hard"} {
		for _, spec := range specs {
			k := spec.Options().(knobs)
			var row result.Run
			row.RunID, row.Trace, row.Spec, row.Status = trace+spec.String(), trace, spec.String(), result.StatusOK
			row.CapacityRule, row.PeakRequestedBytes, row.StallNs = new(result.Smallest), 100, 1000
			need := 1000 + int64(math.Abs(float64(k.Level-37)))
			for _, saves := range []bool{k.Fast, k.Risky, !k.Real, k.Moves} {
				if saves {
					need -= 100
				}
			}
			if row.MinCapacityBytes = &need; k.Fast {
				row.StallNs *= 3
			}
			if k.Risky && trace == "hard" {
				row.Status, row.MinCapacityBytes = result.StatusOOM, nil
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func find(t *testing.T, spec string, s Search) Outcome {
	t.Helper()
	var err error
	s.Policy, err = policies.Parse(spec)
	require.NoError(t, err)
	s.Run, s.Improved = madeUp, func(*Trial, int) {}
	found, err := s.Find(t.Context())
	require.NoError(t, err)
	assert.LessOrEqual(t, len(found.Trials), s.Trials)
	assert.Equal(t, len(found.Trials), study.Distinct(found.Trials, func(t *Trial) string { return t.Spec.String() }))
	return found
}

func TestTheSearchFindsTheBestThatIsAllowed(t *testing.T) {
	for _, c := range []struct {
		name, from string
		search     Search
		want       string
	}{
		{"with no failure, no move and no idle change", "knobs", Search{}, "knobs:level=37,fast=true,real=false"},
		{"given options stay, even at their defaults", "knobs:level=80,idle=b", Search{}, "knobs:fast=true,idle=b,real=false"},
		{"deployable", "knobs:level=37", Search{Deployable: true}, "knobs:level=37,fast=true"},
		{"a multiple of the stall", "knobs:level=37", Search{Cap: Cap{Multiple: 2}}, "knobs:level=37,real=false"},
		{"a stall that just fits", "knobs:level=37", Search{Cap: Cap{Time: 3000}}, "knobs:level=37,fast=true,real=false"},
		{"a stall that nothing meets", "knobs:level=37", Search{Cap: Cap{Time: 10}}, "knobs:level=37,real=false"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for seed := range int64(2) {
				c.search.Seed, c.search.Trials = seed, 200
				assert.Equal(t, c.want, find(t, c.from, c.search).Best.Spec.String(), "seed %d", seed)
			}
		})
	}
}

func TestTheSeedAloneChoosesTheTrials(t *testing.T) {
	trials := func(seed int64, count int) []string {
		return study.Map(find(t, "knobs", Search{Seed: seed, Trials: count}).Trials, func(t *Trial) string { return t.Spec.String() })
	}
	assert.Equal(t, trials(1, 30), trials(1, 30))
	assert.NotEqual(t, trials(1, 30), trials(2, 30))
	assert.Equal(t, trials(1, 30)[:20], trials(1, 60)[:20], "so that a larger budget reuses a smaller one's runs")
	assert.Len(t, trials(1, 2), 2)
}

func TestEveryBuiltInNumberHasBoundsOrIsDeclaredNotToBeTuned(t *testing.T) {
	for _, info := range policies.List() {
		for _, variant := range append([]string{""}, info.Variants...) {
			spec, err := policies.Parse(info.Name + ":" + variant)
			require.NoError(t, err)
			for _, axis := range (Search{}).Axes(spec) {
				if info.Name != "knobs" {
					assert.NotRegexp(t, "^(bad bounds|no min)", axis.Obstacle, "%s of %s", axis.Key, spec)
				}
			}
		}
	}
}
