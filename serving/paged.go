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
	// registered counts the first blocks, which have keys.
	registered int
	// public has the places in the index of the keys of the blocks that lie wholly within the prompt's
	// hash ids. private holds the keys of the later blocks, which only this request can hit.
	public  []int32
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

// nameBlocks finds the keys of all the blocks that a request will ever fill.
func (c *pagedCache) nameBlocks(r *request) {
	r.public = make([]int32, min(r.prompt, len(r.chain)*c.idTokens)/c.blockSize)
	r.private = make([]blockID, r.final/c.blockSize-len(r.public))
	position := 0
	for depth, p := range r.chain {
		// A block belongs to the id that covers its last token.
		end := min((depth+1)*c.idTokens/c.blockSize, len(r.public))
		for at := int32(p) * int32(c.keysPerPrefix); position < end; at, position = at+1, position+1 {
			r.public[position] = at
		}
	}
}

func (c *pagedCache) keyOf(r *request, position int) key {
	if position < len(r.public) {
		return &c.index[r.public[position]]
	}
	return &r.private[position-len(r.public)]
}

// lookUp fills found with the request's first blocks that are cached, and returns how many of them
// are free. It leaves out the last token, which must be computed to give the next.
func (c *pagedCache) lookUp(r *request) (free int) {
	if r.private == nil {
		c.nameBlocks(r)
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
	if end > r.room {
		count, evicted := ceilDiv(end-r.room, c.blockSize), 0
		if count > c.free() {
			return false
		}
		r.blocks, evicted = c.take(r.blocks, count, c.row.Steps)
		r.room += count * c.blockSize
		c.row.AllocatedBlocks += int64(count)
		c.row.EvictedBlocks += int64(evicted)
	}
	for ; c.caching && (r.registered+1)*c.blockSize <= end; r.registered++ {
		// An unlimited pool never preempts or evicts, so it need not keep private blocks or duplicates.
		if k := c.keyOf(r, r.registered); c.order != nil || r.registered < len(r.public) && *k == noBlock {
			c.register(r.blocks[r.registered], k)
		}
	}
	return true
}

// release frees the last block first, so that a prefix outlives what follows it.
func (c *pagedCache) release(r *request) {
	c.drop(r.blocks)
	spares := len(c.spare)
	lru, _ := c.order.(*leastRecent)
	for position, id := range slices.Backward(r.blocks) {
		switch b := &c.pool.blocks[id]; {
		case b.holders > 0:
		case b.key == nil && (c.caching && c.newRules || c.order == nil):
			c.spare = append(c.spare, id)
		case lru != nil: // It needs no description.
			lru.add(id)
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
	b, past := &c.pool.blocks[id], c.histories[id]
	described := Block{ID: int(id), Position: position, Hits: past.hits, Filled: past.filled, Freed: c.row.Steps, NextUse: Never}
	if b.key == nil {
		return described
	}
	if described.Key = -(int64(r.id)*longestContext + int64(position) + 1); position < len(r.public) {
		described.Key = int64(r.public[position]) + 1
	}
	switch {
	case c.future == nil, *b.key != id: // A look-up finds only the earliest of duplicates.
	case r.length < r.final: // It was preempted, and returns before any request that waits.
		described.NextUse = int64(c.future.rank[r.id])
	case position < len(r.public):
		described.NextUse = c.future.nextUse(prefix(int(r.public[position])/c.keysPerPrefix), position)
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
