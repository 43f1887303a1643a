package serving

import (
	"fmt"
	"math"
)

// blockID names a block of the pool.
type blockID int32

// noBlock is vLLM's null block, which is never handed out.
const noBlock blockID = 0

// key stands for a full block of tokens with all the tokens before it. It points to the earliest
// registered block that still has those tokens, or to noBlock, so a look-up needs no hashing.
type key *blockID

type block struct {
	// key is nil for a block that no look-up can find.
	key key
	// earlier and later link the blocks of one key in a ring, in order of registration.
	earlier, later blockID
	holders        int32
	// hits and filled are since it was last handed out.
	hits   int32
	filled int64
}

// pool is vLLM's block pool. Free blocks keep their keys, so the prefix cache has no space of its own.
//
// vLLM's free queue is here three parts, from head to tail: spare, last first; the blocks that were
// never used, in order of id; and those in the eviction order. A block takes memory only once it is used.
type pool struct {
	blocks []block
	spare  []blockID
	// order is nil in an unlimited pool, which never evicts.
	order EvictionOrder
	// size counts the null block, used the blocks that have holders, and cached the free ones that have keys.
	size, used, cached int
	// holds adds up the holders of all blocks.
	holds int
}

// newPool takes a size of 0 for no limit. likely is about how many blocks will be used.
func newPool(size, likely int, order EvictionOrder) pool {
	if size == 0 {
		size, order = math.MaxInt32, nil
	}
	return pool{blocks: make([]block, 1, 1+min(size, likely)), size: size, order: order}
}

func (p *pool) free() int { return p.size - 1 - p.used }

// take hands out the block at the head of the free queue, and reports whether that evicted a key.
func (p *pool) take(step int64) (id blockID, evicted bool) {
	if last := len(p.spare) - 1; last >= 0 {
		id, p.spare = p.spare[last], p.spare[:last]
	} else if len(p.blocks) < p.size {
		id, p.blocks = blockID(len(p.blocks)), append(p.blocks, block{})
	} else {
		id = p.nextInOrder()
	}
	b := &p.blocks[id]
	if evicted = b.key != nil; evicted {
		p.unregister(id)
		p.cached--
	}
	b.holders, b.hits, b.filled = 1, 0, step
	p.used++
	p.holds++
	return id, evicted
}

func (p *pool) nextInOrder() blockID {
	id := p.order.Evict()
	if id <= int(noBlock) || id >= len(p.blocks) || p.blocks[id].holders > 0 {
		panic(fmt.Sprintf("the eviction order chose block %d, which is not free", id))
	}
	return blockID(id)
}

// hit adds a holder to a block that a look-up found.
func (p *pool) hit(id blockID) {
	b := &p.blocks[id]
	if b.holders == 0 {
		p.used++
		p.cached--
		if p.order != nil {
			p.order.Remove(int(id))
		}
	}
	b.holders++
	b.hits++
	p.holds++
}

// drop takes a holder away, and reports whether the block is now free. The caller then queues it.
func (p *pool) drop(id blockID) bool {
	b := &p.blocks[id]
	p.holds--
	if b.holders--; b.holders > 0 {
		return false
	}
	if p.used--; b.key != nil {
		p.cached++
	}
	return true
}

// register gives a block its key. Blocks with the same key are never merged.
func (p *pool) register(id blockID, k key) {
	b := &p.blocks[id]
	b.key = k
	if first := *k; first == noBlock {
		*k, b.earlier, b.later = id, id, id
	} else {
		last := p.blocks[first].earlier
		b.earlier, b.later, p.blocks[last].later, p.blocks[first].earlier = last, first, id, id
	}
}

func (p *pool) unregister(id blockID) {
	b := &p.blocks[id]
	if b.later == id {
		*b.key = noBlock
	} else {
		if *b.key == id {
			*b.key = b.later
		}
		p.blocks[b.earlier].later, p.blocks[b.later].earlier = b.later, b.earlier
	}
	b.key = nil
}

// drain yields the free queue from head to tail, and leaves the pool unusable.
func (p *pool) drain(yield func(blockID) bool) {
	neverUsed := p.size - len(p.blocks)
	inOrder := p.free() - len(p.spare) - neverUsed
	for i := len(p.spare) - 1; i >= 0; i-- {
		if !yield(p.spare[i]) {
			return
		}
	}
	for i := range neverUsed {
		if !yield(blockID(len(p.blocks) + i)) {
			return
		}
	}
	for ; inOrder > 0 && yield(p.nextInOrder()); inOrder-- {
	}
}
