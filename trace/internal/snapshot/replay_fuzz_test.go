package snapshot_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/internal/snapshot"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickletest"
)

// FuzzSnapshotJob reaches the passes that read settings, stacks and pools, and replays the trace with
// the allocator that they found. Each two bytes toggle a segment or a block, so the history agrees
// with the final segments, as those passes need.
func FuzzSnapshotJob(f *testing.F) {
	f.Add([]byte("\x00\x00\x01\x00\x09\x01\x01\x00\x22\x00\x23\x10\x02\x08\x41\x04"), "max_split_size_mb:32,large_segment_size_mb:20", uint8(0))
	f.Add([]byte("\x80\x00\x81\x00\x81\x00\x89\x04\x81\x04\x02\x02\x03\x00\x07\x00"), "roundup_power2_divisions:[4:2,>:8],per_process_memory_fraction:0.5", uint8(2))
	f.Add([]byte("\x00\x00\x01\x00\x40\x00\x41\x00\x01\x00\x00\x08"), "expandable_segments:True,max_non_split_rounding_mb:40", uint8(5))
	f.Fuzz(func(t *testing.T, script []byte, conf string, variant uint8) {
		final, history := playScript(script)
		settings := pyDict{"PYTORCH_CUDA_ALLOC_CONF": conf, "expandable_segments": variant&1 > 0, "max_split_size": int(variant>>1&1) * 32 * mib}
		file := with(pySnapshot(final, history[min(int(variant>>2), len(history)):]...), "allocator_settings", settings)
		header, source, err := snapshot.Read(infile.FromBytes("fuzz", pickletest.Encode(file, 4), infile.Limits{}), nil)
		require.NoError(t, err)
		opened, err := trace.New(header, source)
		require.NoError(t, err)
		spec, err := policies.Parse(opened.Recorded.Policies[0])
		require.NoError(t, err)
		if record, err := sim.Run(t.Context(), sim.Config{Trace: opened, Policy: spec, Check: true}); err == nil && record.Run.Status == result.StatusError {
			t.Fatal(*record.Run.Error)
		}
	})
}

// playScript has four segments of 40 MiB, each with four places for a block.
func playScript(script []byte) (final pyList, history []any) {
	const segmentSize, placeSize = 40 * mib, 10 * mib
	type segment struct {
		held         bool
		stream, pool int
		blocks       [4]int
	}
	var segments [4]segment
	callers := []string{"forward", "apply_checkpoint_execution_state", "empty_cache", "backward"}
	for i := 0; i+1 < len(script); i += 2 {
		what, how := script[i], script[i+1]
		s, place := &segments[what>>5&3], int(what>>3&3)
		base := snapA + int(what>>5&3)*segmentSize
		if !s.held {
			s.stream, s.pool = int(how>>4&1), int(what>>7)
		}
		more := []any{"stream", s.stream, "time_us", 1 + 20*i, "frames", pyStack(callers[how>>2&3])}
		switch {
		case what&7 == 7:
			history = append(history, pyEntry("oom", 0, segmentSize, append(more, "device_free", int(how)*mib)...))
		case !s.held:
			s.held, history = true, append(history, pyEntry("segment_alloc", base, segmentSize, more...))
		case what&1 == 0 && s.blocks == [4]int{}:
			s.held, history = false, append(history, pyEntry("segment_free", base, segmentSize, more...))
		case s.blocks[place] == 0:
			s.blocks[place] = placeSize - int(how&3)*mib
			history = append(history, pyEntry("alloc", base+place*placeSize, s.blocks[place], more...))
		default:
			history = append(history, pyFree(base+place*placeSize, s.blocks[place], more...))
			s.blocks[place] = 0
		}
	}
	final = pyList{}
	for i, s := range segments {
		var blocks []any
		for place, size := range s.blocks {
			if size > 0 {
				blocks = append(blocks, pyBlock(snapA+i*segmentSize+place*placeSize, size, size))
			}
		}
		if s.held {
			final = append(final, with(pySegment(snapA+i*segmentSize, segmentSize, blocks...), "stream", s.stream, "segment_pool_id", pickletest.Tuple{0, s.pool}))
		}
	}
	return final, history
}
