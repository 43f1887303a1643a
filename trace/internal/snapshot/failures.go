package snapshot

import (
	"slices"

	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// inferPoolOfFailures finds the failed requests that only a private pool explains, although the
// snapshot shows no memory of it. A request for the default pool releases all that pool's idle
// memory before it fails, so one that left some alone was not for it.
func inferPoolOfFailures(h *placedHistory, start *spanSet, initial []initialBlock, pools *dump.PoolCount, warn warnFunc) {
	if !h.settings.Stored || lastFailure(&h.History) == nil {
		return
	}
	uses := make([]regionUse, len(h.regions))
	var holding []int32 // the default pool's regions
	resize := func(region int32, change units.Bytes) {
		if uses[region].held == 0 && h.regions[region].pool == 0 {
			holding = append(holding, region)
		}
		if uses[region].held += change; uses[region].held == 0 {
			holding = slices.DeleteFunc(holding, func(other int32) bool { return other == region })
		}
	}
	// Each live block can keep a partly used page on either side.
	hasIdle := func(region int32) bool {
		r, use := &h.regions[region], uses[region]
		return use.blocks == 0 || r.expandable && use.held-use.allocated > 2*h.pageOf(r)*units.Bytes(use.blocks)
	}
	for _, s := range start.spans {
		resize(s.region, s.Size)
	}
	for _, block := range initial {
		uses[block.region].blocks++
		uses[block.region].allocated += h.settings.Round(block.Size)
	}
	// retried says that the present request has released or mapped memory as only a retry does.
	pool, retried := model.Pool(0), true
	for _, e := range h.All() {
		switch use := &uses[e.Region]; e.Action {
		case dump.Alloc:
			use.blocks, use.allocated, retried = use.blocks+1, use.allocated+h.settings.Round(e.Size), false
		case dump.Free, dump.FreeCompleted:
			use.blocks, use.allocated, retried = use.blocks-1, use.allocated-h.settings.Round(e.Size), retried && e.Action != dump.Free
		case dump.SegmentAlloc, dump.SegmentMap:
			resize(e.Region, e.Size)
			retried = true
		case dump.SegmentFree, dump.SegmentUnmap:
			resize(e.Region, -e.Size)
			retried = retried || !releasesOversize(h.settings, e)
		case dump.OOM:
			if r := h.regionOf(e); !retried && !r.poolKnown && r.pool == 0 && slices.ContainsFunc(holding, hasIdle) {
				if pool == 0 {
					pool = pools.Next()
				}
				r.pool = pool
			}
			retried = false
		}
	}
	if pool != 0 {
		warn("A request failed without releasing the idle cache, so it was taken to be for a private pool: a CUDA graph's, or a MemPool.")
	}
}
