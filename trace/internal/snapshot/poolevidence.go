package snapshot

import (
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// poolEvidence is what a history shows of which regions share a pool. A segment is idle when it
// has no live block. The groups record what follows from these rules:
//   - If a request got new memory or failed while a region of its stream had room, their pools differ.
//   - A region that was idle and survived an empty_cache is private.
//   - A request that failed and left an idle segment of the default pool alone was for a private pool.
type poolEvidence struct {
	groups poolGroups
	// links counts how often two regions served neighbouring requests.
	links map[[2]int32]int
	// hasPrivatePool marks the streams that certainly use one.
	hasPrivatePool map[model.Stream]bool

	// The other fields are the state of the walk that gathers it.
	*placedHistory
	uses  []regionUse   // by region
	sizes []units.Bytes // by slot
	// alive are the regions that hold memory, oldest first.
	alive []int32
	// previous is the region of the last request, or 0 if memory has been released since.
	previous int32

	// What has happened since the last request: the region that was obtained, whether the default
	// pool released all its idle segments, and which oversize segments were released.
	obtained       int32
	defaultEmptied bool
	oversize       []int32
}

type regionUse struct {
	// allocated is an upper bound on what the region's blocks take of held.
	held, allocated units.Bytes
	blocks          int
}

func gatherPoolEvidence(h *placedHistory, start *spanSet, initial []initialBlock) *poolEvidence {
	v := &poolEvidence{placedHistory: h, uses: make([]regionUse, len(h.regions))}
	v.groups, v.links, v.hasPrivatePool = newPoolGroups(h.regions), map[[2]int32]int{}, map[model.Stream]bool{}
	for _, r := range h.regions {
		v.hasPrivatePool[r.stream] = v.hasPrivatePool[r.stream] || r.pool != 0
	}
	for _, s := range start.spans {
		v.grow(s.region, s.Size)
	}
	for slot, block := range initial {
		v.allocate(model.Slot(slot), block.region, block.Held)
	}
	v.obtained = 0
	for i, e := range h.All() {
		switch e.Action {
		case dump.SegmentAlloc, dump.SegmentMap:
			v.grow(e.Region, e.Size)
		case dump.SegmentFree, dump.SegmentUnmap:
			v.release(i, e)
		case dump.Free, dump.FreeCompleted:
			v.uses[e.Region].allocated -= v.sizes[e.Slot]
			v.uses[e.Region].blocks--
		case dump.Alloc, dump.OOM:
			v.request(i, e)
		}
	}
	return v
}

func (v *poolEvidence) grow(region int32, size units.Bytes) {
	if v.uses[region].held == 0 {
		v.alive, v.obtained = append(v.alive, region), region
	}
	v.uses[region].held += size
}

func (v *poolEvidence) allocate(slot model.Slot, region int32, size units.Bytes) {
	*slots.At(&v.sizes, slot) = size
	v.uses[region].allocated += size
	v.uses[region].blocks++
}

// recent returns the newest regions that hold memory. Looking at no others keeps the time linear.
func (v *poolEvidence) recent() []int32 { return v.alive[max(len(v.alive)-1024, 0):] }

// mayHavePrivatePool reports whether evidence for a private pool counts on a stream.
func (v *poolEvidence) mayHavePrivatePool(stream model.Stream) bool {
	return v.hasPrivatePool[stream] || stream != 0 && v.settings.Stored
}

func (v *poolEvidence) release(i int, e *dump.Entry) {
	if v.uses[e.Region].held -= e.Size; v.uses[e.Region].held == 0 {
		v.alive = slices.DeleteFunc(v.alive, func(region int32) bool { return region == e.Region })
	}
	if releasesOversize(v.settings, e) { // An oversize segment can go while its pool is in use.
		v.oversize = append(v.oversize, e.Region)
	} else {
		r, group := v.regionOf(e), v.groups.of(e.Region)
		group.firstRelease = min(group.firstRelease, i)
		mayBeGarbage := r.isOrdinaryLarge() && v.settings.GCThreshold > 0
		ofDefaultPool := r.poolKnown && r.pool == 0 || r.stream == 0 && !v.hasPrivatePool[r.stream]
		v.defaultEmptied = v.defaultEmptied || ofDefaultPool && !mayBeGarbage
	}
	v.previous = 0
	if lastRelease := i+1 == v.Len() || !v.At(i+1).IsRelease(); lastRelease && v.defaultEmptied {
		for _, index := range v.recent() {
			if r := &v.regions[index]; v.uses[index].blocks == 0 && !r.poolKnown && v.mayHavePrivatePool(r.stream) {
				v.groups.of(index).private, v.hasPrivatePool[r.stream] = true, true
			}
		}
	}
}

func (v *poolEvidence) request(i int, e *dump.Entry) {
	r, rounded := v.regionOf(e), roundedSize(v.settings, e)
	v.groups.of(e.Region).lastRequest = i
	if (e.Action == dump.OOM || e.Region == v.obtained) && v.mayHavePrivatePool(r.stream) {
		v.excludeRegionsWithRoom(e, rounded)
	}
	if e.Action == dump.Alloc {
		if r.isOrdinaryLarge() {
			rounded += torchconf.LargestSmall // the most slack that it can have
		}
		v.allocate(e.Slot, e.Region, rounded)
	}
	v.link(v.previous, e.Region, 1)
	if !v.defaultEmptied { // A request releases oversize segments of its own pool only: the strongest link.
		for _, released := range v.oversize {
			v.link(released, e.Region, v.Len())
		}
	}
	v.previous, v.obtained, v.defaultEmptied, v.oversize = e.Region, 0, false, v.oversize[:0]
}

func (v *poolEvidence) link(first, second int32, weight int) {
	a, b := &v.regions[first], &v.regions[second]
	if first != 0 && first != second && a.stream == b.stream && (!a.poolKnown || !b.poolKnown) && v.mayHavePrivatePool(b.stream) {
		v.links[[2]int32{min(first, second), max(first, second)}] += weight
	}
}

// excludeRegionsWithRoom handles a request that the cache did not serve. The regions that had room
// for it must belong to other pools.
func (v *poolEvidence) excludeRegionsWithRoom(request *dump.Entry, rounded units.Bytes) {
	own, group, failed := v.regionOf(request), v.groups.of(request.Region), request.Action == dump.OOM
	if failed && v.defaultEmptied && !own.poolKnown {
		group.known = true // Only a request for the default pool releases all cached blocks.
		return
	}
	for _, index := range v.recent() {
		other, use := &v.regions[index], &v.uses[index]
		if index == request.Region || own.poolKnown && other.poolKnown {
			continue
		}
		if failed && use.blocks == 0 && other.pool == 0 && (other.poolKnown || other.stream == 0) && v.hasPrivatePool[own.stream] {
			group.private = true
		}
		if other.stream != own.stream || other.small != isSmall(rounded) {
			continue
		}
		// The gaps between n blocks are at most n+1, so the largest is no less than their mean.
		hasRoom := (use.held-use.allocated)/units.Bytes(use.blocks+1) >= rounded && use.held < v.settings.MaxSplit
		if other.expandable {
			hasRoom = own.expandable || failed && other.small && hasRoom
		}
		// A failure proves less: the allocator waits for pending frees and does not search again,
		// so it can fail beside a block that fits.
		if hasRoom && (!failed || v.hasPrivatePool[own.stream]) {
			group.excluded = append(group.excluded, index)
			v.groups.of(index).excluded = append(v.groups.of(index).excluded, request.Region)
			v.hasPrivatePool[own.stream] = v.hasPrivatePool[own.stream] || !v.defaultEmptied
		}
	}
}
