package sim

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

const (
	// stretches is how many equal runs of events a trace is sampled in.
	stretches = 240
	// A survey visits every slot. A run may make surveyAllowance visits and one more for every
	// eventsPerVisit events; with many live blocks some stretches thus go without fragmentation,
	// and the cost per event stays bounded.
	surveyAllowance = 1 << 21
	eventsPerVisit  = 4
)

// timeline samples a run by event count, so that all policies are sampled at the same points.
// Each stretch gives its highest points of requested, in-use and pool bytes, and its end.
type timeline struct {
	stretchLength, stretchEnd int64
	requested, inUse, pool    point
	visits                    int64
	// last holds the totals at the end of the stretch before.
	last    totals
	samples []result.Sample
	layout  layout
}

// point is the state after a number of events.
type point struct {
	event                  int64
	time                   units.Nanos
	requested, inUse, pool units.Bytes
}

type totals struct {
	time               units.Nanos
	requests           int64
	operations, joules float64
}

func newTimeline(events int64) *timeline {
	length := max((events+stretches-1)/stretches, 1)
	return &timeline{stretchLength: length, stretchEnd: length}
}

func (r *replay) pointAt(event int64) point {
	return point{event: event, time: r.clock.host, requested: r.requested, inUse: r.inUse, pool: r.driver.Held()}
}

// notePeaks is called during each event that can raise a level.
func (r *replay) notePeaks() {
	t := r.timeline
	if r.requested > t.requested.requested {
		t.requested = r.pointAt(r.event + 1)
	}
	if r.inUse > t.inUse.inUse {
		t.inUse = r.pointAt(r.event + 1)
	}
	r.notePoolPeak(r.event + 1)
}

// notePoolPeak also catches a peak that came and went within one event.
func (r *replay) notePoolPeak(event int64) {
	if t := r.timeline; r.driver.RecentPeak() > t.pool.pool {
		t.pool = r.pointAt(event)
		t.pool.pool = r.driver.RecentPeak()
	}
}

// endStretch closes the stretch after a number of events. A landmark (the start, the peak, the
// failure or the end) is always surveyed.
func (r *replay) endStretch(event int64, landmark bool) {
	t := r.timeline
	r.notePoolPeak(event)
	end := r.pointAt(event)
	highs := []point{t.requested, t.inUse, t.pool}
	slices.SortStableFunc(highs, func(a, b point) int { return cmp.Compare(a.event, b.event) })
	for _, high := range slices.Compact(highs) {
		if high != end && !t.sampled(high) {
			t.samples = append(t.samples, high.sample(r.runID))
		}
	}
	t.requested, t.inUse, t.pool = end, end, end
	t.stretchEnd = (event/t.stretchLength + 1) * t.stretchLength
	r.driver.Mark()
	if t.sampled(end) && !landmark {
		return
	}
	if len(t.samples) > 0 && t.sampled(end) && t.last.time == end.time && t.samples[len(t.samples)-1].LargestFreeBlockBytes != nil {
		t.layout.draw(r, end, landmark)
		return
	}
	t.samples = append(t.samples, r.fullSample(end, landmark))
}

// sampled reports whether the last sample shows this very point.
func (t *timeline) sampled(p point) bool {
	if len(t.samples) == 0 {
		return p.event == 0 && p.requested == 0 && p.pool == 0
	}
	s := &t.samples[len(t.samples)-1]
	return s.Event == p.event && s.TimeNs == int64(p.time) && s.RequestedBytes == int64(p.requested) &&
		s.BytesInUse == int64(p.inUse) && s.PoolBytes == int64(p.pool)
}

func (p point) sample(runID string) result.Sample {
	return result.Sample{
		RunID: runID, Event: p.event, TimeNs: int64(p.time),
		RequestedBytes: int64(p.requested), BytesInUse: int64(p.inUse), PoolBytes: int64(p.pool),
	}
}

func (r *replay) fullSample(end point, landmark bool) result.Sample {
	t, sample := r.timeline, end.sample(r.runID)
	if landmark || t.visits <= surveyAllowance+end.event/eventsPerVisit {
		f := r.survey()
		t.visits += int64(len(r.blocks))
		sample.LargestFreeBlockBytes = new(int64(f.largestFree))
		sample.InternalFragmentation, sample.ExternalFragmentation = f.internal, f.external
		t.layout.draw(r, end, landmark)
	}
	sample.BytesMoved, sample.StallNs = new(int64(r.mover.bytes)), new(int64(r.clock.stall))
	if r.latencies.count > t.last.requests {
		sample.AllocLatencyMaxNs = new(int64(r.callCost + r.latencies.recent))
	}
	r.latencies.recent = 0

	now := totals{time: end.time, requests: r.latencies.count}
	if r.trace.Summary.Computes > 0 {
		now.operations, now.joules = r.meter.peek(end.time)
		length := end.time - t.last.time
		sample.TotalOperations = new(int64(min(now.operations, float64(never/2))))
		sample.ThroughputGOPS = ratio(max(now.operations-t.last.operations, 0), float64(length))
		if r.hasPower() {
			sample.EnergyJoules, sample.PowerWatts = new(now.joules), ratio(now.joules-t.last.joules, length.Seconds())
		}
	}
	t.last = now
	return sample
}
