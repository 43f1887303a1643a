package serving

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/serving/internal/requests"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// request is the state of an entry, from its arrival to its end.
type request struct {
	*entry
	id      int32
	arrived units.Nanos
	// length is the prompt and the output so far, and final what it is when the request ends. The
	// final token never needs memory.
	length, final int
	// computed counts the tokens in the cache, reached the most that ever were, and scheduled those
	// that the present step adds.
	computed, reached, scheduled int
	// admitted stays set through preemptions.
	admitted bool

	// The rest is the cache's. room is the tokens that fit the memory which the request has.
	room int
	blockTable
	slot trace.Slot
	base units.Address
}

// scheduler is vLLM's V1 scheduler: first come, first served, with chunked prefill, and synchronous,
// so a step is planned when the last has ended. Every policy runs under it.
//
// Invariant: the first running request is scheduled in every step, since the cache could hold it
// alone and it preempts all behind it. So every run ends.
type scheduler struct {
	*setup
	cache cache
	meter meter
	// log is nil unless the steps are wanted.
	log *stepLog

	now  units.Nanos
	tick int64
	// coming are the entries that have not arrived, in order of time.
	coming []int32
	// The queue is the preempted requests, last first, and then the waiting ones.
	preempted, waiting []*request
	running            []*request
	// budget is the tokens that the present step has left, and short says that it has lacked memory.
	budget int
	short  bool
}

func newScheduler(setup *setup) *scheduler {
	s := &scheduler{setup: setup, meter: newMeter(setup)}
	s.coming = slices.DeleteFunc(slices.Clone(s.Traffic.byArrival), func(id int32) bool { return !s.includes(&s.Traffic.entries[id]) })
	if s.Log != nil {
		s.log = newStepLog(setup)
	}
	return s
}

func (s *setup) finalLength(e *entry) int { return min(e.prompt+e.output, s.Settings.MaxModelLen) }

func (s *setup) arrivalOf(id int32) units.Nanos {
	arrival := s.Traffic.entries[id].arrival
	if s.Settings.Speedup != 1 {
		return units.Nanos(math.Round(float64(arrival) / s.Settings.Speedup))
	}
	return arrival
}

func (s *scheduler) queued() int { return len(s.preempted) + len(s.waiting) }

func (s *scheduler) run(ctx context.Context) error {
	const roundsPerCheck = 1024
	total, reported := len(s.coming), 0
	report := func() {
		if done := int(s.row.Requests + s.row.RejectedRequests); s.Progress != nil && done > reported {
			s.Progress(float64(done-reported) / float64(total))
			reported = done
		}
	}
	defer report()
	for round := 0; len(s.coming)+s.queued()+len(s.running) > 0; round++ {
		if round%roundsPerCheck == 0 {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			report()
		}
		if s.queued()+len(s.running) == 0 {
			if err := s.idleUntil(s.arrivalOf(s.coming[0])); err != nil {
				return err
			}
		}
		s.receive()
		if err := s.takeStep(); err != nil {
			return err
		}
	}
	return nil
}

// idleUntil skips to an arrival or, where steps have a fixed length, to the first tick from then on.
func (s *scheduler) idleUntil(arrival units.Nanos) error {
	gap := max(arrival-s.now, 0)
	if s.step > 0 {
		ticks := ceilDiv(gap, s.step)
		s.tick, gap = s.tick+int64(ticks), ticks*s.step
	}
	if s.row.Steps == 0 { // A log may count from 1970, and the cache's timers should not.
		s.now += gap
		return nil
	}
	return s.pass(gap)
}

func (s *scheduler) pass(length units.Nanos) error {
	stall, err := s.cache.elapse(length)
	s.row.StallNs += int64(stall)
	if s.now += length + stall; s.now > requests.Latest+requests.Latest/8 {
		return errors.New("the modelled time passes a century")
	}
	return err
}

// receive queues the requests that have arrived, in the log's order.
func (s *scheduler) receive() {
	count := 0
	for count < len(s.coming) && s.arrivalOf(s.coming[count]) <= s.now {
		count++
	}
	slices.Sort(s.coming[:count])
	for _, id := range s.coming[:count] {
		e := &s.Traffic.entries[id]
		r := &request{entry: e, id: id, arrived: s.arrivalOf(id), length: e.prompt, final: s.finalLength(e)}
		switch reason := s.refusal(e); {
		case reason != "":
			s.meter.reject(r, reason)
		case !s.cache.canHold(r):
			s.meter.reject(r, s.tooLarge())
		default:
			s.waiting = append(s.waiting, r)
		}
	}
	s.coming = s.coming[count:]
}

