package sim

import (
	"context"

	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/internal/observe"
	"github.com/allocsim/allocsim/sim/internal/replay"
	"github.com/allocsim/allocsim/sim/result"
)

// Run replays a trace. Running out of memory, a finding of the checker and a panic in the policy
// are all results, told by the row's status. The error is for a Config that cannot run, a trace
// that cannot be read again, or a context that has ended.
func Run(ctx context.Context, config Config) (result.Record, error) {
	return config.run(ctx, func(*engine.Engine) {})
}

// run replays the trace, after watch has added its observers.
func (c Config) run(ctx context.Context, watch func(*engine.Engine)) (result.Record, error) {
	c, err := c.resolve()
	if err != nil {
		return result.Record{}, err
	}
	device, err := c.newSeededEngine()
	if err != nil {
		return result.Record{}, err
	}
	player := replay.New(device, c.Trace)
	watch(player.Engine)
	return c.play(ctx, player, player, c.isBaseline() && c.layoutFits(c.Limit))
}

// play adds the observers that the Config asks for, passes the events to feeder, and collects the record.
func (c Config) play(ctx context.Context, player *replay.Player, feeder replay.Feeder, resume bool) (record result.Record, _ error) {
	e, id := player.Engine, c.id()
	profiler, log, audit := observe.NewProfiler(e, c.Detail.Profiles), &observe.AllocationLog{}, func() {}
	var timeline *observe.Timeline
	if c.Detail.Timeline || c.Detail.Layout {
		timeline = observe.NewTimeline(e, id, c.Trace.Summary.Events, c.Detail.Layout)
	}
	if c.Detail.Allocations {
		log = observe.NewAllocationLog(e, id, player.LastID)
	}
	if c.Check {
		audit = observe.Check(e)
	}

	e.Guard(func() { player.Begin(resume && !c.Repack) })
	if err := player.Play(ctx, feeder, c.Progress); err != nil {
		return record, err
	}
	if !e.Stopped {
		e.Guard(audit)
	}
	if replayer, ok := backend.Of(c.realDevice).(backend.Replayer); ok {
		e.Guard(replayer.End)
	}

	profile, phases := profiler.Finish(id)
	record = result.Record{Run: c.finish(e), Profiles: phases, Allocations: log.Rows}
	record.Run.Profile = profile
	if timeline != nil {
		if record.Timeline, record.Layout = timeline.Finish(); !c.Detail.Timeline {
			record.Timeline = nil
		}
	}
	return record, nil
}
