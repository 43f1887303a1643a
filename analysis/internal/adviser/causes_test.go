package adviser

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// askOf asks about a file, and checks that the parts of its pool add up.
func askOf(t *testing.T, path string, q advice.Question) advice.Advice {
	t.Helper()
	if !filepath.IsAbs(path) && !strings.HasPrefix(path, "..") {
		path = filepath.Join("testdata", path)
	}
	q.Config.Trace = open(t, path)
	answer := ask(t, q)
	sum := func(p advice.Parts) units.Bytes {
		return p.Live + p.Rounding + p.Pending + p.Pinned + p.IdleCache + p.IdleStream + p.IdlePool + p.Unseen
	}
	assert.Equal(t, answer.Reserved, sum(answer.Accounting.Parts), path)
	for _, share := range answer.Accounting.Shares {
		assert.Equal(t, share.Reserved, sum(share.Parts), path)
	}
	return answer
}

func diagnosis(t *testing.T, name string, limit units.Bytes) advice.Advice {
	t.Helper()
	return askOf(t, testenv.Shared(t, "recordings/diagnosis/"+name+".pickle.zst"), advice.Question{Config: sim.Config{Limit: limit}})
}

// requireCured checks the first cause, and that its cure lets the job complete in less memory.
func requireCured(t *testing.T, answer advice.Advice, kind advice.Kind, bytes, place, cure string) advice.Cause {
	t.Helper()
	require.NotEmpty(t, answer.Causes)
	cause := answer.Causes[0]
	require.Equal(t, kind, cause.Kind)
	assert.Equal(t, bytes, cause.Bytes.String())
	assert.Contains(t, cause.Source+" "+cause.CalledFrom, place)
	assert.Contains(t, cause.Cure, cure)
	require.NotNil(t, cause.Proof)
	assert.True(t, cause.Proof.Completes)
	assert.Positive(t, cause.Proof.Saves)
	return cause
}

func TestEachKindOfWasteGetsItsCure(t *testing.T) {
	for file, want := range map[string]struct {
		kind                        advice.Kind
		bytes, place, cure, summary string
	}{
		"pool-grow.pickle":             {advice.KindIdlePool, "60 GiB", "job.py:5", "outside the pool", "private pool 1"},
		"side-stream.pickle":           {advice.KindIdleStream, "7.94 GiB", "wrap.py:20", "one stream", "on stream 0x5500"},
		"pending-then-oom.pickle":      {advice.KindPendingFrees, "4 GiB", "job.py:6", "record_stream", "the block that fits"},
		"pending-frees-retries.pickle": {advice.KindPendingFrees, "6 GiB", "shard.py:40", "record_stream", "waiting"},
		"only-expandable.pickle.zst":   {advice.KindPinned, "2.73 GiB", "net.py:6", "ALLOC_CONF", "pinned"},
		"toggled-expandable.pickle":    {advice.KindPinned, "5.76 GiB", ":10", "ALLOC_CONF", "pinned"},
	} {
		t.Run(file, func(t *testing.T) {
			cause := requireCured(t, askOf(t, file, advice.Question{}), want.kind, want.bytes, want.place, want.cure)
			assert.Contains(t, cause.Summary, want.summary)
		})
	}
}

func TestExpandableSegmentsFromTheStartCureAToggledJob(t *testing.T) {
	answer := askOf(t, "toggled-expandable.pickle", advice.Question{})
	assert.Equal(t, new(units.Bytes(7340032000)), answer.FailedRequest)
	assert.Contains(t, policiesOf(answer.Recommendations), "torch:expandable_segments:True")
	assert.Contains(t, policiesOf(diagnosis(t, "toggled_expandable", 6710886400).Recommendations), "torch:expandable_segments:True")
}

func TestPinsAreGroupedByLine(t *testing.T) {
	assert.Equal(t, []advice.Holder{{Source: new(`C:\job\net.py:6 in keep`), Bytes: 2800 * units.MiB, Blocks: 200}},
		askOf(t, "only-expandable.pickle.zst", advice.Question{}).Causes[0].Sites)
}

