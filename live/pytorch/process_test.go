package pytorch

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/live/internal/standin"
	"github.com/allocsim/allocsim/units"
)

const size = 8 * units.MiB

// job uses an allocator as PyTorch would, with the default stream and two others.
type job struct {
	*allocator
	t       *testing.T
	streams [3]cuda.Stream
}

func newJob(t *testing.T, spec, limit string) *job {
	t.Helper()
	var p process
	require.NoError(t, p.install(spec, limit))
	first, err := p.allocate(0, 1, 0)
	require.NoError(t, err)
	j := &job{allocator: p.allocators[0], t: t}
	j.free(first)
	t.Cleanup(func() { require.NoError(t, j.Close()) })
	for i := range j.streams[1:] {
		j.streams[i+1], err = j.gpu.NewStream()
		require.NoError(t, err)
	}
	return j
}

// tensor queues the filling of a new block.
func (j *job) tensor(stream int, value uint32) units.Extent {
	address, err := j.allocate(size, j.streams[stream])
	require.NoError(j.t, err)
	extent := units.Extent{Address: address, Size: size}
	require.NoError(j.t, j.gpu.Set(j.streams[stream], extent, value))
	return extent
}

// finish runs one stream's work, and of the others' only what it waits for.
func (j *job) finish(stream int) {
	event, err := j.gpu.Mark(j.streams[stream])
	require.NoError(j.t, err)
	require.NoError(j.t, j.gpu.Await(event))
}

func (j *job) value(tensor units.Extent) uint32 {
	require.NoError(j.t, j.gpu.Synchronize())
	word, err := j.gpu.Read(tensor.Address)
	require.NoError(j.t, err)
	return uint32(word)
}

func TestAStreamWaitsForTheLastUserOfItsMemory(t *testing.T) {
	standin.Use(t)
	for _, pair := range [][2]int{{0, 1}, {1, 0}, {1, 2}} {
		j, old, next := newJob(t, "first-fit", ""), pair[0], pair[1]
		for value := uint32(1); value <= 2; value++ { // the second time, an earlier wait must not count
			result, source := j.tensor(old, 0), j.tensor(old, value)
			require.NoError(t, j.gpu.Copy(j.streams[old], source, result.Address))
			j.free(source.Address)
			require.Equal(t, source, j.tensor(next, 9))
			j.finish(next)
			assert.Equal(t, value, j.value(result), pair)
		}
	}
}

func TestARecordedStreamHoldsABlockUntilItsWorkEnds(t *testing.T) {
	standin.Use(t)
	for limit, reused := range map[string]bool{"": false, "16MiB": true} {
		j := newJob(t, "first-fit", limit)
		result, source := j.tensor(0, 0), j.tensor(0, 1)
		j.finish(0)
		require.NoError(t, j.gpu.Copy(j.streams[1], source, result.Address))
		j.recordStream(source.Address, j.streams[1])
		j.free(source.Address)
		assert.Equal(t, reused, source == j.tensor(0, 9), "only a lack of memory makes the host wait")
		j.finish(0)
		assert.EqualValues(t, 1, j.value(result), limit)
		if !reused {
			assert.Equal(t, source, j.tensor(0, 9))
		}
		assert.Empty(t, j.pending)
	}
}

func TestAJobGoesOnAfterOutOfMemoryAndEmptyCache(t *testing.T) {
	standin.Use(t)
	for _, spec := range []string{"buddy", "blockpool", "tlsf", "stitch", "torch", "torch:expandable_segments:True", "direct"} {
		j := newJob(t, spec, "128MiB")
		kept := j.tensor(0, 7)
		_, err := j.allocate(127*units.MiB, 0)
		require.ErrorIs(t, err, hw.ErrOutOfMemory, spec)
		large, err := j.allocate(64*units.MiB, 0)
		require.NoError(t, err, spec)
		require.NoError(t, j.gpu.Set(0, units.Extent{Address: large.Add(60 * units.MiB), Size: 4}, 1))
		j.free(large)
		require.NoError(t, j.emptyCache())
		assert.EqualValues(t, 7, j.value(kept), spec)
		assert.Less(t, j.stats().PoolBytes, j.stats().PeakPoolBytes, spec)
	}
}

func TestPoliciesThatCannotServeTensorsAreRefusedWithTheReason(t *testing.T) {
	for spec, want := range map[string]string{
		"tlsf:defrag=window": "moves live blocks", "plan": "needs all requests in advance", "nonesuch": "unknown policy",
	} {
		assert.ErrorContains(t, new(process).install(spec, ""), want)
	}
	assert.ErrorContains(t, new(process).install("tlsf", "lots"), "limit: ")
}

// TestTheLibraryUnderPython builds the library as another module would, and loads it with allocsim_torch.py
// into stand-ins for PyTorch and the driver. tools/live/job_test.py does the like with the real ones.
func TestTheLibraryUnderPython(t *testing.T) {
	standin.Use(t)
	dir, python := t.TempDir(), testenv.Program(t, "python3")
	standin.Run(t, testenv.Program(t, "c++"), "-shared", "-fPIC", "-o", filepath.Join(dir, "libc10_cuda.so"), "testdata/c10.cc")
	standin.Run(t, "go", "build", "-buildmode=c-shared", "-o", filepath.Join(dir, "liballocsim.so"), "./testdata/own")
	t.Setenv("PYTHONPATH", testenv.Root("cmd", "liballocsim"))
	assert.Equal(t, "ok", strings.TrimSpace(standin.Run(t, python, "-B", "-W", "ignore::DeprecationWarning", "testdata/job.py", dir)))

	t.Setenv(cuda.LibraryVariable, filepath.Join(dir, "absent.so"))
	output, _ := exec.Command(python, "-B", "testdata/job.py", dir).CombinedOutput()
	assert.Contains(t, string(output), "RuntimeError: allocsim: a real GPU needs NVIDIA's driver")
}
