package snapshot

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
)

// Before PyTorch 2.12, only the final segments name their pool. That leaves open the pool of every
// segment that was released, as those of a destroyed CUDA graph are, and of every failed request.
//
// Such regions are put into groups. Regions that serve neighbouring requests of one stream
// probably share a pool, and the more often they do, the sooner they are joined; but a join is
// refused if the history rules it out (see poolEvidence). Streams that show no sign of a private
// pool are left alone, so that a fault of the model can never be explained away as a pool.

// inferPools sets the pool of the regions for which the file names none.
func inferPools(h *placedHistory, start *spanSet, initial []initialBlock, pools *dump.PoolCount, warn warnFunc) {
	// Without the settings, it is not known which blocks could have served a request.
	mayBePrivate := func(r region) bool { return !r.poolKnown && (*pools > 0 || r.stream != 0 && h.settings.Stored) }
	if !slices.ContainsFunc(h.regions, mayBePrivate) {
		return
	}
	evidence := gatherPoolEvidence(h, start, initial)
	groups, links := evidence.groups, evidence.links
	strongestFirst := func(a, b [2]int32) int { return cmp.Or(cmp.Compare(links[b], links[a]), slices.Compare(a[:], b[:])) }
	for _, link := range slices.SortedFunc(maps.Keys(links), strongestFirst) {
		if evidence.hasPrivatePool[h.regions[link[0]].stream] {
			groups.join(link[0], link[1])
		}
	}
	inferred := 0
	for i := range h.regions {
		if r := &h.regions[i]; !r.poolKnown && evidence.hasPrivatePool[r.stream] {
			if r.pool = groups.decide(int32(i), r.stream, pools); r.pool != 0 {
				inferred++
			}
		}
	}
	if inferred > 0 {
		warn("The snapshot does not name the pool of released segments and failed requests; %d were taken to belong to private pools, "+
			"such as a CUDA graph's, from how they were used.", inferred)
	}
}

// poolGroup is a set of regions taken to be of one pool.
type poolGroup struct {
	parent int32
	pool   model.Pool
	// known says that pool is decided, and private that it cannot be the default pool.
	known, private bool
	// A private pool releases memory only after the program is done with it, so it can have no
	// request after a release. Both are indexes of entries.
	firstRelease, lastRequest int
	// excluded are regions that must belong to another pool.
	excluded []int32
}

func (p *poolGroup) isDefault() bool {
	return p.known && p.pool == 0 || p.lastRequest > p.firstRelease
}

// poolGroups is a union-find structure, indexed by region. A group's facts are kept at its root.
type poolGroups []poolGroup

// newPoolGroups puts the regions of each named pool into one group, and every other into its own.
func newPoolGroups(regions []region) poolGroups {
	groups := make(poolGroups, len(regions))
	roots := map[model.Pool]int32{}
	for i, r := range regions {
		groups[i] = poolGroup{parent: int32(i), pool: r.pool, known: r.poolKnown, private: r.pool != 0, firstRelease: math.MaxInt, lastRequest: -1}
		if root, seen := roots[r.pool]; seen && r.poolKnown {
			groups[i].parent = root
		} else if r.poolKnown {
			roots[r.pool] = int32(i)
		}
	}
	return groups
}

// of returns the group of a region. Its parent is the index of the root.
func (g poolGroups) of(region int32) *poolGroup {
	for g[region].parent != region {
		g[region].parent = g[g[region].parent].parent
		region = g[region].parent
	}
	return &g[region]
}

// join merges the groups of two regions unless the evidence forbids it.
func (g poolGroups) join(first, second int32) {
	a, b := g.of(first), g.of(second)
	if len(a.excluded) < len(b.excluded) {
		a, b = b, a
	}
	merged := poolGroup{
		parent: a.parent, pool: max(a.pool, b.pool), known: a.known || b.known, private: a.private || b.private,
		firstRelease: min(a.firstRelease, b.firstRelease), lastRequest: max(a.lastRequest, b.lastRequest),
	}
	if a == b || a.known && b.known && a.pool != b.pool || merged.private && merged.isDefault() ||
		slices.ContainsFunc(b.excluded, func(other int32) bool { return g.of(other) == a }) {
		return
	}
	merged.excluded = append(a.excluded, b.excluded...)
	*a, *b = merged, poolGroup{parent: a.parent}
}

// decide returns the pool of a region's group. A group that joined no known pool becomes a new one
// on a side stream, where graphs are captured. On the default stream it joins the default pool if it can.
func (g poolGroups) decide(region int32, stream model.Stream, pools *dump.PoolCount) model.Pool {
	if !g.of(region).known && stream == 0 {
		g.join(0, region)
	}
	group := g.of(region)
	if !group.known && !group.isDefault() {
		group.pool, group.known, group.private = pools.Next(), true, true
	}
	return group.pool
}
