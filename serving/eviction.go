package serving

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/suggest"
)

// EvictionOrder chooses which free block of the policy vllm is reused next. One value serves one
// run, on one goroutine. It is asked only when no block is left that was never used.
//
// Under release 0.27 with prefix caching, it sees only blocks with keys, since the others are reused
// first. Otherwise it sees them all.
type EvictionOrder interface {
	// Add takes a block that has become free. A request's blocks come last first.
	Add(Block)
	// Remove takes out a block that was added, since a look-up has hit it.
	Remove(id int)
	// Evict takes out the block to reuse, and returns its ID. There is at least one.
	Evict() (id int)
}

// Block is a free block of the pool.
type Block struct {
	// ID is from 1 up, and below the size of the pool.
	ID int
	// Key stands for the block's tokens with all those before them, throughout the run. It is 0 for a
	// block that no look-up can find.
	Key int64
	// Position counts the blocks before it in its request.
	Position int
	// Hits counts the look-ups that have reused it since it was filled.
	Hits int
	// Filled and Freed count the steps before it was handed out, and before it became free.
	Filled, Freed int64
	// NextUse is the place, in order of arrival, of the next request that could hit the block. It is
	// Never if none could, and for an Eviction without NeedsFuture.
	NextUse int64
}

// Never is the NextUse of a block that no request will ask for.
const Never = math.MaxInt64

// Eviction describes an eviction order.
type Eviction struct {
	// Name is lower-case letters, digits, '-' and '_'. The SPEC is then "vllm:eviction=NAME".
	Name string
	// Summary is a few words for "simulate list kv".
	Summary string
	// NeedsFuture asks for Block.NextUse, which no server knows. The rows are marked so.
	NeedsFuture bool
	// New starts the order for a pool of this many blocks. An unlimited pool passes 0, and never calls the order.
	New func(blocks int) EvictionOrder
}

const leastRecentName = "lru"

var (
	evictionsLock sync.RWMutex
	evictions     = map[string]Eviction{}
	namePattern   = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)
)

func init() {
	ranked := func(rank func(Block) int64) func(int) EvictionOrder {
		return func(int) EvictionOrder { return LowestFirst(rank) }
	}
	RegisterEviction(Eviction{Name: leastRecentName, Summary: "vLLM's own, the one freed first", New: func(int) EvictionOrder { return &leastRecent{{}} }})
	RegisterEviction(Eviction{Name: "fifo", Summary: "the one filled first", New: ranked(func(b Block) int64 { return b.Filled })})
	RegisterEviction(Eviction{Name: "lfu", Summary: "the one with the fewest hits", New: ranked(func(b Block) int64 { return int64(b.Hits) })})
	RegisterEviction(Eviction{
		Name: "farthest", Summary: "the one whose next use is farthest off, as a yardstick", NeedsFuture: true,
		New: ranked(func(b Block) int64 { return -b.NextUse }),
	})
}

// RegisterEviction makes an eviction order available by name to the command line and scenarios. Call
// it from an init function. It panics on a name that is taken or malformed.
func RegisterEviction(e Eviction) {
	evictionsLock.Lock()
	defer evictionsLock.Unlock()
	if _, taken := evictions[e.Name]; taken || !namePattern.MatchString(e.Name) || e.New == nil {
		panic(fmt.Sprintf("serving: eviction order %q needs a new name of lower-case letters, digits, - and _, and a New", e.Name))
	}
	evictions[e.Name] = e
}

func findEviction(name string) (Eviction, error) {
	evictionsLock.RLock()
	defer evictionsLock.RUnlock()
	e, ok := evictions[name]
	if !ok {
		return e, options.Errorf("eviction", "unknown eviction order %q: %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(evictions))))
	}
	return e, nil
}

// describeEvictions returns the registered names, and adds their summaries to an option's help.
func describeEvictions(help string) (names []string, _ string) {
	evictionsLock.RLock()
	defer evictionsLock.RUnlock()
	names = slices.Sorted(maps.Keys(evictions))
	for _, name := range names {
		help += fmt.Sprintf("; %s: %s", name, evictions[name].Summary)
	}
	return names, help
}

// leastRecent is a ring of blocks in the order in which they were freed, by id. The null block's
// place joins its two ends.
type leastRecent []struct{ before, after blockID }

func (l *leastRecent) Add(b Block) { l.add(blockID(b.ID)) }

func (l *leastRecent) add(id blockID) {
	if missing := int(id) + 1 - len(*l); missing > 0 {
		*l = append(*l, make(leastRecent, missing)...)
	}
	ring := *l
	last := ring[noBlock].before
	ring[id].before, ring[id].after, ring[last].after, ring[noBlock].before = last, noBlock, id, id
}

func (l *leastRecent) Remove(id int) {
	ring := *l
	link := ring[id]
	ring[link.before].after, ring[link.after].before = link.after, link.before
}

func (l *leastRecent) Evict() int {
	id := int((*l)[noBlock].after)
	l.Remove(id)
	return id
}

// LowestFirst returns the order that evicts the block of the lowest rank, and of those with one rank
// the one freed first. A block is ranked when it becomes free. Blocks without keys go before all
// others, since to reuse them loses nothing.
func LowestFirst(rank func(Block) int64) EvictionOrder { return &lowestFirst{rank: rank} }

// lowestFirst keeps a queue for each rank, since a request's many blocks have few ranks among them.
type lowestFirst struct {
	rank   func(Block) int64
	queues btree.Map[int64, *rankQueue]
	links  []rankLink // by id
	// latest is the queue that was last added to, unless it has emptied since.
	latest *rankQueue
}

type rankQueue struct {
	rank        int64
	first, last blockID
}

type rankLink struct {
	queue         *rankQueue
	before, after blockID
}

func (l *lowestFirst) Add(b Block) {
	rank, id := int64(math.MinInt64), blockID(b.ID)
	if b.Key != 0 {
		rank = l.rank(b)
	}
	if l.latest == nil || l.latest.rank != rank {
		if l.latest, _ = l.queues.Get(rank); l.latest == nil {
			l.latest = &rankQueue{rank: rank, first: id}
			l.queues.Set(rank, l.latest)
		}
	}
	if missing := b.ID + 1 - len(l.links); missing > 0 {
		l.links = append(l.links, make([]rankLink, missing)...)
	}
	q := l.latest
	l.links[id] = rankLink{queue: q, before: q.last}
	l.links[q.last].after, q.last = id, id
}

func (l *lowestFirst) Remove(id int) {
	link := l.links[id]
	l.links[link.before].after, l.links[link.after].before = link.after, link.before
	q := link.queue
	if link.before == noBlock {
		q.first = link.after
	}
	if link.after == noBlock {
		q.last = link.before
	}
	if q.first == noBlock {
		l.queues.Delete(q.rank)
		l.latest = nil
	}
}

func (l *lowestFirst) Evict() int {
	_, q, _ := l.queues.Min()
	id := int(q.first)
	l.Remove(id)
	return id
}
