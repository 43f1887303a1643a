package gen

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/random"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// kvCache is a server with continuous batching. Each step admits the requests that have arrived and
// decodes one token of every running one. A request cannot know where it will end, so it reserves
// its next blocks ahead, claims them as it grows, and releases what is left over.
type kvCache struct {
	seeded
	Requests    int64       `option:"requests" help:"requests to serve" min:"1" max:"1000000000"`
	ArrivalRate float64     `option:"arrival_rate" help:"mean arrivals in a decoding step, at random" min:"0.0001" max:"10000"`
	MaxBatch    int         `option:"max_batch" help:"most requests that run at once; the others wait" min:"1" max:"4096"`
	MinPrompt   int64       `option:"min_prompt" help:"fewest tokens in a prompt" min:"1" max:"1048576"`
	MaxPrompt   int64       `option:"max_prompt" help:"most tokens in a prompt" min:"1" max:"1048576"`
	MinOutput   int64       `option:"min_output" help:"fewest tokens in an answer" min:"1" max:"1048576"`
	MaxOutput   int64       `option:"max_output" help:"most tokens in an answer" min:"1" max:"1048576"`
	TokenSize   units.Bytes `option:"token_size" help:"cache for one token, over all layers" min:"1" max:"16MiB"`
	BlockTokens int64       `option:"block_tokens" help:"tokens by which a cache grows" min:"1" max:"1048576"`
	Growth      string      `option:"growth" help:"add a block, or copy the cache into a longer one" choices:"blocks,copy"`
	Reserve     int         `option:"reserve" help:"steps of growth that a request reserves ahead" min:"0" max:"256"`
	Weights     units.Bytes `option:"weights" help:"size of the model's 16-bit weights" min:"1KiB" max:"1TiB"`
}

func newKVCache() workload {
	return &kvCache{
		seeded: seeded{1}, Requests: 200, ArrivalRate: 0.2, MaxBatch: 32,
		MinPrompt: 32, MaxPrompt: 2048, MinOutput: 16, MaxOutput: 512,
		TokenSize: 128 * units.KiB, BlockTokens: 16, Growth: "blocks", Reserve: 1, Weights: 4 * units.GiB,
	}
}

func (k *kvCache) Validate() error {
	if k.MinPrompt > k.MaxPrompt {
		return fmt.Errorf("min_prompt, %d, is above max_prompt, %d", k.MinPrompt, k.MaxPrompt)
	}
	if k.MinOutput > k.MaxOutput {
		return fmt.Errorf("min_output, %d, is above max_output, %d", k.MinOutput, k.MaxOutput)
	}
	const mostBlocks = 10_000_000
	if blocks := min(int64(k.MaxBatch), k.Requests) * (k.MaxPrompt + k.MaxOutput) / k.BlockTokens; k.Growth == "blocks" && blocks > mostBlocks {
		return fmt.Errorf("up to %d blocks could be alive, over the limit of %d: raise block_tokens or lower max_batch", blocks, mostBlocks)
	}
	return nil
}

type request struct {
	tokens, lastToken int64
	// room is the tokens that the cache holds.
	room            int64
	cache, reserved []block
}

// server is the state of one walk.
type server struct {
	*kvCache
	e       *emitter
	weights []block
	running []*request
	touched []block
}

func (k *kvCache) play(e *emitter) {
	const shards = 16
	s := &server{kvCache: k, e: e}
	e.phase("load")
	for range shards {
		shard := e.alloc(k.Weights / shards)
		e.transfer("load_weights", model.CopyToDevice, shard.size, shard)
		s.weights = append(s.weights, shard)
	}
	prompts, outputs := random.NewLogRange(k.MinPrompt, k.MaxPrompt), random.NewLogRange(k.MinOutput, k.MaxOutput)
	waiting, now, arrival := k.Requests, 0.0, 0.0
	for (waiting > 0 || len(s.running) > 0) && !e.Stopped {
		if len(s.running) == 0 {
			now = max(now, arrival) // an idle server skips to the next request
		}
		for ; waiting > 0 && arrival <= now && len(s.running) < k.MaxBatch; waiting-- {
			s.admit(prompts.At(e.Unit()), outputs.At(e.Unit()))
			arrival += e.Exponential() / k.ArrivalRate
		}
		s.decode()
		now++
	}
	e.phase("unload")
	e.free(s.weights...)
}

func (s *server) admit(prompt, output int64) {
	s.e.phase("prefill")
	r := &request{tokens: prompt, lastToken: prompt + output}
	r.room = (prompt + s.BlockTokens - 1) / s.BlockTokens * s.BlockTokens
	if s.Growth == "copy" {
		r.cache = []block{s.e.alloc(s.sizeOf(r.room))}
	} else {
		for range r.room / s.BlockTokens {
			r.cache = append(r.cache, s.e.alloc(s.sizeOf(s.BlockTokens)))
		}
	}
	s.reserveAhead(r)
	s.runModel("prefill", prompt, r)
	s.running = append(s.running, r)
}

func (s *server) sizeOf(tokens int64) units.Bytes { return units.Bytes(tokens) * s.TokenSize }

// growthSize is the size of the block that a request takes after it has grown so many more times.
func (s *server) growthSize(r *request, after int) units.Bytes {
	if s.Growth == "copy" {
		return s.sizeOf(r.room + int64(after+1)*s.BlockTokens)
	}
	return s.sizeOf(s.BlockTokens)
}

func (s *server) reserveAhead(r *request) {
	for len(r.reserved) < s.Reserve {
		r.reserved = append(r.reserved, s.e.reserve(s.growthSize(r, len(r.reserved))))
	}
}

func (s *server) grow(r *request) {
	var next block
	if len(r.reserved) > 0 {
		next, r.reserved = r.reserved[0], r.reserved[1:]
		s.e.claim(next)
	} else {
		next = s.e.alloc(s.growthSize(r, 0))
	}
	if s.Growth == "copy" {
		s.e.transfer("copy_cache", model.CopyOnDevice, r.cache[0].size, r.cache[0], next)
		s.e.free(r.cache[0])
		r.cache = r.cache[:0]
	}
	r.cache = append(r.cache, next)
	r.room += s.BlockTokens
	s.reserveAhead(r)
}

func (s *server) decode() {
	s.e.phase("decode")
	for _, r := range s.running {
		if r.tokens++; r.tokens > r.room {
			s.grow(r)
		}
	}
	s.runModel("decode", int64(len(s.running)), s.running...)
	s.e.sync()
	unfinished := s.running[:0]
	for _, r := range s.running {
		if r.tokens < r.lastToken {
			unfinished = append(unfinished, r)
			continue
		}
		s.e.free(r.cache...)
		s.e.release(r.reserved...)
	}
	s.running = unfinished
}

// runModel passes tokens through all the weights, a multiply-add each, and reads the requests' caches.
// Activations are taken to be as large as the tokens' cache.
func (s *server) runModel(name string, tokens int64, requests ...*request) {
	activations := s.e.alloc(s.sizeOf(tokens))
	s.touched = append(append(s.touched[:0], activations), s.weights...)
	for _, r := range requests {
		s.touched = append(s.touched, r.cache...)
	}
	s.e.kernel(name, 2*tokens*(int64(s.Weights)/elementSize), s.touched...)
	s.e.free(activations)
}
