package trace

import (
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/units"
)

// poolEvidence is what a history shows of which regions share a pool:
//   - a request that grew the cache or failed, while a region of its stream had room, was not of that region's pool;
//   - a region that was idle and survived an empty_cache is private;
//   - a request that failed and left an idle segment of the default pool alone was for a private pool.
type poolEvidence struct {
	*snapshot
	groups poolGroups
	// links counts how often two regions served neighbouring requests.
	links map[[2]int32]int
	// pooled are the streams that have a private pool for certain.
	pooled map[Stream]bool

	uses []regionUse // by region
	// alive are the regions that hold memory, oldest first.
	alive []int32
	sizes []units.Bytes // by slot
	// previous is the region of the last request, or 0 if memory has been released since.
	previous int32
	// grown is the region that the current request made, and swept says that the default pool
	// has been swept since the last request.
	grown int32
	swept bool
	// oversize are the oversize segments released since the last request.
	oversize []int32
}

type regionUse struct {
	// taken is no less than what the blocks hold.
	held, taken units.Bytes
	blocks      int
}

// recentRegions bounds how many regions a request is tested against, to keep the time linear.
const recentRegions = 1024

func (s *snapshot) gatherPoolEvidence(groups poolGroups) *poolEvidence {
	v := &poolEvidence{snapshot: s, groups: groups, links: map[[2]int32]int{}, pooled: map[Stream]bool{}, uses: make([]regionUse, len(s.regions))}
	for _, region := range s.regions {
		v.pooled[region.stream] = v.pooled[region.stream] || region.pool != 0
	}
	for _, run := range s.start.runs {
		v.grow(run.region, run.Size)
	}
	for slot, block := range s.older {
		v.take(Slot(slot), block.region, block.Held)
	}
	v.grown = 0
	for i := range s.history.length {
		v.see(i, s.history.at(i))
	}
	return v
}

func (v *poolEvidence) group(region int32) *poolGroup { return &v.groups[v.groups.find(region)] }

func (v *poolEvidence) see(i int, e *snapshotEntry) {
	switch e.action {
	case actionSegmentAlloc, actionSegmentMap:
		v.grow(e.region, e.size)
	case actionSegmentFree, actionSegmentUnmap:
		v.shrink(i, e)
	case actionFree, actionFreeCompleted:
		v.uses[e.region].taken -= v.sizes[v.slotOf(e)]
		v.uses[e.region].blocks--
	case actionAlloc, actionOOM:
		v.request(i, e)
	}
}

func (v *poolEvidence) grow(region int32, size units.Bytes) {
	if v.uses[region].held == 0 {
		v.alive, v.grown = append(v.alive, region), region
	}
	v.uses[region].held += size
}

func (v *poolEvidence) shrink(i int, e *snapshotEntry) {
	if v.uses[e.region].held -= e.size; v.uses[e.region].held == 0 {
		v.alive = slices.DeleteFunc(v.alive, func(region int32) bool { return region == e.region })
	}
	region := &v.regions[e.region]
	if !v.freesOversize(e) { // An oversize segment can go while its pool is in use.
		v.group(e.region).firstRelease = min(v.group(e.region).firstRelease, i)
		mayBeGarbage := region.isOrdinaryLarge() && v.settings.gcThreshold > 0
		ofDefaultPool := region.poolKnown && region.pool == 0 || region.stream == 0 && !v.pooled[region.stream]
		v.swept = v.swept || ofDefaultPool && !mayBeGarbage
	} else {
		v.oversize = append(v.oversize, e.region)
	}
	v.previous = 0
	if next := i + 1; next == v.history.length || !v.history.at(next).releases() {
		v.markSurvivors()
	}
}

func (v *poolEvidence) recent() []int32 { return v.alive[max(len(v.alive)-recentRegions, 0):] }

func (v *poolEvidence) markSurvivors() {
	for _, index := range v.recent() {
		if region := &v.regions[index]; v.swept && v.uses[index].blocks == 0 && !region.poolKnown && v.mayBePooled(region) {
			v.group(index).private, v.pooled[region.stream] = true, true
		}
	}
}

// mayBePooled reports whether evidence for a private pool counts on a region's stream.
func (v *poolEvidence) mayBePooled(region *snapshotRegion) bool {
	return v.pooled[region.stream] || region.stream != 0 && v.settings.stored
}

func (v *poolEvidence) take(slot Slot, region int32, size units.Bytes) {
	*slots.At(&v.sizes, slot) = size
	v.uses[region].taken += size
	v.uses[region].blocks++
}

func (v *poolEvidence) request(i int, e *snapshotEntry) {
	region, rounded := &v.regions[e.region], v.rounded(e)
	v.group(e.region).lastRequest = i
	if (e.action == actionOOM || e.region == v.grown) && v.mayBePooled(region) {
		v.separate(e, rounded)
	}
	if e.action == actionAlloc {
		if region.isOrdinaryLarge() {
			rounded += torchconf.LargestSmall // what may not have been split off
		}
		v.take(v.slotOf(e), e.region, rounded)
	}
	v.link(v.previous, e.region, 1)
	if !v.swept { // A request frees oversize segments of its own pool only.
		for _, released := range v.oversize {
			v.link(released, e.region, v.history.length)
		}
	}
	v.previous, v.grown, v.swept, v.oversize = e.region, 0, false, v.oversize[:0]
}

func (v *poolEvidence) link(first, second int32, weight int) {
	a, b := &v.regions[first], &v.regions[second]
	if first != 0 && first != second && a.stream == b.stream && (!a.poolKnown || !b.poolKnown) && v.mayBePooled(b) {
		v.links[[2]int32{min(first, second), max(first, second)}] += weight
	}
}

// separate notes the regions that would have served a request, had they been of its pool.
func (v *poolEvidence) separate(e *snapshotEntry, rounded units.Bytes) {
	own, failed := &v.regions[e.region], e.action == actionOOM
	if group := v.group(e.region); failed && v.swept && !own.poolKnown {
		group.known = true // Only a request for the default pool releases everything.
		return
	}
	for _, index := range v.recent() {
		other, use := &v.regions[index], &v.uses[index]
		if index == e.region || own.poolKnown && other.poolKnown {
			continue
		}
		if failed && use.blocks == 0 && other.pool == 0 && (other.poolKnown || other.stream == 0) && v.pooled[own.stream] {
			v.group(e.region).private = true
		}
		if other.stream != own.stream || other.small != (rounded <= torchconf.LargestSmall) {
			continue
		}
		// The gaps between n blocks are at most n+1, so the largest is no less than their mean.
		hasRoom := (use.held-use.taken)/units.Bytes(use.blocks+1) >= rounded && use.held < v.settings.MaxSplit
		if other.expandable {
			hasRoom = own.expandable || failed && other.small && hasRoom
		}
		// A failure may leave a fitting block behind, whose free it waited for after the search.
		if hasRoom && (!failed || v.pooled[own.stream]) {
			v.group(e.region).apart = append(v.group(e.region).apart, index)
			v.group(index).apart = append(v.group(index).apart, e.region)
			v.pooled[own.stream] = v.pooled[own.stream] || !v.swept
		}
	}
}
