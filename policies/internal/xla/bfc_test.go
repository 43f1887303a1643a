package xla_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

func TestBFCGrowsByDoubling(t *testing.T) {
	record := simtest.Run(t, "bfc:preallocate=false", "alloc a 1000; alloc b 3MiB; alloc c 20MiB; alloc d 5MiB", sim.Config{Limit: units.GiB})
	var chunks []int64
	for _, a := range record.Allocations {
		chunks = append(chunks, *a.BlockBytes)
	}
	assert.Equal(t, []int64{1024, 4 << 20, 32 << 20, 5 << 20}, chunks)
	assert.Equal(t, result.MemoryStats{
		BytesInUse: 41<<20 + 1024, PeakBytesInUse: 41<<20 + 1024, NumAllocs: 4, LargestAllocSize: 32 << 20, BytesLimit: new(int64(1 << 30)),
		BytesReserved: new(int64), PeakBytesReserved: new(int64), LargestFreeBlockBytes: 27 << 20, PoolBytes: 70 << 20, PeakPoolBytes: 70 << 20,
	}, record.Run.MemoryStats)
}

func TestBFCTriesTheTopOfAPartitionedPoolLast(t *testing.T) {
	for spec, want := range map[string]units.Bytes{"bfc": 0, "bfc:spatial_partitioning=false": 12 * units.MiB} {
		record := simtest.Run(t, spec, "alloc a 8MiB; alloc b 4MiB; free a; alloc c 1MiB", sim.Config{Limit: 16 * units.MiB})
		assert.Equal(t, map[string]units.Bytes{"a": 0, "b": 8 * units.MiB, "c": want}, simtest.Offsets(record), spec)
	}
}

func TestBFCSplitRule(t *testing.T) {
	for _, c := range []struct {
		spec, request string
		limit, held   units.Bytes
	}{
		{"bfc", "8MiB", 16, 8},
		{"bfc", "10MiB", 16, 16},
		{"bfc", "384MiB", 512, 384},
		{"bfc", "402653185", 512, 512},
		{"bfc:fragmentation_fraction=0.25", "12MiB", 16, 12},
		{"bfc:fragmentation_fraction=0.5", "384MiB", 512, 512},
	} {
		run := simtest.Run(t, c.spec, "alloc a "+c.request, sim.Config{Limit: c.limit * units.MiB}).Run
		assert.EqualValues(t, c.held*units.MiB, run.BytesInUse, "%v", c)
	}
}

func TestBFCLimit(t *testing.T) {
	for _, c := range []struct {
		spec   string
		config sim.Config
		want   units.Bytes
	}{
		{"bfc", sim.Config{Capacity: 8 * units.GiB}, 6 * units.GiB},
		{"bfc", sim.Config{Limit: units.GiB}, units.GiB},
		{"bfc:mem_fraction=0.5", sim.Config{Capacity: 8 * units.GiB, Limit: units.GiB}, 4 * units.GiB},
		// As JAX reported on an H200.
		{"bfc:mem_fraction=0.06", sim.Config{}, 9007267840},
		{"bfc:mem_fraction=0.2", sim.Config{}, 30022828032},
	} {
		run := simtest.Run(t, c.spec, "alloc a 1", c.config).Run
		assert.EqualValues(t, c.want, *run.BytesLimit, c.spec)
		assert.EqualValues(t, c.want, run.PeakPoolBytes, c.spec)
	}
}

func TestBFCBacksOffWhenTheDriverRefuses(t *testing.T) {
	const script = "alloc a 700MiB; alloc b 60MiB"
	config := sim.Config{Capacity: 820 * units.MiB, Limit: units.GiB}
	partitioned := simtest.Run(t, "bfc", script, config).Run
	assert.EqualValues(t, 748*units.MiB, partitioned.PoolBytes, "782,758,144 bytes in whole pages")
	assert.Contains(t, *partitioned.Error, "cannot have a second region")

	classic := simtest.Run(t, "bfc:spatial_partitioning=false", script, config).Run
	assert.Equal(t, result.StatusOK, classic.Status)
	assert.EqualValues(t, 2, classic.DriverAllocs)
}

func TestBFCGarbageCollection(t *testing.T) {
	const script = "alloc keep 1MiB; alloc a 32MiB; free a; alloc b "
	config := sim.Config{Limit: 64 * units.MiB}
	assert.True(t, simtest.Run(t, "bfc:preallocate=false", script+"40MiB", config).Run.OOM)

	const collecting = "bfc:preallocate=false,garbage_collection=true"
	run := simtest.Run(t, collecting, script+"40MiB", config).Run
	assert.Equal(t, result.StatusOK, run.Status)
	assert.Equal(t, []int64{1, 1, 64 << 20}, []int64{run.DriverFrees, run.NumAllocRetries, run.PoolBytes})

	hopeless := simtest.Run(t, collecting, script+"63MiB", config).Run
	assert.True(t, hopeless.OOM)
	assert.Zero(t, hopeless.DriverFrees)
}

func TestBFCWaitsForPendingFreesBeforeFailing(t *testing.T) {
	run := simtest.Run(t, "bfc", "alloc a 16MiB; free_request a; alloc b 16MiB; free_complete a", sim.Config{Limit: 16 * units.MiB}).Run
	assert.Equal(t, result.StatusOK, run.Status)
	assert.EqualValues(t, 1, run.NumAllocRetries)
}

func TestBFCLeavesAlignmentPaddingFree(t *testing.T) {
	record := simtest.Run(t, "bfc", "alloc a 1; alloc b 1 align=4096; alloc c 1", sim.Config{Limit: 16 * units.MiB})
	assert.Equal(t, map[string]units.Bytes{"a": 0, "b": 4096, "c": 256}, simtest.Offsets(record))
}

func TestBFCGivesUpOnAnAlignmentThatNoRegionMeets(t *testing.T) {
	run := simtest.Run(t, "bfc:garbage_collection=true", "alloc a 2MiB align=1073741824", sim.Config{Limit: 2 * units.MiB}).Run
	assert.Equal(t, result.StatusOOM, run.Status)
}

func TestBFCNamesWhatShrankItsPool(t *testing.T) {
	device := *hw.Default()
	device.MaxRegionSize = 64 * units.MiB
	run := simtest.Run(t, "bfc", "alloc a 40MiB; alloc b 40MiB", sim.Config{Hardware: &device}).Run
	assert.Equal(t, result.StatusOOM, run.Status)
	assert.Contains(t, *run.Error, "max_region_size of 64 MiB")
}
