package policies

import (
	"context"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/internal/planner"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// plannedPool is a private pool, as a plan sees it.
type plannedPool struct {
	// members are the ordinals of its requests, rising.
	members []int
	// end is the ordinal of the first request after the pool was let go for good, or -1.
	end int
}

// privatePools lists a trace's private pools, by trace.Pool.
func privatePools(t *trace.Trace) ([]plannedPool, error) {
	var pools []plannedPool
	ordinal := 0
	request := func(id trace.Pool) {
		if id != 0 {
			pool := slots.At(&pools, int32(id))
			pool.members, pool.end = append(pool.members, ordinal), -1
		}
		ordinal++
	}
	for _, block := range t.Start.Blocks {
		request(block.Pool)
	}
	for batch, err := range t.Batches() {
		if err != nil {
			return nil, err
		}
		for i := range batch.Events {
			switch e := &batch.Events[i]; {
			case e.Op == trace.Alloc || e.Op == trace.Reserve:
				request(e.Pool)
			case e.Op == trace.EmptyCache && int(e.Pool) < len(pools) && pools[e.Pool].end < 0:
				pools[e.Pool].end = ordinal
			}
		}
	}
	return pools, nil
}

// nested is where a request lies within the buffer of its pool, which stands in the place of the pool's first request.
type nested struct {
	first  int
	offset units.Bytes
}

// foldPools plans each private pool by itself, and makes it one buffer that lives until the pool is
// let go. That replaces the pool's first request, and the others get a size of 0. It returns where
// each lies within the pool, by ordinal.
func foldPools(t *trace.Trace, requests []planner.Buffer, span units.Bytes, steps int64) (map[int]nested, error) {
	pools, err := privatePools(t)
	if err != nil {
		return nil, err
	}
	var last int64
	for _, r := range requests {
		last = max(last, r.Upper)
	}
	inside := map[int]nested{}
	for _, pool := range pools {
		if len(pool.members) == 0 {
			continue
		}
		whole, members := requests[pool.members[0]], make([]planner.Buffer, len(pool.members))
		if whole.Upper = last; pool.end >= 0 && pool.end < len(requests) {
			whole.Upper = requests[pool.end].Lower
		}
		for i, ordinal := range pool.members {
			members[i] = requests[ordinal]
			whole.Upper, whole.Alignment = max(whole.Upper, members[i].Upper), max(whole.Alignment, members[i].Alignment)
		}
		plan, err := planner.Solve(context.Background(), members, planner.Options{Steps: max(steps/int64(len(pools)), 1)})
		if err != nil {
			return nil, err
		}
		for i, ordinal := range pool.members {
			if plan.Height > span {
				// No range holds the whole pool, so each block keeps a place of its own for as long.
				requests[ordinal].Upper = whole.Upper
				continue
			}
			inside[ordinal], requests[ordinal].Size = nested{first: pool.members[0], offset: plan.Offsets[i]}, 0
		}
		if whole.Size = plan.Height; plan.Height <= span {
			requests[pool.members[0]] = whole
		}
	}
	return inside, nil
}
