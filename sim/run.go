package sim

import (
	"context"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/result"
)

// Run replays a trace. Running out of memory, a finding of the checker and a panic in the policy
// are all results, told by the row's status. The error is for a Config that cannot run, a trace
// that cannot be read again, or a context that has ended.
func Run(ctx context.Context, config Config) (result.Record, error) {
	r, err := prepare(ctx, config)
	if err != nil {
		return result.Record{}, err
	}
	return r.run(ctx)
}

func prepare(ctx context.Context, config Config) (*replay, error) {
	s, err := config.resolve()
	if err != nil {
		return nil, err
	}
	if s.baseline, err = isRecorded(ctx, s.trace, s.Policy); err != nil {
		return nil, err
	}
	return newReplay(s, nil), nil
}

func (r *replay) run(ctx context.Context) (result.Record, error) {
	if err := r.play(ctx); err != nil {
		return result.Record{}, err
	}
	var record result.Record
	row := &record.Run
	row.Profile, record.Profiles = r.profiler.finish(r.runID, r.hardware, r.tally())
	r.clock.host = max(r.clock.host, r.clock.deviceIdle)
	row.MemoryStats = r.memoryStats()
	if r.timeline != nil {
		r.endStretch(max(r.event, r.timeline.layout.last.event, 0), true)
		record.Layout = r.timeline.layout.cells
	}
	if r.Detail.Timeline {
		record.Timeline = r.timeline.samples
	}
	if r.log != nil {
		record.Allocations = r.log.rows
	}
	row.Performance = r.performance()
	var own policies.Stats
	var other *string
	r.guard(func() { own, other = r.policyStats() })
	row.Identity, row.Outcome = r.identity(), r.outcomeRow()
	row.PolicyStats = other
	addPolicyStats(row, &own)
	return record, nil
}
