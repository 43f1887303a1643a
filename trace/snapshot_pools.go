package trace

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/input"
)

// Before PyTorch 2.12, only the final segments name their pool. That leaves open the pool of every
// segment that was released, as those of a destroyed CUDA graph are, and of every failed request.
//
// Such regions are put into groups. Regions that serve neighbouring requests of one stream
// probably share a pool, and the more often they do, the sooner they are joined; but a join is
// refused if the history rules it out (see poolEvidence). Streams that show no sign of a private
// pool are left alone, so that a fault of the model can never be explained away as a pool.

// poolGroup is a set of regions taken to be of one pool. It is valid in the set's root.
type poolGroup struct {
	root int32
	pool Pool
	// known says that pool is settled, and private that it cannot be the default pool.
	known, private bool
	// A private pool gives memory back only after the program has let go of it, so it can have no
	// request after a release. Both are entries.
	firstRelease, lastRequest int
	// apart are regions that belong to another pool.
	apart []int32
}

type poolGroups []poolGroup // by region

func (g poolGroups) find(region int32) int32 {
	for g[region].root != region {
		g[region].root = g[g[region].root].root
		region = g[region].root
	}
	return region
}

// join merges the groups of two regions unless the evidence forbids it.
func (g poolGroups) join(first, second int32) {
	first, second = g.find(first), g.find(second)
	if len(g[first].apart) < len(g[second].apart) {
		first, second = second, first
	}
	a, b := &g[first], &g[second]
	merged := poolGroup{
		root: first, pool: max(a.pool, b.pool), known: a.known || b.known, private: a.private || b.private,
		firstRelease: min(a.firstRelease, b.firstRelease), lastRequest: max(a.lastRequest, b.lastRequest),
	}
	if first == second || a.known && b.known && a.pool != b.pool || merged.private && merged.isDefault() ||
		slices.ContainsFunc(b.apart, func(other int32) bool { return g.find(other) == first }) {
		return
	}
	merged.apart = append(a.apart, b.apart...)
	*a, *b = merged, poolGroup{root: first}
}

func (p *poolGroup) isDefault() bool {
	return p.known && p.pool == 0 || p.lastRequest > p.firstRelease
}

// inferPools gives a pool to the regions for which the file names none.
func (s *snapshot) inferPools() {
	if !s.mayHidePools() {
		return
	}
	groups := s.newPoolGroups()
	evidence := s.gatherPoolEvidence(groups)
	links := slices.SortedFunc(maps.Keys(evidence.links), func(a, b [2]int32) int {
		return cmp.Or(cmp.Compare(evidence.links[b], evidence.links[a]), cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1]))
	})
	for _, link := range links {
		if evidence.pooled[s.regions[link[0]].stream] {
			groups.join(link[0], link[1])
		}
	}
	inferred := 0
	for i := range s.regions {
		if region := &s.regions[i]; !region.poolKnown && evidence.pooled[region.stream] {
			if region.pool = s.settle(groups, int32(i)); region.pool != 0 {
				inferred++
			}
		}
	}
	if inferred > 0 {
		input.Warnf(&s.header, "The snapshot does not name the pool of released segments and failed requests; %d were taken to belong to private pools, "+
			"such as a CUDA graph's, from how they were used.", inferred)
	}
}

func (s *snapshot) mayHidePools() bool {
	return slices.ContainsFunc(s.regions, func(r snapshotRegion) bool {
		// Without the settings, it is not known which blocks could have served a request.
		return !r.poolKnown && (s.pools.count > 0 || r.stream != 0 && s.settings.stored)
	})
}

func (s *snapshot) newPoolGroups() poolGroups {
	groups := make(poolGroups, len(s.regions))
	first := map[Pool]int32{}
	for i, region := range s.regions {
		groups[i] = poolGroup{
			root: int32(i), pool: region.pool, known: region.poolKnown, private: region.pool != 0, firstRelease: math.MaxInt, lastRequest: -1,
		}
		if root, seen := first[region.pool]; seen && region.poolKnown {
			groups[i].root = root
		} else if region.poolKnown {
			first[region.pool] = int32(i)
		}
	}
	return groups
}

// settle returns the pool of a region's group. One that met no known pool is a pool of its own on
// a side stream, where graphs are captured, and is the default pool elsewhere if it can be.
func (s *snapshot) settle(groups poolGroups, region int32) Pool {
	if group := &groups[groups.find(region)]; !group.known && s.regions[region].stream == 0 {
		groups.join(0, region)
	}
	group := &groups[groups.find(region)]
	if !group.known && !group.isDefault() {
		group.pool, group.known, group.private = s.pools.next(), true, true
	}
	return group.pool
}

// noteRestores warns of checkpoints of a private pool being restored. The allocator then takes each
// block of the saved layout, the holes too, and nothing else puts a large block in a small segment.
func (s *snapshot) noteRestores() {
	if s.pools.count == 0 {
		return
	}
	for i := range s.history.length {
		e := s.history.at(i)
		if region := &s.regions[e.region]; e.action == actionAlloc && region.pool != 0 && region.small && e.size > torchconf.LargestSmall {
			input.Warnf(&s.header, "From entry %d on, the job restores checkpoints of a private pool, as torch.compile's CUDA graph trees do. These are "+
				"replayed as ordinary requests that fill the pool for a moment, so verify diverges and footprints may be too high.", i)
			return
		}
	}
}
