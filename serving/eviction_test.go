package serving_test

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// scan is an order as a user would first write it, from the public names alone.
type scan struct {
	rank func(serving.Block) int64
	free []serving.Block
}

func (s *scan) Add(b serving.Block) { s.free = append(s.free, b) }

func (s *scan) Remove(id int) {
	s.free = slices.DeleteFunc(s.free, func(b serving.Block) bool { return b.ID == id })
}

func (s *scan) Evict() int {
	id := slices.MinFunc(s.free, func(a, b serving.Block) int { return cmp.Compare(s.rank(a), s.rank(b)) }).ID
	s.Remove(id)
	return id
}

type stubborn struct{ scan }

func (*stubborn) Evict() int { return 1 }

func keylessFirst(rank func(serving.Block) int64) func(serving.Block) int64 {
	return func(b serving.Block) int64 {
		if b.Key == 0 {
			return math.MinInt64
		}
		return rank(b)
	}
}

var twins = map[string]func(serving.Block) int64{
	"lru":      func(b serving.Block) int64 { return b.Freed },
	"fifo":     keylessFirst(func(b serving.Block) int64 { return b.Filled }),
	"lfu":      keylessFirst(func(b serving.Block) int64 { return int64(b.Hits) }),
	"farthest": keylessFirst(func(b serving.Block) int64 { return -b.NextUse }),
}

func init() {
	for name, rank := range twins {
		serving.RegisterEviction(serving.Eviction{
			Name: "my-" + name, NeedsFuture: name == "farthest", New: func(int) serving.EvictionOrder { return &scan{rank: rank} },
		})
	}
	serving.RegisterEviction(serving.Eviction{Name: "stubborn", New: func(int) serving.EvictionOrder { return &stubborn{} }})
}

func TestAUsersOrderCanDoAllThatTheBuiltInOnesDo(t *testing.T) {
	traffic, err := serving.Open(edgeTiny, trace.Limits{})
	require.NoError(t, err)
	for _, release := range []string{"0.10", "0.27"} {
		logOf := func(order string) string {
			var log strings.Builder
			config := configure(t, traffic, "vllm:eviction="+order, 20, "max_model_len=160,max_num_batched_tokens=48,release="+release)
			config.Log = &log
			run(t, config)
			return log.String()
		}
		distinct := map[string]bool{}
		for name := range twins {
			distinct[logOf(name)] = true
			assert.True(t, logOf(name) == logOf("my-"+name), "%s under %s", name, release)
		}
		assert.Len(t, distinct, len(twins))
	}
}

func TestEachOrderEvictsItsOwnBlock(t *testing.T) {
	// Each request leaves one block cached, and the pool has room for three beside the one being computed.
	// When e comes, a was filled first, b was freed first, and c has the fewest hits.
	hitsOf := func(order, prompts string) int64 {
		var requests []serving.Request
		for i, name := range prompts {
			requests = append(requests, serving.Request{Arrival: units.Nanos(i) * units.Second, PromptTokens: 17, OutputTokens: 1, HashIDs: []uint64{uint64(name)}})
		}
		return run(t, configure(t, trafficOf(t, requests...), "vllm:eviction="+order, 5, "")).FirstAdmissionHits / 16
	}
	const start = "abbcae"
	for order, lost := range map[string]string{"fifo": "a", "lru": "b", "lfu": "c", "farthest": ""} {
		for _, next := range []string{"a", "b", "c"} {
			assert.Equal(t, next == lost, hitsOf(order, start+next) == hitsOf(order, start), "%s, then %s", order, next)
		}
	}
}

func TestAFaultyOrderIsAnError(t *testing.T) {
	_, err := serving.Run(t.Context(), configure(t, chat(t, "requests=50,context_tokens=1024"), "vllm:eviction=stubborn", 100, ""))
	assert.ErrorContains(t, err, "vllm:eviction=stubborn: the eviction order chose block 1, which is not free")
	assert.Panics(t, func() {
		serving.RegisterEviction(serving.Eviction{Name: "lru", New: func(int) serving.EvictionOrder { return nil }})
	})
}
