package serving

import (
	"errors"
	"slices"

	"github.com/allocsim/allocsim/units"
)

type pagedOptions struct {
	Eviction string `option:"eviction" help:"which free block is reused first"`

	order Eviction
}

func (o *pagedOptions) Validate() (err error) {
	o.order, err = findEviction(o.Eviction)
	return err
}

// pagedCache is vLLM's KV cache manager, for full attention, in releases 0.10 and 0.27. The later one
//   - admits a request only if all its tokens fit, with a watermark to spare;
//   - reuses blocks without keys before any other;
//   - counts a look-up only if it leads to an admission, and that of a preempted request apart.
type pagedCache struct {
	*setup
	pool
	// keysPerPrefix is the most blocks that end within one hash id, and index has that many keys for each prefix.
	keysPerPrefix int
	index         []blockID
	// future is nil unless the eviction order needs it.
	future              *future
	caching, newRules   bool
	blockSize, idTokens int
	watermark           int
	// found is the result of the last look-up.
	found []blockID
}

// blockTable is a request's part of a pagedCache.
type blockTable struct {
	blocks []blockID
	// registered counts the first blocks, which have keys, and public those that other requests could share.
	registered, public int
	// private holds the keys of the blocks after the public ones, which only this request can hit.
	private []blockID
}

func (o *pagedOptions) start(s *setup) (cache, error) {
	const mostKeys = 1 << 31
	set := &s.Settings
	c := &pagedCache{
		setup: s, caching: set.EnablePrefixCaching, newRules: set.Release == newRelease,
		blockSize: set.BlockSize, idTokens: set.HashBlockTokens, watermark: int(set.Watermark * float64(s.blocks)),
	}
	if c.caching {
		c.keysPerPrefix = ceilDiv(min(c.idTokens, set.MaxModelLen), c.blockSize)
		if int64(c.keysPerPrefix)*int64(s.Traffic.prefixes) >= mostKeys {
			return nil, errors.New("the log has too many distinct blocks: check block_size and hash_block_tokens, or take a part of it")
		}
		c.index = make([]blockID, c.keysPerPrefix*s.Traffic.prefixes)
	}
	if o.order.NeedsFuture {
		c.future = newFuture(s)
	}
	c.pool = newPool(s.blocks, len(c.index)+len(c.index)/8, o.order.New(s.blocks))
	return c, nil
}

func (c *pagedCache) canHold(r *request) bool { return ceilDiv(r.final-1, c.blockSize) < c.size }

// publicBlocks counts the blocks that lie wholly within the prompt's hash ids.
func (s *setup) publicBlocks(e *entry) int {
	return min(e.prompt, len(e.chain)*s.Settings.HashBlockTokens) / s.Settings.BlockSize
}

// locate returns the prefix that a request's public block ends in, and the block's place in the index.
func (c *pagedCache) locate(r *request, position int) (prefix, int) {
	// Division is much of a run's time, and is faster in 32 bits.
	lastToken, idTokens := uint32((position+1)*c.blockSize-1), uint32(c.idTokens)
	p := r.chain[lastToken/idTokens]
	return p, int(p)*c.keysPerPrefix + int(lastToken%idTokens/uint32(c.blockSize))
}

func (c *pagedCache) keyOf(r *request, position int) key {
	if position >= r.public {
		return &r.private[position-r.public]
	}
	_, at := c.locate(r, position)
	return &c.index[at]
}

// lookUp fills found with the request's first blocks that are cached, and returns how many of them
// are free. It leaves out the last token, which must be computed to give the next.
func (c *pagedCache) lookUp(r *request) (free int) {
	if r.private == nil {
		r.public = c.publicBlocks(r.entry)
		r.private = make([]blockID, r.final/c.blockSize-r.public)
	}
	for position := range (r.length - 1) / c.blockSize {
		id := *c.keyOf(r, position)
		if id == noBlock {
			break
		}
		if c.found = append(c.found, id); c.pool.blocks[id].holders == 0 {
			free++
		}
	}
	return free
}

func (c *pagedCache) admit(r *request, chunk int, alone bool) bool {
	c.found = c.found[:0]
	need := 0
	if c.caching {
		need = c.lookUp(r)
	}
	hitTokens := len(c.found) * c.blockSize
	end := min(r.length, hitTokens+chunk)
	mustFit := end
	if c.newRules {
		mustFit = r.length
	}
	if need += ceilDiv(mustFit, c.blockSize) - len(c.found); !alone {
		need += c.watermark
	}
	fits := need <= c.free()
	if c.caching && (fits || !c.newRules) {
		c.countLookUp(r, hitTokens)
	}
	if !fits {
		return false
	}
	for _, id := range c.found {
		c.hit(id)
	}
	r.blocks = append(make([]blockID, 0, ceilDiv(r.length, c.blockSize)+1), c.found...)
	r.registered, r.computed, r.room = len(c.found), hitTokens, hitTokens
	if c.future != nil {
		c.future.served[r.id] = true
	}
	return c.grow(r, end)
}