// tooLarge is the reason for rejecting a request that the cache cannot hold.
func (s *setup) tooLarge() string {
	if s.Policy.name == maxName {
		return fmt.Sprintf("a range for max_model_len, %d tokens, does not fit the pool", s.Settings.MaxModelLen)
	}
	return "they do not fit the pool even alone"
}

// refusal says why no pool could serve a request, or returns "".
func (s *setup) refusal(e *entry) string {
	switch {
	case e.prompt == 0:
		return "their prompts are empty"
	case e.output == 0:
		return "they have no output tokens"
	case e.prompt >= s.Settings.MaxModelLen:
		return "their prompts reach max_model_len"
	}
	return ""
}

func (s *scheduler) takeStep() error {
	s.budget, s.short = s.Settings.MaxNumBatchedTokens, false
	if s.continueRunning(); !s.short {
		s.admitWaiting()
	}
	if len(s.running) == 0 {
		return nil // All that arrived were rejected.
	}
	used := s.cache.usage()
	length := s.meter.countStep(s.running, used, s.short)
	s.row.LastTick, s.row.PeakWaiting = s.tick, max(s.row.PeakWaiting, int64(s.queued()))
	s.execute()
	if err := s.log.end(s.tick, used); err != nil {
		return err
	}
	s.tick++
	err := s.pass(length)
	s.meter.end = s.now
	return err
}

// chunk is the most tokens that one more request may have in this step.
func (s *scheduler) chunk() int {
	if most := s.Settings.LongPrefillTokenThreshold; most > 0 {
		return min(most, s.budget)
	}
	return s.budget
}

func (s *scheduler) schedule(r *request) {
	r.scheduled = min(r.length-r.computed, s.chunk())
	s.budget -= r.scheduled
}

func (s *scheduler) continueRunning() {
	for i := 0; i < len(s.running) && s.budget > 0; i++ {
		r := s.running[i]
		had := len(r.blocks)
		for !s.cache.grow(r, min(r.length, r.computed+s.chunk())) {
			if s.preemptLast() == r {
				return
			}
		}
		s.schedule(r)
		s.log.continued(r, had)
	}
}

// preemptLast takes all the memory of the newest running request, which keeps its output.
func (s *scheduler) preemptLast() *request {
	last := len(s.running) - 1
	r := s.running[last]
	s.running, s.preempted = s.running[:last], append(s.preempted, r)
	s.cache.release(r)
	r.computed, s.short = 0, true
	s.row.Preemptions++
	s.log.preempted(r)
	return r
}

// admitWaiting stops at the first request that does not fit: nobody overtakes it, and nobody is preempted for it.
func (s *scheduler) admitWaiting() {
	for s.queued() > 0 && s.budget > 0 && len(s.running) < s.Settings.MaxNumSeqs {
		var r *request
		if last := len(s.preempted) - 1; last >= 0 {
			r = s.preempted[last]
		} else {
			r = s.waiting[0]
		}
		alone := len(s.running) == 0
		fits := s.cache.admit(r, s.chunk(), alone)
		if !fits && !alone {
			s.short = true
			return
		}
		if last := len(s.preempted) - 1; last >= 0 {
			s.preempted = s.preempted[:last]
		} else {
			s.waiting[0], s.waiting = nil, s.waiting[1:]
		}
		if !fits { // An allocator may never get back to the state in which it had room.
			s.meter.reject(r, "the allocator finds no room for them even when nothing else runs")
			continue
		}
		if !r.admitted {
			s.meter.admit(r, s.now)
		}
		r.admitted, s.running = true, append(s.running, r)
		s.schedule(r)
		s.log.admitted(r)
	}
}

// execute gives a token to each request that has computed all it has, and releases those that end.
func (s *scheduler) execute() {
	still := s.running[:0]
	for _, r := range s.running {
		r.computed, r.scheduled = r.computed+r.scheduled, 0
		r.reached = max(r.reached, r.computed)
		if r.computed == r.length {
			r.length++
			s.row.OutputTokens++
		}
		if r.length < r.final {
			still = append(still, r)
			continue
		}
		s.cache.release(r)
		s.row.Requests++
		s.log.finished(r)
	}
	s.running = still
}
