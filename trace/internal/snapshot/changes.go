package snapshot

import (
	"maps"
	"slices"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/allocator"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// A program can change the allocator's settings while it runs, and a snapshot stores only the last
// ones. Earlier ones show where the history contradicts those.

// findChanges returns the settings that the history starts with, and the events that change them.
// final are the stored ones.
func findChanges(h *placedHistory, start *spanSet, initial []initialBlock, final allocator.Torch, job *model.Job, warn warnFunc) (first allocator.Torch, events []insertedEvent) {
	if h.Len() == 0 {
		return final, nil
	}
	configure := func(before int, pool model.Pool, settings string) {
		time := units.Nanos(h.At(min(before, h.Len()-1)).Time)
		events = append(events, insertedEvent{before: before, event: model.Event{Op: model.Configure, Time: time, Pool: pool}, name: settings})
	}
	modes := findModes(h, job.Windows)
	first, resized := final, max(lastUnrounded(h, start), lastSplitOversize(h, start, initial))+1
	if first.Expandable = modes.startsOn; resized > 0 {
		first.Divisions, first.MaxSplit, first.OversizeSlack, first.GCThreshold = torchconf.Divisions{}, torchconf.Unlimited, first.LargeSegment, 0
		configure(resized, 0, final.Resettable())
	}
	for n, before := range modes.toggles {
		kept := final
		if before < resized {
			kept = first
		}
		configure(before, 0, kept.Switched(modes.startsOn == (n%2 == 1)))
	}
	if len(events) > 0 {
		warn("The job made changes to its allocator's settings as it ran (%d in all), and began with %s. "+
			"PyTorch's allocator is replayed with those changes, whatever settings it starts with.", len(events), first)
	}
	for _, pool := range slices.Sorted(maps.Keys(modes.ordinaryPools)) {
		configure(0, pool, "expandable_segments:False")
	}
	if len(modes.ordinaryPools) > 0 {
		warn("Private pools that got ordinary segments while expandable ones were on (%d in all) were taken to have allocators of their own, "+
			"and are never expandable.", len(modes.ordinaryPools))
	}
	return first, events
}

// modes say when expandable segments were on.
type modes struct {
	startsOn bool
	// toggles are the entries before which they were switched.
	toggles []int
	// ordinaryPools are the private pools that the setting does not reach.
	ordinaryPools map[model.Pool]bool
}

// findModes goes by two proofs: a block in an expandable segment shows that they were on, and a new
// ordinary segment that they were off. In between they are taken to be off, which explains any
// block in an ordinary segment.
func findModes(h *placedHistory, unsupported bool) modes {
	expands := map[model.Pool]bool{0: true}
	for _, r := range h.regions {
		expands[r.pool] = expands[r.pool] || r.expandable
	}
	stored := h.settings.StoredExpandable && !unsupported
	m := modes{startsOn: stored || !h.settings.HasExpandable && h.settings.Expandable, ordinaryPools: map[model.Pool]bool{}}
	on, lastProof, failure := false, -1, h.Len()
	var poolGrowth []int
	for i, e := range h.All() {
		provesOn := e.Action == dump.Alloc && h.regionOf(e).expandable && h.places[i] != model.Restored
		switch {
		case e.Action == dump.OOM:
			failure = i
			continue
		case e.Action == dump.SegmentAlloc && !expands[h.regionOf(e).pool]:
			poolGrowth = append(poolGrowth, i)
			continue
		case !provesOn && e.Action != dump.SegmentAlloc:
			continue
		case lastProof < 0:
			m.startsOn = provesOn
		case provesOn && !on:
			m.toggles = append(m.toggles, i)
		case !provesOn && on:
			m.toggles = append(m.toggles, lastProof+1)
		}
		on, lastProof, failure = provesOn, i, h.Len()
	}
	switch {
	case lastProof < 0 || !h.settings.HasExpandable || on == stored:
	case on:
		m.toggles = append(m.toggles, lastProof+1)
	default:
		m.toggles = append(m.toggles, failure)
	}
	for _, i := range poolGrowth {
		if passed, _ := slices.BinarySearch(m.toggles, i+1); m.startsOn == (passed%2 == 0) {
			m.ordinaryPools[h.regionOf(h.At(i)).pool] = true
		}
	}
	return m
}

// lastUnrounded returns the last request whose block is too short for the stored
// roundup_power2_divisions, or -1: a neighbour or the segment's end lies where the default rounding ends.
func lastUnrounded(h *placedHistory, start *spanSet) int {
	last, plain := -1, h.settings.Sizes
	if plain.Divisions == (torchconf.Divisions{}) {
		return last
	}
	plain.Divisions = torchconf.Divisions{}
	liveAt, shortEndAt := map[units.Address]bool{}, map[units.Address]int{}
	ends := ordinaryEnds(h, start)
	for i, e := range h.All() {
		switch end := e.Address.Add(plain.Round(e.Size)); e.Action {
		case dump.Alloc:
			if before, found := shortEndAt[e.Address]; found {
				last = max(last, before)
			}
			liveAt[e.Address] = true
			if rounded := h.settings.Round(e.Size); rounded > plain.Round(e.Size) && h.places[i] != model.Restored {
				if shortEndAt[end] = i; liveAt[end] || !h.regionOf(e).expandable && e.Address.Add(rounded) > ends[e.Region] {
					last = i
				}
			}
		case dump.Free, dump.FreeCompleted:
			delete(liveAt, e.Address)
			delete(shortEndAt, end)
		}
	}
	return last
}

// lastSplitOversize returns the last request that got a cached block which the stored
// max_split_size_mb would have kept from it, or -1.
func lastSplitOversize(h *placedHistory, start *spanSet, initial []initialBlock) int {
	last := -1
	if h.settings.MaxSplit == torchconf.Unlimited {
		return last
	}
	live := liveStarts{ends: ordinaryEnds(h, start)}
	oversize := func(region int32) bool {
		r := &h.regions[region]
		return r.isOrdinaryLarge() && live.ends[region] >= r.base.Add(h.settings.MaxSplit)
	}
	for _, block := range initial {
		if oversize(block.region) {
			live.add(block.Address)
		}
	}
	for i, e := range h.All() {
		switch {
		case !oversize(e.Region):
		case e.Action == dump.Alloc:
			cached := i > 0 && h.At(i-1).Action != dump.SegmentAlloc && h.places[i] != model.Restored
			if cached && !h.settings.Serves(live.freeAt(e.Address, e.Region), h.settings.Round(e.Size)) {
				last = i
			}
			live.add(e.Address)
		case e.Action == dump.Free || e.Action == dump.FreeCompleted:
			live.remove(e.Address)
		}
	}
	return last
}
