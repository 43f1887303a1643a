package capacity

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// Workers returns a group that runs so many searches at a time or, if jobs is 0, one for each core.
func Workers(ctx context.Context, jobs int) (*errgroup.Group, context.Context) {
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(cmp.Or(max(jobs, 0), runtime.GOMAXPROCS(0)))
	return work, ctx
}
