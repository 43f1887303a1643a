package observe

import (
	"cmp"
	"math"
	"slices"

	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const (
	// intervals is how many equal parts a run's events are sampled in.
	intervals = 240
	// Measuring fragmentation visits every slot. A run may make visitAllowance visits and one more
	// for every eventsPerVisit events; with many live blocks some intervals thus go without
	// fragmentation, and the cost per event stays bounded.
	visitAllowance = 1 << 21
	eventsPerVisit = 4
)

// Timeline samples a run by event count, so that all policies are sampled at the same points.
// Each interval gives its highest points of requested, in-use and pool bytes, and its end.
type Timeline struct {
	engine                      *engine.Engine
	runID                       string
	intervalLength, intervalEnd int64
	requested, inUse, pool      point
	visits                      int64
	// slowest is the longest latency of a request in this interval, or -1 if it has had none.
	slowest units.Nanos
	// last holds the totals at the end of the interval before.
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
	operations, joules float64
}

// NewTimeline starts the timeline of a run of so many events, with or without its layout.
func NewTimeline(e *engine.Engine, runID string, events int64, withLayout bool) *Timeline {
	length := max((events+intervals-1)/intervals, 1)
	t := &Timeline{engine: e, runID: runID, intervalLength: length, intervalEnd: length, slowest: -1}
	if withLayout {
		t.layout.columnLength = intervalsPerColumn * length
	}
	e.OnRequests, e.OnProgress = append(e.OnRequests, t), append(e.OnProgress, t)
	return t
}

// Answered notes a request's latency, and the levels that it raised.
func (t *Timeline) Answered(slot trace.Slot, _ units.Bytes, _ trace.Stream, stall units.Nanos) {
	if e := t.engine; e.Event != engine.BeforeHistory {
		t.slowest = max(t.slowest, e.Hardware.Costs.Call+stall)
		if e.Blocks[slot].Live() {
			t.notePeaks()
		}
	}
}

// Claimed notes the levels that a claim raised.
func (t *Timeline) Claimed(trace.Slot) { t.notePeaks() }

// Stepped ends the interval if it is due.
func (t *Timeline) Stepped() (due int64) {
	if t.engine.Event >= t.intervalEnd {
		t.endInterval(t.engine.Event, false)
	}
	return t.intervalEnd
}

// Landmark ends the interval early.
func (t *Timeline) Landmark(bool) { t.endInterval(t.engine.Event+1, true) }

// Finish takes the last sample, after the engine's Finish, and returns the timeline and the layout.
func (t *Timeline) Finish() ([]result.Sample, []result.Cell) {
	t.endInterval(max(t.engine.Event, t.layout.last.event, 0), true)
	return t.samples, t.layout.cells
}

func (t *Timeline) pointAt(event int64) point {
	e := t.engine
	return point{event: event, time: e.Now(), requested: e.Requested, inUse: e.InUse, pool: e.Driver.Held()}
}

func (t *Timeline) notePeaks() {
	e := t.engine
	if e.Requested > t.requested.requested {
		t.requested = t.pointAt(e.Event + 1)
	}
	if e.InUse > t.inUse.inUse {
		t.inUse = t.pointAt(e.Event + 1)
	}
	t.notePoolPeak(e.Event + 1)
}

// notePoolPeak also catches a peak that came and went within one event.
func (t *Timeline) notePoolPeak(event int64) {
	if peak := t.engine.Driver.RecentPeak(); peak > t.pool.pool {
		t.pool = t.pointAt(event)
		t.pool.pool = peak
	}
}

// endInterval closes the interval after a number of events. At a landmark (the start, the peak, the
// failure or the end) fragmentation is always measured.
func (t *Timeline) endInterval(event int64, landmark bool) {
	t.notePoolPeak(event)
	end := t.pointAt(event)
	highs := []point{t.requested, t.inUse, t.pool}
	slices.SortStableFunc(highs, func(a, b point) int { return cmp.Compare(a.event, b.event) })
	for _, high := range slices.Compact(highs) {
		if high != end && !t.sampled(high) {
			t.samples = append(t.samples, high.sample(t.runID))
		}
	}
	t.requested, t.inUse, t.pool = end, end, end
	t.intervalEnd = (event/t.intervalLength + 1) * t.intervalLength
	t.engine.Driver.Mark()
	if t.sampled(end) && !landmark {
		return
	}
	if len(t.samples) > 0 && t.sampled(end) && t.last.time == end.time && t.samples[len(t.samples)-1].LargestFreeBlockBytes != nil {
		t.layout.draw(t.runID, t.engine.MemoryMap(), end, landmark)
		return
	}
	t.samples = append(t.samples, t.fullSample(end, landmark))
}

// sampled reports whether the last sample shows this very point.
func (t *Timeline) sampled(p point) bool {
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

func (t *Timeline) fullSample(end point, landmark bool) result.Sample {
	e, sample := t.engine, end.sample(t.runID)
	if landmark || t.visits <= visitAllowance+end.event/eventsPerVisit {
		memory := e.MemoryMap()
		t.visits += int64(len(e.Blocks))
		sample.LargestFreeBlockBytes = new(int64(memory.LargestFree))
		sample.InternalFragmentation, sample.ExternalFragmentation = memory.Internal, memory.External
		t.layout.draw(t.runID, memory, end, landmark)
	}
	sample.BytesMoved, sample.StallNs = new(int64(e.BytesMoved())), new(int64(e.Stalled()))
	if t.slowest >= 0 {
		sample.AllocLatencyMaxNs, t.slowest = new(int64(t.slowest)), -1
	}

	now := totals{time: end.time}
	if e.Metered {
		now.operations, now.joules = e.WorkDone()
		length := end.time - t.last.time
		if now.operations < math.MaxInt64 {
			sample.TotalOperations = new(int64(now.operations))
		}
		sample.ThroughputGOPS = engine.Ratio(max(now.operations-t.last.operations, 0), float64(length))
		if e.HasPower() {
			sample.EnergyJoules, sample.PowerWatts = new(now.joules), engine.Ratio(now.joules-t.last.joules, length.Seconds())
		}
	}
	t.last = now
	return sample
}
