package trace_test

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// program is a random, valid trace without names.
type program struct {
	start []trace.Block
	batch trace.Batch
}

func drawProgram(t *rapid.T) program {
	var p program
	// last is the operation that each slot saw last; a slot is drawn at random, so they are not in any reader's order.
	var last [12]trace.Op
	size := rapid.Custom(func(t *rapid.T) units.Bytes { return units.Bytes(rapid.Int64Range(1, 1<<26).Draw(t, "size")) })
	for slot := range rapid.IntRange(0, 3).Draw(t, "old") {
		block := trace.Block{Size: size.Draw(t, "old size"), Pending: rapid.Bool().Draw(t, "pending")}
		if p.start, last[slot] = append(p.start, block), trace.Alloc; block.Pending {
			last[slot] = trace.FreeRequest
		}
	}
	follows := map[trace.Op][]trace.Op{
		0:                 {trace.Alloc, trace.Alloc, trace.Reserve, trace.EmptyCache, trace.Sync, trace.Phase},
		trace.Alloc:       {trace.Free, trace.FreeRequest, trace.Compute},
		trace.FreeRequest: {trace.FreeComplete},
		trace.Reserve:     {trace.Claim, trace.Release},
	}
	var now units.Nanos
	var streams [len(last)]trace.Stream
	for range rapid.IntRange(1, 80).Draw(t, "events") {
		slot := trace.Slot(rapid.IntRange(0, len(last)-1).Draw(t, "slot"))
		now += units.Nanos(rapid.IntRange(0, 50_000).Draw(t, "gap"))
		e := trace.Event{Op: rapid.SampledFrom(follows[last[slot]]).Draw(t, "op"), Time: now, Slot: slot, Stream: streams[slot]}
		switch e.Op {
		case trace.Alloc, trace.Reserve:
			e.Size, e.Pinned = size.Draw(t, "size"), rapid.Bool().Draw(t, "pinned")
			e.Stream = rapid.SampledFrom([]trace.Stream{0, 7, 1<<64 - 1}).Draw(t, "stream")
			e.Alignment = rapid.SampledFrom([]uint32{0, 64, 256}).Draw(t, "alignment")
			if e.Failed = e.Op == trace.Alloc && rapid.IntRange(0, 9).Draw(t, "failed") == 9; !e.Failed {
				last[slot], streams[slot] = e.Op, e.Stream
			}
		case trace.FreeRequest:
			last[slot] = e.Op
		case trace.Claim:
			last[slot] = trace.Alloc
		case trace.Compute, trace.Phase:
			work := trace.Work{Name: rapid.SampledFrom([]string{"step", "=a,\"b\"\nc"}).Draw(t, "name")}
			if e.Op == trace.Compute {
				work.Operations, work.Bytes, work.Buffers = int64(size.Draw(t, "operations")), size.Draw(t, "bytes"), []trace.Slot{slot}
				work.Occupancy = rapid.Float64Range(0, 100).Draw(t, "occupancy")
			}
			p.batch.Work = append(p.batch.Work, work)
			e.Work = int32(len(p.batch.Work))
		default:
			last[slot] = 0
		}
		p.batch.Events = append(p.batch.Events, e)
	}
	return p
}

// trace makes the program a trace with its times shifted. If there are names, the blocks take them in turn.
func (p program) trace(t require.TestingT, names []string, shift units.Nanos) *trace.Trace {
	batch := &trace.Batch{Events: slices.Clone(p.batch.Events), Work: p.batch.Work, IDs: make([]string, len(p.batch.Events))}
	for i := range batch.Events {
		if batch.Events[i].Time += shift; names != nil {
			batch.IDs[i] = names[i%len(names)] + strconv.Itoa(i)
		}
	}
	return traceOfBatch(t, trace.Header{Clock: trace.HostClock, Start: trace.Start{Blocks: p.start}}, batch)
}

func drawNames(t *rapid.T) []string {
	return rapid.SliceOfN(rapid.StringMatching(`([-=+@'"#,;|\[a9é漢][-=+'",; \t\n\]a0]{0,4})?`), 1, 5).Draw(t, "names")
}

// outcomeOf replays a trace, and returns the row without what identifies the trace.
func outcomeOf(t require.TestingT, replayed *trace.Trace, spec string) result.Run {
	policy, err := policies.Parse(spec)
	require.NoError(t, err)
	record, err := sim.Run(context.Background(), sim.Config{Trace: replayed, Policy: policy, KeepGoing: true})
	require.NoError(t, err)
	require.NotEqual(t, result.StatusError, record.Run.Status)
	run := record.Run
	run.Identity = result.Identity{Estimate: run.Estimate, CapacityBytes: run.CapacityBytes}
	return run
}

func TestNamesTimeOriginAndFormatChangeNoResult(t *testing.T) {
	folder := t.TempDir()
	specs := []string{"torch", "buddy", "blockpool", "tlsf", "best-fit:defrag=compact"}
	rapid.Check(t, func(t *rapid.T) {
		p, spec := drawProgram(t), rapid.SampledFrom(specs).Draw(t, "policy")
		want := outcomeOf(t, p.trace(t, nil, 0), spec)
		changed := p.trace(t, drawNames(t), units.Nanos(rapid.Int64Range(-1e15, 2e18).Draw(t, "shift")))
		require.Equal(t, want, outcomeOf(t, changed, spec))

		fromParquet := resaved(t, changed, filepath.Join(folder, "t.parquet"))
		requireSameTrace(t, changed, fromParquet)
		require.Equal(t, want, outcomeOf(t, fromParquet, spec))

		fromCSV := resaved(t, fromParquet, filepath.Join(folder, "t.csv"))
		require.Equal(t, spelled(t, changed), spelled(t, fromCSV))
		require.Equal(t, want, outcomeOf(t, fromCSV, spec))
	})
}

func TestRecordingsSurviveConversion(t *testing.T) {
	for _, name := range []string{
		"torch/llama_lora.wrapped-oom.pickle.zst", "torch/cuda_graphs.expandable.pickle.zst", "torch/streams_prefetch.default.pickle.zst",
		"torch/gpt2_short.profiled.trace.json.zst", "jax/train.growth-oom.xplane.pb.zst",
	} {
		t.Run(name, func(t *testing.T) {
			original := mustOpen(t, testenv.Shared(t, "recordings/"+name))
			requireSameTrace(t, original, resaved(t, original, filepath.Join(t.TempDir(), "t.parquet")))
			fromCSV := resaved(t, original, filepath.Join(t.TempDir(), "t.csv"))
			require.Equal(t, outline(t, original), outline(t, fromCSV))
			if strings.HasSuffix(name, "default.pickle.zst") {
				fromCSV.Recorded.Policies = original.Recorded.Policies // Its calls are priced into the gaps.
				require.Equal(t, outcomeOf(t, original, "torch"), outcomeOf(t, fromCSV, "torch"))
			}
		})
	}
}