func TestPendingBlocksAreNotLiveAndRetriesHaveACost(t *testing.T) {
	for _, capacity := range []units.Bytes{0, 11 * units.GiB} {
		answer := askOf(t, "pending-frees-retries.pickle", advice.Question{Config: sim.Config{Capacity: capacity}})
		assert.Equal(t, []units.Bytes{5 * units.GiB, 6 * units.GiB}, []units.Bytes{answer.Live, answer.Accounting.Pending})
		if capacity == 0 {
			assert.EqualValues(t, 3, answer.Retries)
			assert.Positive(t, answer.RetryTime)
		}
	}
}

func TestARefusalIsNotBlamedOnAFractionAlone(t *testing.T) {
	answer := askOf(t, "refused-with-free.pickle", advice.Question{})
	assert.Contains(t, said(answer), "a fraction, the driver or the system")
	require.Len(t, answer.Causes, 1)
	assert.Regexp(t, `^a memory fraction, the driver or the system refused 960 MiB`, answer.Causes[0].Summary)
	assert.Regexp(t, `^Look for a fraction`, answer.Causes[0].Cure)
	assert.Equal(t, advice.KindFull, answer.Causes[0].Kind)
}

func TestAnRMMPoolHasTheHolesThatItAskedFor(t *testing.T) {
	policy := simtest.Spec(t, "rmm-pool:initial_size=1000192,maximum_size=64MiB")
	answer := askOf(t, "rmm-small-initial.csv", advice.Question{Config: sim.Config{Policy: policy}})
	assert.EqualValues(t, 8138496, answer.LargestHole)
	assert.ElementsMatch(t, []string{"rmm-pool:maximum_size=64MiB", "rmm-pool:initial_size=64MiB,maximum_size=64MiB"}, policiesOf(answer.Recommendations))
	assert.NotEqual(t, advice.Fits, askOf(t, "rmm-small-initial.csv", advice.Question{}).Verdict)
}

func TestAProfileGivesItsDeviceAndItsOperators(t *testing.T) {
	answer := askOf(t, "unknown-card.trace.json", advice.Question{})
	assert.InDelta(t, 14.75, float64(answer.Memory)/float64(units.GiB), 0.3)
	assert.Equal(t, 12*units.GiB, answer.Reserved)
	assert.Equal(t, 4*units.GiB, answer.Unattributed)
	assert.Equal(t, []advice.Holder{
		{Source: new("aten::addmm"), Bytes: 2 * units.GiB, Blocks: 2}, {Source: new("aten::softmax"), Bytes: 512 * units.MiB, Blocks: 1},
	}, answer.LargestHolders)
}

func TestAReadersFillerIsNoHolder(t *testing.T) {
	answer := askOf(t, "tensorflow.xplane.pb", advice.Question{Config: sim.Config{Limit: 150 * units.MiB}})
	assert.Equal(t, 128*units.MiB, answer.Unattributed)
	assert.Equal(t, []advice.Holder{{Source: new("model/dense/MatMul"), Bytes: 48 * units.MiB, Blocks: 3}}, answer.LargestHolders)
}

func TestASnapshotWithNoHistoryTriesARequest(t *testing.T) {
	answer := askOf(t, "state-only.pickle", advice.Question{})
	assert.Equal(t, []string{"3.97 GiB", "13.23 GiB", "4.63 GiB"}, []string{answer.Live.String(), answer.Reserved.String(), answer.LargestHole.String()})
	assert.True(t, answer.NoHistory && answer.Unproven)
	assert.Len(t, answer.LargestHolders, 3)
	for request, verdict := range map[units.Bytes]advice.Verdict{4 * units.GiB: advice.Fits, 8745 * units.MiB: advice.Fragmented, 10 * units.GiB: advice.Full} {
		assert.Equal(t, verdict, askOf(t, "state-only.pickle", advice.Question{Request: request}).Verdict, request)
	}
	roomy := advice.Question{Request: 10 * units.GiB, Config: sim.Config{Capacity: 24 * units.GiB}}
	assert.Equal(t, advice.Fits, askOf(t, "state-only.pickle", roomy).Verdict)
}

