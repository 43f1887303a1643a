package capacity

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func search(t *testing.T, spec, steps string) Result {
	t.Helper()
	found, err := Search{Config: sim.Config{Trace: simtest.Trace(t, steps), Policy: simtest.Spec(t, spec)}, Grid: 32}.Run(t.Context())
	require.NoError(t, err)
	return found
}

func TestTheSmallestCapacityIsExactToAPage(t *testing.T) {
	const steps = "alloc a 100MiB; alloc b 2MiB; free a; alloc c 200MiB"
	for spec, want := range map[string]units.Bytes{"first-fit": 302, "first-fit:defrag=compact": 202, "first-fit:preallocate=true": 302, "direct": 202} {
		found := search(t, spec, steps)
		assert.Equal(t, want*units.MiB, found.Smallest, spec)
		assert.Equal(t, found.Smallest, found.Safe, spec)
		assert.EqualValues(t, found.Smallest, found.Run.CapacityBytes, spec)
	}
}

func TestAPolicyThatPacksNeedsNoGrid(t *testing.T) {
	job, err := trace.Generate("churn:live=60,events=1500,max_size=32MiB")
	require.NoError(t, err)
	for _, spec := range []string{"best-fit:defrag=compact", "tlsf:defrag=window,defrag_on_grow=false", "blockpool:block_size=768KiB,defrag=window"} {
		s := Search{Config: sim.Config{Trace: job, Policy: simtest.Spec(t, spec)}, Grid: 32}
		found, err := s.Run(t.Context())
		require.NoError(t, err)
		assert.LessOrEqual(t, found.Probes, 3, spec)
		for memory := found.Smallest - 4*s.page(); memory < found.Smallest+20*s.page(); memory += s.page() {
			record, err := sim.Run(t.Context(), s.At(memory))
			require.NoError(t, err)
			assert.Equal(t, memory < found.Smallest, record.Run.OOM, "%s in %v", spec, memory)
		}
	}
}

func TestBlocksThatCannotBePackedBringTheGridBack(t *testing.T) {
	for _, c := range []struct {
		spec, steps string
		packs       bool
	}{
		{"tlsf:defrag=compact", "alloc a 1MiB", true},
		{"tlsf:defrag=compact", "alloc a 1MiB pinned", false},
		{"tlsf:defrag=compact", "alloc a 1MiB pool=1", false},
		{"tlsf:defrag=compact", "alloc a 1MiB align=4096", false},
		{"tlsf:defrag=compact,pinned_fraction=0.1", "alloc a 1MiB", false},
		{"tlsf:defrag=compact,defrag_on_failure=false", "alloc a 1MiB", false},
		{"tlsf:defrag=incremental", "alloc a 1MiB", false},
		{"buddy:defrag=compact", "alloc a 1MiB", false},
		{"call-site:defrag=compact", "alloc a 1MiB", false},
	} {
		s := Search{Config: sim.Config{Trace: simtest.Trace(t, c.steps), Policy: simtest.Spec(t, c.spec)}}
		assert.Equal(t, c.packs, s.packs(), c)
	}
}

func TestMoreMemoryCanFail(t *testing.T) {
	// Below 700 MiB, the second request makes PyTorch release the first segment. With more it stays,
	// the small block pins it, and the last request needs a third.
	const steps = "alloc a 300MiB; free a; alloc b 400MiB; alloc pin 20MiB; free b; alloc c 500MiB"
	found := search(t, "torch", steps)
	assert.Equal(t, 520*units.MiB, found.Smallest)
	assert.Equal(t, 800*units.MiB, found.Safe)
}

func TestWaitingForDeferredFreesNeedsLessThanThePeak(t *testing.T) {
	assert.Equal(t, 100*units.MiB, search(t, "best-fit", "alloc a 100MiB; free_request a; alloc b 100MiB; free_complete a").Smallest)
}

func TestAPolicyThatRejectsHasNoCapacity(t *testing.T) {
	found := search(t, "buddy:max_allocation_size=1MiB", "alloc a 2MiB")
	assert.Zero(t, found.Smallest)
	assert.Equal(t, result.StatusRejected, found.Run.Status)
}

func TestDevicesAllowForMemoryOutsideTheAllocator(t *testing.T) {
	assert.ElementsMatch(t, []string{"a100-80gb", "h100", "h200", "mi300x"}, Devices(70*units.GiB, nil, nil))
	assert.Equal(t, []string{"h200", "mi300x"}, Devices(70*units.GiB, new(20*units.GiB), nil))
	assert.Empty(t, Devices(units.TiB, nil, nil))
}

func TestTheUsersOwnDeviceIsAmongThoseThatFit(t *testing.T) {
	assert.Equal(t, []string{"mine", "mi300x"}, Devices(150*units.GiB, nil, &hw.Profile{Name: "mine", Capacity: 160 * units.GiB}))
	assert.Empty(t, Devices(150*units.GiB, nil, &hw.Profile{Name: "mi300x", Capacity: units.GiB}))
}

func TestAShareOfTheDeviceIsProbedUpToItsFootprint(t *testing.T) {
	const steps = "alloc a 600MiB; alloc b 500MiB; alloc c 400MiB; free a; alloc d 600MiB; free b; alloc e 600MiB"
	whole, tenth := search(t, "bfc:preallocate=false,mem_fraction=1", steps), search(t, "bfc:preallocate=false,mem_fraction=0.1", steps)
	require.Greater(t, whole.Safe, whole.Smallest)
	assert.InEpsilon(t, 10*float64(whole.Smallest), float64(tenth.Smallest), 0.01)
	assert.InEpsilon(t, 10*float64(whole.Safe), float64(tenth.Safe), 0.01)
}

func TestFailuresAreCaughtIfTheJobGoesOn(t *testing.T) {
	for steps, want := range map[string]int64{
		"alloc a 1; alloc b 9 failed; free a":                             0,
		"alloc a 9 failed; alloc b 8 failed; alloc c 1; alloc d 9 failed": 2,
	} {
		caught, err := CaughtFailures(simtest.Trace(t, steps))
		require.NoError(t, err)
		assert.Equal(t, want, caught, steps)
	}
}

func TestAFailureBetweenGridProbesIsFoundIfSuspected(t *testing.T) {
	const steps = "alloc a 300MiB; free a; alloc b 400MiB; alloc pin 20MiB; free b; alloc c 410MiB"
	coarse := Search{Config: sim.Config{Trace: simtest.Trace(t, steps), Policy: simtest.Spec(t, "torch")}, Grid: 4}
	for suspect, safe := range map[units.Bytes]units.Bytes{0: 430 * units.MiB, 705 * units.MiB: 710 * units.MiB, units.TiB: 430 * units.MiB} {
		coarse.Suspect = suspect
		found, err := coarse.Run(t.Context())
		require.NoError(t, err)
		assert.Equal(t, [2]units.Bytes{430 * units.MiB, safe}, [2]units.Bytes{found.Smallest, found.Safe})
	}
}
