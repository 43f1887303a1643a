package adviser

import (
	"cmp"
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// blameFunc is told of bytes that a block holds (KindFull), pins or keeps pending.
type blameFunc func(kind advice.Kind, b *origin.Block, bytes units.Bytes)

// account puts each byte of a pool into one part, as a request of home's would find it.
func account(state sim.State, blocks []origin.Block, home origin.Owner, blame blameFunc) (all advice.Accounting) {
	all.Shares = []advice.Share{}
	places := map[origin.Owner]int{}
	for _, region := range state.Regions {
		owner := ownerOf(region, blocks, home)
		if _, seen := places[owner]; !seen {
			places[owner], all.Shares = len(all.Shares), append(all.Shares, advice.Share{Stream: owner.Stream, Pool: owner.Pool})
		}
		share := &all.Shares[places[owner]]
		share.Reserved += region.Size
		accountRegion(&share.Parts, withWaited(region, state.Waited), blocks, kindOfFree(region, owner, home), blame)
	}
	for _, s := range all.Shares {
		all.Live, all.Rounding, all.Pending, all.Pinned = all.Live+s.Live, all.Rounding+s.Rounding, all.Pending+s.Pending, all.Pinned+s.Pinned
		all.IdleCache, all.IdleStream, all.IdlePool = all.IdleCache+s.IdleCache, all.IdleStream+s.IdleStream, all.IdlePool+s.IdlePool
	}
	slices.SortStableFunc(all.Shares, func(a, b advice.Share) int { return cmp.Compare(b.Reserved, a.Reserved) })
	return all
}

// ownerOf returns whose a region is. One that the allocator shares among several is home's as much as anyone's.
func ownerOf(region sim.Region, blocks []origin.Block, home origin.Owner) origin.Owner {
	owner, seen := origin.Owner{Stream: region.Stream, Pool: region.Pool}, false
	for _, block := range region.Blocks {
		if block.Slot < 0 {
			continue
		}
		if seen && blocks[block.Slot].Owner != owner {
			return home
		}
		owner, seen = blocks[block.Slot].Owner, true
	}
	return owner
}

// kindOfFree says why the free memory of a region is of no use to home.
func kindOfFree(region sim.Region, owner, home origin.Owner) advice.Kind {
	switch empty := len(region.Blocks) == 0; {
	case owner.Pool != 0 && (empty || owner.Pool != home.Pool):
		return advice.KindIdlePool
	case owner.Pool == home.Pool && owner.Stream != home.Stream:
		return advice.KindIdleStream
	case empty:
		return advice.KindIdleCache
	}
	return advice.KindPinned
}

// withWaited puts back what is left in a region of the blocks that a failed request waited for.
func withWaited(region sim.Region, waited []sim.LiveBlock) sim.Region {
	for _, block := range waited {
		if from, to := max(block.Address, region.Address), min(block.End(), region.End()); from < to {
			block.Extent = units.Extent{Address: from, Size: to.Sub(from)}
			i, _ := slices.BinarySearchFunc(region.Blocks, from, func(b sim.LiveBlock, at units.Address) int { return cmp.Compare(b.Address, at) })
			region.Blocks = slices.Insert(slices.Clip(region.Blocks), i, block)
		}
	}
	return region
}

func accountRegion(parts *advice.Parts, region sim.Region, blocks []origin.Block, free advice.Kind, blame blameFunc) {
	holes := holesOf(region)
	parts.Rounding += slackOf(region)
	for i, block := range region.Blocks {
		if block.Slot < 0 {
			parts.Rounding += block.Size // a copy under way, which nobody asked for
			continue
		}
		b := &blocks[block.Slot]
		if b.Pending {
			parts.Pending += block.Size
			blame(advice.KindPendingFrees, b, block.Size)
		} else {
			parts.Live, parts.Rounding = parts.Live+block.Requested, parts.Rounding+block.Size-block.Requested
			blame(advice.KindFull, b, block.Requested)
		}
		// A hole counts against the smaller of its two neighbours, the likelier to be there by chance.
		var pinned units.Bytes
		if i == 0 || block.Size < region.Blocks[i-1].Size {
			pinned += holes[i]
		}
		if i+1 == len(region.Blocks) || block.Size <= region.Blocks[i+1].Size {
			pinned += holes[i+1]
		}
		if free == advice.KindPinned && pinned > 0 {
			blame(free, b, pinned)
		}
	}
	for _, hole := range holes {
		*partOf(parts, free) += hole
	}
}

// partOf returns the part that a kind of cause is about.
func partOf(parts *advice.Parts, kind advice.Kind) *units.Bytes {
	switch kind {
	case advice.KindPendingFrees:
		return &parts.Pending
	case advice.KindIdleCache:
		return &parts.IdleCache
	case advice.KindIdleStream:
		return &parts.IdleStream
	case advice.KindIdlePool:
		return &parts.IdlePool
	}
	return &parts.Pinned
}

// holesOf returns the free memory below each block of a region, and last that above them all.
func holesOf(region sim.Region) []units.Bytes {
	holes, at := make([]units.Bytes, 0, len(region.Blocks)+1), region.Address
	for _, block := range region.Blocks {
		holes, at = append(holes, block.Address.Sub(at)), block.End()
	}
	return append(holes, region.End().Sub(at)-slackOf(region))
}

// slackOf returns the end of a region that the allocator does not know it has.
func slackOf(region sim.Region) units.Bytes {
	if n := len(region.Blocks); n > 0 {
		return min(region.Slack, region.End().Sub(region.Blocks[n-1].End()))
	}
	return region.Slack
}

// accountOverTime replays the present settings again, and accounts for the pool at even intervals.
func (a *adviser) accountOverTime(ctx context.Context) error {
	const samples = 600
	if !a.WithHistory {
		return nil
	}
	c := origin.Start(a.Config.Trace)
	_, err := sim.Watch(ctx, a.Config, a.Config.Trace.Summary.Events/samples+1, func(state sim.State, _ bool) {
		c.Reach(state.Event)
		p := account(state, c.Blocks, a.scene.request.Owner, func(advice.Kind, *origin.Block, units.Bytes) {}).Parts
		if n := len(a.History); n > 0 && a.History[n-1].Event == state.Event+1 {
			a.History = a.History[:n-1]
		}
		a.History = append(a.History, result.Account{
			RunID: a.Run.RunID, Event: state.Event + 1, LiveBytes: int64(p.Live), RoundingBytes: int64(p.Rounding), PendingBytes: int64(p.Pending),
			PinnedBytes: int64(p.Pinned), IdleCacheBytes: int64(p.IdleCache), IdleStreamBytes: int64(p.IdleStream), IdlePoolBytes: int64(p.IdlePool),
		})
	})
	return cmp.Or(err, c.Close())
}
