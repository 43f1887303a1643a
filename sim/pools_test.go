package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// seer reads the trace ahead and knows nothing of pools: it is plan, less what plan says of them.
type seer struct{ policies.Policy }

func (s seer) Alloc(r policies.Request) (policies.Placement, error) {
	placement, err := s.Policy.Alloc(r)
	placement.Pool = 0
	return placement, err
}

func init() {
	policies.Register(policies.Definition[struct{}]{
		Name:   "seer",
		Traits: func(struct{}) policies.Traits { return policies.Traits{NeedsFuture: true} },
		New: func(env policies.Env, _ struct{}) (policies.Policy, error) {
			spec, _ := policies.Parse("plan")
			inner, err := spec.New(env)
			return seer{inner}, err
		},
	})
}

func TestAPoolKeepsItsMemoryUntilItIsLetGo(t *testing.T) {
	const captured = "alloc a 40MiB pool=1; free a; alloc b 40MiB pool=1; free b;"
	for _, spec := range []string{"best-fit", "buddy", "blockpool:mode=paged", "stitch", "direct", "bufferpool", "rmm-pool", "plan", "tlsf:preallocate=true", "torch"} {
		config := sim.Config{Capacity: 70 * units.MiB}
		for steps, want := range map[string]result.Status{
			"alloc c 40MiB pool=1":              result.StatusOK,
			"alloc c 40MiB":                     result.StatusOOM,
			"alloc c 40MiB pool=2":              result.StatusOOM,
			"empty_cache; alloc c 40MiB":        result.StatusOOM,
			"empty_cache pool=1; alloc c 40MiB": result.StatusOK,
			"alloc c 40MiB pool=1; empty_cache pool=1; free c; alloc d 40MiB": result.StatusOK,
			"empty_cache pool=1; alloc c 40MiB pool=1; free c; alloc d 40MiB": result.StatusOOM,
		} {
			assert.Equal(t, want, simtest.Run(t, spec, captured+steps, config).Run.Status, "%s: %s", spec, steps)
		}
	}
}

func TestAPoolSplitsAndJoinsItsIdleMemory(t *testing.T) {
	const steps = "alloc a 1KiB pool=1; alloc b 3KiB pool=1; free a; free b; alloc c 2KiB pool=1; alloc d 2KiB pool=1; alloc e 1"
	want := map[string]units.Bytes{"a": 0, "b": 1024, "c": 0, "d": 2048, "e": 4096}
	assert.Equal(t, want, simtest.Offsets(simtest.Run(t, "best-fit", steps, sim.Config{})))
}

func TestAPolicyThatReadsAheadLendsNothingToAPool(t *testing.T) {
	record := simtest.Run(t, "seer", "alloc a 2MiB pool=1; free a; alloc b 2MiB pool=1; free b; empty_cache pool=1; alloc c 2MiB", sim.Config{})
	assert.Zero(t, simtest.Offsets(record)["b"])
	assert.Equal(t, [2]int64{4 << 20, 2 << 20}, [2]int64{record.Run.PeakPoolBytes, record.Run.PoolBytes})
}

func TestDefragmentersLeaveAPoolAlone(t *testing.T) {
	const steps = "alloc gap 2MiB; alloc live 2MiB pool=1; alloc idle 2MiB pool=1; alloc x 2MiB; free gap; free idle; alloc y 4MiB"
	for _, name := range []string{"compact", "window", "incremental"} {
		row := simtest.Run(t, "best-fit:defrag="+name, steps, sim.Config{Capacity: 10 * units.MiB}).Run
		assert.Equal(t, [2]int64{10 << 20, 2 << 20}, [2]int64{row.PeakPoolBytes, row.BytesMoved}, name)
	}
}

func TestTheCheckerFindsAPolicyThatMixesPools(t *testing.T) {
	const steps = "alloc a 100 pool=1; free a; alloc b 100"
	claiming := func(p *puppet, r policies.Request) policies.Placement {
		return policies.Placement{Address: p.base, Size: r.Size, Pool: r.Pool}
	}
	assert.Contains(t, *runPuppet(t, "puppet", steps, claiming).Error, "from private pool 1, which has not been let go")
	assert.Equal(t, result.StatusOK, runPuppet(t, "puppet", "alloc a 100 pool=1; free a; empty_cache pool=1; alloc b 100", claiming).Status)

	movingIn := func(p *puppet, r policies.Request) policies.Placement {
		if r.Ordinal == 2 {
			p.Host.Move(0, p.base+10_000)
		}
		return p.at(units.Bytes(r.Ordinal)*10_000, r)
	}
	assert.Contains(t, *runPuppet(t, "puppet", "alloc x 100;"+steps, movingIn).Error, "from private pool 1")

	movingOut := func(p *puppet, r policies.Request) policies.Placement {
		if r.Ordinal == 1 {
			p.Host.Move(2, p.base+5000) // the first slot beyond the trace's two
		}
		return p.at(units.Bytes(r.Ordinal)*10_000, r)
	}
	assert.Contains(t, *runPuppet(t, "puppet", "alloc a 100 pool=1; alloc b 100", movingOut).Error, "private pool are pinned")
}

func TestRecordedStreamsAndPoolsPassTheChecker(t *testing.T) {
	for _, name := range []string{"cuda_graphs", "graph_trees_branch", "graph_trees_train", "streams_prefetch", "fsdp_train"} {
		recording, err := trace.Open(testenv.Shared(t, "recordings/corpus/"+name+".pickle.zst"), trace.Options{})
		require.NoError(t, err)
		for _, spec := range []string{"torch", "bfc", "rmm-pool", "buddy", "tlsf:defrag=incremental", "blockpool:mode=paged", "slab", "stitch", "plan:steps=1"} {
			row := simtest.Replay(t, spec, sim.Config{Trace: recording}).Run
			assert.Equal(t, result.StatusOK, row.Status, "%s on %s", spec, name)
			assert.True(t, spec != "torch" || *row.CrossStreamReuses == 0, name)
		}
	}
}