func (c *pagedCache) countLookUp(r *request, hitTokens int) {
	lookups, queries, hits := &c.row.PrefixLookups, &c.row.PrefixQueries, &c.row.PrefixHits
	if c.newRules && r.admitted {
		lookups, queries, hits = &c.row.PreemptedLookups, &c.row.PreemptedQueries, &c.row.PreemptedHits
	}
	*lookups++
	*queries += int64(r.length)
	*hits += int64(hitTokens)
}

// grow also registers the blocks that will be full, so a request later in the same step can hit them.
func (c *pagedCache) grow(r *request, end int) bool {
	if end > r.room && ceilDiv(end-r.room, c.blockSize) > c.free() {
		return false
	}
	for ; r.room < end; r.room += c.blockSize {
		id, evicted := c.take(c.row.Steps)
		r.blocks = append(r.blocks, id)
		c.row.AllocatedBlocks++
		if evicted {
			c.row.EvictedBlocks++
		}
	}
	for ; c.caching && (r.registered+1)*c.blockSize <= end; r.registered++ {
		// An unlimited pool never preempts or evicts, so it need not keep private blocks or duplicates.
		if k := c.keyOf(r, r.registered); c.order != nil || r.registered < r.public && *k == noBlock {
			c.register(r.blocks[r.registered], k)
		}
	}
	return true
}

// release frees the last block first, so that a prefix outlives what follows it.
func (c *pagedCache) release(r *request) {
	spares := len(c.spare)
	for position, id := range slices.Backward(r.blocks) {
		switch b := &c.pool.blocks[id]; {
		case !c.drop(id):
		case b.key == nil && (c.caching && c.newRules || c.order == nil):
			c.spare = append(c.spare, id)
		case c.order != nil:
			c.order.Add(c.describe(r, position))
		}
	}
	slices.Reverse(c.spare[spares:])
	r.blocks, r.registered, r.room = nil, 0, 0
}

// describe tells the eviction order of a request's block that has become free.
func (c *pagedCache) describe(r *request, position int) Block {
	id := r.blocks[position]
	b := &c.pool.blocks[id]
	described := Block{ID: int(id), Position: position, Hits: int(b.hits), Filled: b.filled, Freed: c.row.Steps, NextUse: Never}
	if b.key == nil {
		return described
	}
	p, at := prefix(0), 0
	if described.Key = -(int64(r.id)*longestContext + int64(position) + 1); position < r.public {
		p, at = c.locate(r, position)
		described.Key = int64(at) + 1
	}
	switch {
	case c.future == nil, *b.key != id: // A look-up finds only the earliest of duplicates.
	case r.length < r.final: // It was preempted, and returns before any request that waits.
		described.NextUse = int64(c.future.rank[r.id])
	case position < r.public:
		described.NextUse = c.future.nextUse(p, position)
	}
	return described
}

func (c *pagedCache) usage() usage {
	tokens := func(blocks int) float64 { return float64(blocks * c.blockSize) }
	return usage{size: tokens(max(c.setup.blocks-1, 0)), held: tokens(c.used), cached: tokens(c.cached), shared: tokens(c.holds - c.used)}
}

func (c *pagedCache) elapse(units.Nanos) (units.Nanos, error) { return 0, nil }

func (c *pagedCache) finish() error { return nil }

// future knows which requests are still to look up each prefix.
type future struct {
	*setup
	// users lists the requests that have each prefix, in order of arrival, which rank numbers.
	users  [][]int32
	rank   []int32
	served []bool
}

func newFuture(s *setup) *future {
	t := s.Traffic
	f := &future{setup: s, users: make([][]int32, t.prefixes), rank: make([]int32, t.Len()), served: make([]bool, t.Len())}
	for rank, id := range t.byArrival {
		f.rank[id] = int32(rank)
		e := &t.entries[id]
		if !s.includes(e) || s.refusal(e) != "" || s.blocks > 0 && ceilDiv(s.finalLength(e)-1, s.Settings.BlockSize) >= s.blocks {
			continue
		}
		for _, p := range e.chain {
			f.users[p] = append(f.users[p], id)
		}
	}
	return f
}

// nextUse returns the rank of the next request whose look-up reaches a block of the prefix.
func (f *future) nextUse(p prefix, position int) int64 {
	for len(f.users[p]) > 0 && f.served[f.users[p][0]] {
		f.users[p] = f.users[p][1:]
	}
	for _, id := range f.users[p] {
		if e := &f.Traffic.entries[id]; !f.served[id] && (position+1)*f.Settings.BlockSize < e.prompt {
			return int64(f.rank[id])
		}
	}
	return Never
}
