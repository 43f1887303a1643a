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

// block is small, since the free queue soon has the blocks in no order and most of a run's time goes
// on fetching them from memory. What few runs or blocks need is kept apart.
type block struct {
	// key is nil for a block that no look-up can find.
	key     key
	holders int32
	// twinned says that the block is in pool.twins.
	twinned bool
}

// twin links the blocks of one key in a ring, in order of registration.
type twin struct{ earlier, later blockID }

// history is what has happened to a block since it was last handed out.
type history struct {
	filled int64
	hits   int
}

// pool is vLLM's block pool. Free blocks keep their keys, so the prefix cache has no space of its own.
//
// vLLM's free queue is here three parts, from head to tail: spare, last first; the blocks that were
// never used, in order of id; and those in the eviction order. A block takes memory only once it is used.
type pool struct {
	blocks []block
	twins  map[blockID]twin
	// histories is nil unless the order may read them.
	histories []history
	spare     []blockID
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
	p := pool{blocks: make([]block, 1, 1+min(size, likely)), twins: map[blockID]twin{}, size: size, order: order}
	if _, own := order.(*leastRecent); order != nil && !own {
		p.histories = make([]history, 1)
	}
	return p
}

func (p *pool) free() int { return p.size - 1 - p.used }

// take adds blocks from the head of the free queue to a table, and counts the keys that this evicts.
func (p *pool) take(table []blockID, count int, step int64) (_ []blockID, evicted int) {
	// The ids come first, so that the processor can fetch their blocks all at once.
	for range count {
		table = append(table, p.next())
	}
	for _, id := range table[len(table)-count:] {
		b := &p.blocks[id]
		if b.holders > 0 {
			panic(notFree(int(id)))
		}
		if b.holders = 1; b.key != nil {
			p.unregister(id)
			evicted++
		}
		if p.histories != nil {
			p.histories[id] = history{filled: step}
		}
	}
	p.used, p.holds, p.cached = p.used+count, p.holds+count, p.cached-evicted
	return table, evicted
}

func (p *pool) next() (id blockID) {
	if last := len(p.spare) - 1; last >= 0 {
		id, p.spare = p.spare[last], p.spare[:last]
		return id
	}
	if len(p.blocks) == p.size {
		return p.nextInOrder()
	}
	if p.blocks = append(p.blocks, block{}); p.histories != nil {
		p.histories = append(p.histories, history{})
	}
	return blockID(len(p.blocks) - 1)
}

func (p *pool) nextInOrder() blockID {
	id := p.order.Evict()
	if id <= int(noBlock) || id >= len(p.blocks) {
		panic(notFree(id))
	}
	return blockID(id)
}

func notFree(id int) string {
	return fmt.Sprintf("the eviction order chose block %d, which is not free", id)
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
	if p.holds++; p.histories != nil {
		p.histories[id].hits++
	}
}

// drop takes a holder from each block of a table. The caller then queues those that have none left.
func (p *pool) drop(table []blockID) {
	freed, keyed := 0, 0
	for _, id := range table {
		b := &p.blocks[id]
		if b.holders--; b.holders == 0 {
			if freed++; b.key != nil {
				keyed++
			}
		}
	}
	p.holds, p.used, p.cached = p.holds-len(table), p.used-freed, p.cached+keyed
}

// register gives a block its key. Blocks with the same key are never merged.
func (p *pool) register(id blockID, k key) {
	first := *k
	if p.blocks[id].key = k; first == noBlock {
		*k = id
		return
	}
	if !p.blocks[first].twinned {
		p.twins[first] = twin{first, first}
	}
	p.link(p.twins[first].earlier, id)
	p.link(id, first)
}

func (p *pool) link(earlier, later blockID) {
	p.twins[earlier] = twin{p.twins[earlier].earlier, later}
	p.twins[later] = twin{earlier, p.twins[later].later}
	p.blocks[earlier].twinned, p.blocks[later].twinned = true, true
}

func (p *pool) unregister(id blockID) {
	b, successor := &p.blocks[id], noBlock
	if b.twinned {
		if ring := p.twins[id]; ring.later != id {
			p.link(ring.earlier, ring.later)
			successor = ring.later
		}
		delete(p.twins, id)
	}
	if !b.twinned || *b.key == id {
		*b.key = successor
	}
	b.key, b.twinned = nil, false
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
