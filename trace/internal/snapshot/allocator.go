package snapshot

import (
	"slices"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/allocator"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/units"
)

// dropWorkspace leaves out the memory of torch_npu's separate workspace allocator, whose entries
// come first in the history. It returns the other segments, and whether it found any such memory.
func dropWorkspace(history *dump.History, final []dump.Segment, warn warnFunc) (kept []dump.Segment, found bool) {
	workspaces := map[units.Address]bool{}
	for _, e := range history.All() {
		if e.Action == dump.Workspace {
			workspaces[e.Address] = true
		} else if !workspaces[e.Address] {
			break
		}
		e.Action = dump.Skip
	}
	if found = len(workspaces) > 0; found {
		warn("The memory of torch_npu's workspace allocator was left out: it lies outside the caching allocator.")
	}
	return slices.DeleteFunc(final, func(s dump.Segment) bool { return workspaces[s.Address] }), found
}

// identifyAllocator corrects the stored settings by what the history shows. It also returns the
// allocators that can have made the snapshot, likeliest first; only a replay can tell them apart.
func identifyAllocator(history *dump.History, final []dump.Segment, settings dump.Settings, timed, hadWorkspace bool, warn warnFunc) (dump.Settings, []allocator.Torch) {
	ordinary, expandable := segmentKinds(history, final, &settings)
	if ordinary != expandable {
		settings.Expandable = expandable
	}
	// Ascend's snapshots have neither settings nor times, and nor have those of early PyTorch 2.
	ascend, mayBeAscend := hadWorkspace, !settings.Stored && !timed
	if mayBeAscend {
		if padded, exact := countPadding(history, final); padded > exact || hadWorkspace && exact == 0 {
			ascend, settings.Padding = true, torchconf.AscendPadding
		}
	}
	likeliest := allocator.Torch{Sizes: settings.Sizes, Expandable: settings.Expandable, GCThreshold: settings.GCThreshold, Ascend: ascend}
	byAge, otherDevice := likeliest, likeliest
	byAge.TieByAge, otherDevice.Ascend = true, !ascend
	candidates := []allocator.Torch{likeliest, byAge}
	if mayBeAscend {
		candidates = append(candidates, otherDevice)
	}

	switch {
	case ascend:
		warn("The snapshot was taken for an Ascend NPU's, from its layout and block sizes. It stores no settings, so they were taken to be %s.", likeliest)
	case !settings.Stored && ordinary != expandable:
		warn("The snapshot stores no allocator settings, so they were taken to be %s.", likeliest)
	}
	if settings.Fraction != "" {
		warn("The run had per_process_memory_fraction:%s of a device whose size the snapshot does not store; give the bytes with --limit.", settings.Fraction)
	}
	return settings, candidates
}

// segmentKinds reports which kinds of segment the allocator obtained in the history or, if it
// obtained none there, before it.
func segmentKinds(history *dump.History, final []dump.Segment, settings *dump.Settings) (ordinary, expandable bool) {
	for _, e := range history.All() {
		ordinary, expandable = ordinary || e.Action == dump.SegmentAlloc, expandable || e.Action == dump.SegmentMap
	}
	if ordinary || expandable {
		return ordinary, expandable
	}
	for _, s := range final {
		ordinary, expandable = ordinary || !s.Expandable, expandable || s.Expandable
	}
	if ordinary && expandable { // The stored setting says which came last.
		expandable = !settings.Stored || settings.Expandable
	}
	return ordinary && !expandable, expandable
}

// countPadding looks at small requests that are a multiple of 512 bytes. torch_npu pads every
// request, so each of those takes 512 bytes more; under CUDA it takes exactly its size.
func countPadding(history *dump.History, final []dump.Segment) (padded, exact int) {
	count := func(requested, held units.Bytes) {
		if requested%torchconf.Granule == 0 && requested < torchconf.LargestSmall {
			switch held - requested {
			case 0:
				exact++
			case torchconf.Granule:
				padded++
			}
		}
	}
	for _, segment := range final {
		for _, block := range segment.Blocks {
			count(block.Size, block.Held)
		}
	}
	// Two blocks that are allocated or freed in turn are live together, and often neighbours.
	var previous *dump.Entry
	for _, e := range history.All() {
		if e.Action != dump.Alloc && e.Action != dump.FreeRequested {
			continue
		}
		if previous != nil && previous.Action == e.Action {
			low, high := previous, e
			if high.Address < low.Address {
				low, high = high, low
			}
			count(low.Size, high.Address.Sub(low.Address))
		}
		previous = e
	}
	return padded, exact
}
