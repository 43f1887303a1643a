package serving

import (
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/serving/internal/llm"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// meter derives the figures that all policies have, so that none grades itself.
type meter struct {
	*setup
	// begin is the first arrival that was served, and end the end of the last step.
	begin, end units.Nanos
	waits      []units.Nanos
	// batches adds up the requests of each step, and shortSteps counts the steps that lacked memory.
	batches, shortSteps int64
	// These are tokens' worth of memory, multiplied by the time of each step and added up.
	pool, held, tokens, reserved, cached, stranded float64
	// longestThrough has, for each prefix, the end of the longest prompt with it so far. bestHits is
	// the tokens that a cache which never evicts would have found.
	longestThrough []int32
	bestHits       int64
	// cutShort counts the requests whose output max_model_len ends early.
	cutShort   int
	rejections []rejection
}

// rejection is the requests that cannot be served for one reason.
type rejection struct {
	reason string
	count  int
	first  *request
}

func newMeter(s *setup) meter {
	return meter{setup: s, begin: math.MaxInt64, longestThrough: make([]int32, s.Traffic.prefixes)}
}

func (m *meter) reject(r *request, reason string) {
	m.row.RejectedRequests++
	if i := slices.IndexFunc(m.rejections, func(known rejection) bool { return known.reason == reason }); i >= 0 {
		m.rejections[i].count++
	} else {
		m.rejections = append(m.rejections, rejection{reason, 1, r})
	}
}

// admit counts a request's first admission.
func (m *meter) admit(r *request, now units.Nanos) {
	m.row.PromptTokens += int64(r.prompt)
	m.row.FirstAdmissionHits += int64(r.computed)
	m.begin, m.waits = min(m.begin, r.arrived), append(m.waits, now-r.arrived)
	if r.final < r.prompt+r.output {
		m.cutShort++
	}
	known, idTokens := 0, m.Settings.HashBlockTokens
	for depth, p := range r.chain[:min(len(r.chain), ceilDiv(r.prompt, idTokens))] {
		known = max(known, min(int(m.longestThrough[p]), (depth+1)*idTokens))
		m.longestThrough[p] = max(m.longestThrough[p], int32(r.prompt))
	}
	// Only whole blocks are hit, and the last token is always computed.
	m.bestHits += int64(min(known, r.prompt-1) / m.Settings.BlockSize * m.Settings.BlockSize)
}

// countStep counts a step that has been planned, and returns its length.
func (m *meter) countStep(running []*request, used usage, short bool) units.Nanos {
	var work llm.Work
	var tokens, reserved int
	for _, r := range running {
		end := r.computed + r.scheduled
		tokens += end
		reserved += min(r.room, r.final-1) - end
		if r.scheduled > 0 {
			m.batches++
			m.row.RecomputedTokens += int64(max(min(end, r.reached)-r.computed, 0))
			work.Tokens += int64(r.scheduled)
			work.Context += int64(end)
			work.Pairs += int64(r.scheduled) * int64(r.computed+1+end) / 2
		}
	}
	row, length := &m.row, m.step
	if length == 0 {
		length = m.shard.Roofline(work, m.Hardware)
	}
	row.Steps++
	row.ScheduledTokens += work.Tokens
	row.PeakRunning = max(row.PeakRunning, int64(len(running)))
	row.PeakUsedBlocks = max(row.PeakUsedBlocks, int64(math.Ceil(used.held/float64(m.Settings.BlockSize))))
	// The conversion keeps the product from being fused with the sum, which only some platforms do.
	add := func(sum *float64, amount float64) { *sum += float64(amount * float64(length)) }
	add(&m.pool, used.size)
	add(&m.held, used.held)
	add(&m.tokens, float64(tokens)-used.shared)
	add(&m.reserved, float64(reserved))
	add(&m.cached, used.cached)
	if short {
		m.shortSteps++
		add(&m.stranded, used.size-used.held-used.cached)
	}
	return length
}

func (s *scheduler) finish() (result.KVRun, error) {
	s.meter.measure()
	s.meter.warn()
	if err := s.cache.finish(); err != nil {
		return result.KVRun{}, fmt.Errorf("policy %v: %w", s.Policy, err)
	}
	if s.log != nil {
		return s.row, s.log.close(s.cache.(*pagedCache).drain)
	}
	return s.row, nil
}

func (m *meter) measure() {
	row := &m.row
	if m.Traffic.prefixes > 0 {
		row.Reuse, row.ReuseCeiling = ratio(row.FirstAdmissionHits, row.PromptTokens), ratio(m.bestHits, row.PromptTokens)
	}
	if m.Traffic.prefixes > 0 || row.PrefixHits > 0 { // Without prefixes, no hits would pass for no reuse.
		row.VLLMHitRate = ratio(row.PrefixHits, row.PrefixQueries)
	}
	row.MeanBatch, row.MemoryBoundShare = ratio(m.batches, row.Steps), ratio(m.shortSteps, row.Steps)
	if count := len(m.waits); count > 0 {
		var total float64
		for _, wait := range m.waits {
			total += float64(wait)
		}
		slices.Sort(m.waits)
		row.MeanQueueNs, row.P99QueueNs = int64(total/float64(count)), int64(m.waits[ceilDiv(99*count, 100)-1])
		row.ElapsedNs = int64(m.end - m.begin)
	}
	row.OutputTokensPerSecond = ratio(float64(row.OutputTokens), units.Nanos(row.ElapsedNs).Seconds())
	row.TokenShareOfHeld = ratio(m.tokens, m.held)
	row.KVMemory = result.KVMemory{
		TokenShare: ratio(m.tokens, m.pool), ReservedShare: ratio(m.reserved, m.pool), WastedShare: ratio(m.held-m.tokens-m.reserved, m.pool),
		CachedShare: ratio(m.cached, m.pool), StrandedShare: ratio(m.stranded, m.pool), IdleShare: ratio(m.pool-m.held-m.cached-m.stranded, m.pool),
	}
}

func (m *meter) warn() {
	for _, r := range m.rejections {
		place := fmt.Sprintf("request %d", r.first.id)
		if r.first.line > 0 {
			place += fmt.Sprintf(", on line %d", r.first.line)
		}
		m.warnf("Requests that can never be served, because %s, are rejected: %d. The first is %s, with %d prompt and %d output tokens.",
			r.reason, r.count, place, r.first.prompt, r.first.output)
	}
	if m.cutShort > 0 {
		m.warnf("Requests whose output is cut short at max_model_len, %d tokens: %d.", m.Settings.MaxModelLen, m.cutShort)
	}
}

// ratio is nil where the divisor is 0. A dividend that rounding has left just below 0 counts as 0.
func ratio[N int64 | float64](dividend, divisor N) *float64 {
	if divisor == 0 {
		return nil
	}
	return new(float64(max(dividend, 0)) / float64(divisor))
}