func TestRealJobsGetTheCureThatWorkedForThem(t *testing.T) {
	for _, limit := range []units.Bytes{0, 8858370048} {
		requireCured(t, diagnosis(t, "idle_graph_pool", limit), advice.KindIdlePool, "5.00 GiB", ":64", "without the graph")
		requireCured(t, diagnosis(t, "pending_frees", limit), advice.KindPendingFrees, "5 GiB", ":92", "wait_stream")
		failed := diagnosis(t, "idle_cache_then_pool", limit)
		assert.Equal(t, advice.Fragmented, failed.Verdict)
		requireCured(t, failed, advice.KindIdleCache, "6 GiB", ":14", "empty_cache()")
	}
	for name, limit := range map[string]units.Bytes{
		"idle_graph_pool": 8858370048, "pending_frees": 8858370048, "idle_cache_then_pool": 8858370048, "leak_logits": 8 * units.GiB,
	} {
		fixed := diagnosis(t, name+".fixed", limit)
		assert.Equal(t, advice.Fits, fixed.Verdict, name)
		assert.Empty(t, fixed.Causes, name)
	}
}

func TestALeakIsSeenComing(t *testing.T) {
	early := diagnosis(t, "leak_logits", 8*units.GiB)
	cause := requireCured(t, early, advice.KindLeak, "1.53 GiB", ":28 in loss_of", "No setting is the cure")
	assert.EqualValues(t, 205852672, cause.BytesPerStep)
	assert.InEpsilon(t, 29, cause.FailsAtStep, 0.1)
	assert.Empty(t, early.Savings)

	late := diagnosis(t, "leak_logits.long", 0)
	cause = requireCured(t, late, advice.KindLeak, "5.56 GiB", "", "No setting is the cure")
	assert.EqualValues(t, 29, cause.FailsAtStep)
	assert.Empty(t, late.Recommendations)
}

func TestThePresentNeedIsThatOfTheRecordedLayout(t *testing.T) {
	answer := ask(t, advice.Question{Config: sim.Config{Trace: wrappedOOM(t), Limit: 5600 * units.MiB}})
	assert.Greater(t, answer.Current.Smallest, answer.Memory)
	assert.False(t, answer.Current.Repacked)
	assert.Less(t, answer.Control.Smallest, answer.Memory)
	assert.True(t, answer.Control.Repacked)
}

func TestTheHistoryEndsAtTheFailure(t *testing.T) {
	answer := askOf(t, "side-stream.pickle", advice.Question{WithHistory: true})
	require.Len(t, answer.History, int(answer.Event)+2)
	last := answer.History[answer.Event+1]
	assert.Equal(t, []int64{int64(answer.Live), int64(answer.Accounting.IdleStream)}, []int64{last.LiveBytes, last.IdleStreamBytes})
}

func TestEveryPublicSnapshotIsAccountedFor(t *testing.T) {
	for _, path := range testenv.SharedGlob(t, "public/pytorch-snapshot/*.pickle*") {
		assert.Positive(t, askOf(t, path, advice.Question{}).Reserved, path)
	}
}

func TestAFreeBeforeTheFailureIsPendingOnlyIfItsBlockWouldDo(t *testing.T) {
	assert.Zero(t, askOf(t, "windows-fragmented.pickle", advice.Question{}).Accounting.Pending)
}

func TestARefusalIsToldFromAFullDevice(t *testing.T) {
	assert.True(t, askOf(t, "refused-with-free.pickle", advice.Question{}).Causes[0].Refused)
	assert.False(t, ask(t, advice.Question{Config: sim.Config{Trace: simtest.Trace(t, pinned), Capacity: 100 * units.MiB}}).Causes[0].Refused)
}
