package serving

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// PoolSizes returns sizes that show how much cache some traffic needs, smallest first: powers of two
// from the least that serves every request to where more no longer helps, the pool that the device
// has room for, and an unlimited one. With a model, the powers of two are of bytes.
//
// It takes the time of one run, of vllm with an unlimited cache. Of config it ignores Policy, Pool and Log.
func PoolSizes(ctx context.Context, config Config) ([]Pool, error) {
	const mostSizes = 7
	config.Policy, config.Pool, config.Log = Policy{}, Pool{Blocks: Unlimited}, nil
	s, err := config.resolve()
	if err != nil {
		return nil, err
	}
	ceiling, err := Run(ctx, config)
	if err != nil {
		return nil, err
	}
	longest := max(config.Settings.MaxModelLen, 1)
	for i := range s.Traffic.entries {
		if e := &s.Traffic.entries[i]; s.includes(e) && s.refusal(e) == "" {
			longest = max(longest, s.finalLength(e))
		}
	}
	least, enough := int64(ceilDiv(longest, s.Settings.BlockSize)+1), ceiling.PeakUsedBlocks+1
	if ceiling.FirstAdmissionHits > 0 {
		enough = ceiling.AllocatedBlocks + 1
	}
	unit := int64(1)
	if s.Model != nil {
		unit = int64(s.blockBytes())
	}
	power := func(blocks int64) int {
		return bits.Len64(uint64(min(blocks, mostBlocks/2, int64(units.MaxBytes)/8/unit)*unit - 1))
	}
	low, high := power(least), power(max(least, enough))
	var pools []Pool
	// Where there are too many powers, the steps widen towards the large end, where less changes.
	for at, left := low, mostSizes-1; ; at, left = at+max((high-at)/left, 1), left-1 {
		if s.Model != nil {
			pools = append(pools, Pool{Bytes: 1 << at})
		} else {
			pools = append(pools, Pool{Blocks: 1 << at})
		}
		if at == high {
			break
		}
	}
	// A pool below a max_model_len that was given would be refused.
	if device := s.row.DeviceBlocks; device != nil && *device > int64(ceilDiv(config.Settings.MaxModelLen, s.Settings.BlockSize)) {
		at, _ := slices.BinarySearchFunc(pools, units.Bytes(*device*unit), func(p Pool, size units.Bytes) int { return cmp.Compare(p.Bytes, size) })
		pools = slices.Insert(pools, at, Pool{})
	}
	return append(pools, Pool{Blocks: Unlimited}), nil
}
