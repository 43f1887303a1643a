package adviser

import (
	"cmp"
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

const (
	// Settings whose needs differ by less than equalShare count as equals, and the simpler wins.
	equalShare = 0.01
	// savingShare is the least gain worth showing for a job that fits, and harmShare the least
	// growth of the pool worth a caution.
	savingShare = 0.03
	harmShare   = 0.1
	// estimateShare is what the need of an inexact model may be short by. It is ranked as if it were.
	estimateShare = 0.08
	// The search for a setting's need is coarser than that of "simulate fit", since there are many.
	gridProbes = 8
	precision  = 0.0025
	shown      = 3
	// otherOrders is how many other orders of the driver's addresses a recommendation is tried in.
	otherOrders = 4
)

// trial is a setting that completed, with what ranks it among the others.
type trial struct {
	advice.Setting
	keys    []string
	elapsed units.Nanos
	config  sim.Config
	// unlikely is that of its alternative. doubt ranks it among equals where the trace shows too little
	// for time to: it is then the place of its group, and else 0.
	unlikely bool
	doubt    int
}

// searchOf returns the search for a policy's need. Every policy starts from repacked blocks, the
// present one too, so that all are ranked on equal terms.
func (a *adviser) searchOf(policy policies.Spec) capacity.Search {
	config := a.Config
	config.Policy, config.Repack, config.Limit = policy, config.Trace.Start.MidRun(), sim.NoLimit
	// An allocator with any limit keeps one, or it would fall back on a default share of the device.
	return capacity.Search{Config: config, ByLimit: a.Run.BytesLimit != nil, Grid: gridProbes, Precision: precision}
}

// exactSearch returns the search for the need of the present settings, which starts from the recorded
// layout if the trace has it and they are the recorded ones.
func (a *adviser) exactSearch() capacity.Search {
	search := a.searchOf(a.unlimited)
	if a.Run.Baseline && len(a.Config.Trace.Start.Segments) > 0 {
		search.Config.Repack, search.Config.Baseline = false, a.unlimited
	}
	search.Suspect, search.Precision = a.Memory, 0 // to one page, as "simulate fit" gives it
	return search
}

// configIn returns a search's run with this much memory. With the job's own memory, it also has
// the job's own capacity.
func (a *adviser) configIn(search capacity.Search, memory units.Bytes) sim.Config {
	config := search.At(memory)
	if memory == a.Memory {
		config.Capacity = units.Bytes(a.Run.CapacityBytes)
	}
	return config
}

func (a *adviser) runIn(ctx context.Context, search capacity.Search, memory units.Bytes) (result.Run, error) {
	record, err := sim.Run(ctx, a.configIn(search, memory))
	if err == nil && record.Run.Status == result.StatusError {
		err = errorOf(&record.Run)
	}
	return record.Run, err
}

// needOf runs a search. A fault in any probe, such as a finding of the checker, is an error.
func needOf(ctx context.Context, search capacity.Search) (capacity.Result, error) {
	found, err := search.Run(ctx)
	if err == nil && found.Run.Status == result.StatusError {
		err = errorOf(&found.Run)
	}
	return found, err
}

// search tries every deployable setting, and ranks those that complete.
func (a *adviser) search(ctx context.Context) error {
	if a.Verdict == advice.Full {
		return nil
	}
	if a.NoHistory {
		// From repacked blocks, every setting would pass.
		if a.Verdict == advice.Fits {
			a.Headroom = new(max(a.Memory-units.Bytes(a.Run.PeakPoolBytes), 0))
		}
		return nil
	}
	search := a.searchOf(a.unlimited)
	if search.Suspect = a.Memory; !search.Config.Repack {
		search = a.exactSearch() // the control is then the present run itself
	}
	var present, resumed capacity.Result
	var control result.Run
	ranked, err := a.rankIn(ctx, a.Memory, func(ctx context.Context) (err error) {
		if control, err = a.runIn(ctx, search, a.Memory); err == nil {
			present, err = needOf(ctx, search)
		}
		if exact := a.exactSearch(); err == nil && exact.Config.Repack != search.Config.Repack {
			resumed, err = needOf(ctx, exact)
		}
		return err
	})
	if err != nil {
		return err
	}
	a.Repacked = search.Config.Repack
	a.Control = &advice.Setting{Policy: a.Run.Spec, Smallest: present.Smallest, Safe: present.Safe, Repacked: a.Repacked}
	a.Current = a.Control
	// With less memory than the recorded layout takes, a replay has to start from repacked blocks.
	if layout := a.Config.Trace.Start.PoolBytes; resumed.Safe > 0 {
		a.Current = &advice.Setting{Policy: a.Run.Spec, Smallest: resumed.Smallest, Safe: resumed.Safe, Repacked: resumed.Safe < layout}
		if resumed.Smallest < layout {
			a.Current.Smallest = resumed.Safe
		}
	}
	a.need = a.Current.Safe
	a.controlPasses = control.Status == result.StatusOK
	a.Unproven = a.Unproven || a.Run.OOM && a.controlPasses
	a.choose(ranked, &present.Unconstrained)
	return a.caution(ctx, &present.Unconstrained)
}

// rankIn ranks the settings that complete in some memory, and does other work meanwhile.
func (a *adviser) rankIn(ctx context.Context, memory units.Bytes, others ...func(context.Context) error) ([]trial, error) {
	best := make([]*trial, len(a.tuning.Groups))
	work, ctx := capacity.Workers(ctx, a.Jobs)
	for _, other := range others {
		work.Go(func() error { return other(ctx) })
	}
	for i, group := range a.tuning.Groups {
		work.Go(func() (err error) {
			if best[i], err = a.bestOf(ctx, a.candidates(group), memory); best[i] != nil && a.cutShort {
				best[i].doubt = i
			}
			return err
		})
	}
	err := work.Wait()
	return rank(best), err
}

// bestOf returns the candidate of a group that completes in the least memory, or nil if none
// completes in the memory given. One that passes by luck gives way to any that does not.
func (a *adviser) bestOf(ctx context.Context, group []candidate, memory units.Bytes) (best *trial, _ error) {
	for _, c := range group {
		below := units.MaxBytes
		if best != nil && (!best.Lucky || a.cutShort && c.Chancy) {
			below = scale(best.Safe, 1-equalShare)
		}
		s, err := a.try(ctx, c, memory, below)
		if err != nil {
			return nil, err
		}
		if s != nil && (best == nil || best.Lucky && !s.Lucky || best.Lucky == s.Lucky && s.Safe < scale(best.Safe, 1-equalShare)) {
			best = s
		}
	}
	return best, nil
}

// try returns nil if a candidate fails in the memory given, on any rank, or needs more than below.
func (a *adviser) try(ctx context.Context, c candidate, memory, below units.Bytes) (*trial, error) {
	run, err := a.runIn(ctx, c.search, memory)
	if err != nil || run.Status != result.StatusOK {
		return nil, err
	}
	if below < units.MaxBytes {
		// One probe usually shows that a whole search would find nothing better.
		if probe, err := a.runIn(ctx, c.search, below); err != nil || probe.Status != result.StatusOK {
			return nil, err
		}
	}
	found, err := needOf(ctx, c.search)
	if err != nil || found.Safe == 0 {
		return nil, err
	}
	s := &trial{
		Setting: advice.Setting{
			Policy: c.spec.String(), Env: c.Line, Note: c.Note, Smallest: min(found.Smallest, memory), Safe: found.Safe,
			Repacked: c.search.Config.Repack, Estimate: c.spec.Traits().Approximate,
		},
		keys: c.keys, elapsed: units.Nanos(run.ElapsedNs), config: a.configIn(c.search, memory), unlikely: c.Unlikely,
	}
	if suits, err := a.suitPeers(ctx, c, memory, &s.Setting); !suits {
		return nil, err
	}
	luck, err := a.luckOf(ctx, c, s, memory)
	s.Lucky, s.Note = luck != "", sentences(s.Note, luck)
	return s, err
}

// luckOf says why the pass of a setting may not be repeated, or returns "".
func (a *adviser) luckOf(ctx context.Context, c candidate, s *trial, memory units.Bytes) (string, error) {
	switch {
	case a.Verdict == advice.Fits:
		return "", nil
	case s.Safe > scale(memory, 1+precision)+2*units.MiB:
		return "It passes by luck: it failed with a little more memory.", nil
	case s.cautiousNeed() > memory && s.Estimate:
		return "It may pass by luck: it has less room than its model may be out by.", nil
	case a.cutShort && c.Chancy:
		return "It may pass by luck: such a setting has got one request through and failed at a later one.", nil
	}
	fails, err := a.failsInAnotherOrder(ctx, c.search, memory)
	if fails {
		return "It passes by luck: it failed when the driver gave its addresses in another order.", err
	}
	return "", err
}

// failsInAnotherOrder tries a few orders of the driver's addresses, which decide between equal blocks and
// which no recording foretells. A job tends to get its recorded order again, so that is one.
func (a *adviser) failsInAnotherOrder(ctx context.Context, search capacity.Search, memory units.Bytes) (bool, error) {
	for seed := range int64(otherOrders) {
		if search.Config.AddressSeed = seed + 1; seed == 0 && a.Config.Trace.Recorded.Segments {
			search.Config.AddressSeed = sim.RecordedAddresses
		}
		if run, err := a.runIn(ctx, search, memory); err != nil || run.OOM {
			return run.OOM, err
		}
	}
	return false, nil
}

// rank orders settings by need, the simplest and then the fastest first among equals. It leaves
// out a combination that does no better than one of its parts.
func rank(found []*trial) []trial {
	var ranked []trial
	for _, s := range found {
		if s != nil && !slices.ContainsFunc(found, func(part *trial) bool { return part != nil && part.outdoes(s) }) {
			ranked = append(ranked, *s)
		}
	}
	slices.SortStableFunc(ranked, func(x, y trial) int { return cmp.Compare(x.cautiousNeed(), y.cautiousNeed()) })
	for start := 0; start < len(ranked); {
		end := start + 1
		for end < len(ranked) && ranked[end].cautiousNeed() <= scale(ranked[start].cautiousNeed(), 1+equalShare) {
			end++
		}
		slices.SortStableFunc(ranked[start:end], func(x, y trial) int {
			return cmp.Or(cmp.Compare(len(x.keys), len(y.keys)), cmp.Compare(x.doubt, y.doubt), cmp.Compare(x.elapsed, y.elapsed))
		})
		start = end
	}
	return ranked
}

func (s *trial) cautiousNeed() units.Bytes {
	if s.Estimate {
		return scale(s.Safe, 1+estimateShare)
	}
	return s.Safe
}

// outdoes reports whether other only adds keys to s, and gains nothing by them.
func (s *trial) outdoes(other *trial) bool {
	missing := slices.ContainsFunc(s.keys, func(key string) bool { return !slices.Contains(other.keys, key) })
	return (!s.Lucky || other.Lucky) && len(s.keys) < len(other.keys) && !missing && s.Safe <= scale(other.Safe, 1+equalShare)
}

// choose fills the recommendations or the savings. If the present settings passed the control run,
// passing proves nothing, so only the settings that need less than they do are listed.
func (a *adviser) choose(ranked []trial, reference *result.Run) {
	chosen, below := &a.Recommendations, units.MaxBytes
	if a.controlPasses {
		below = scale(a.Control.Safe, 1-equalShare)
	}
	if a.Verdict == advice.Fits {
		chosen, below = &a.Savings, scale(a.Control.Safe, 1-savingShare)
		a.Headroom = new(max(a.Memory-a.need, 0))
	}
	ranked = preferDependable(slices.DeleteFunc(ranked, func(s trial) bool { return s.cautiousNeed() >= below }))
	a.dependable = len(ranked) > 0 && !ranked[0].Lucky && !ranked[0].unlikely
	for _, s := range ranked[:min(shown, len(ranked))] {
		if s.ExtraTime = s.elapsed - units.Nanos(reference.ElapsedNs); a.timed() && reference.ElapsedNs > 0 {
			s.ExtraShare = new(float64(s.ExtraTime) / float64(reference.ElapsedNs))
		}
		*chosen, a.Runs = append(*chosen, s.Setting), append(a.Runs, s.config)
	}
}

// preferDependable puts first the settings that pass with room, and of those last the ones that the
// job's platform may ignore. Lucky ones follow only if nothing is sure to work.
func preferDependable(ranked []trial) []trial {
	var sound, lucky, unlikely []trial
	for _, s := range ranked {
		switch {
		case s.unlikely && !s.Lucky:
			unlikely = append(unlikely, s)
		case s.unlikely:
		case s.Lucky:
			lucky = append(lucky, s)
		default:
			sound = append(sound, s)
		}
	}
	if len(sound) > 0 {
		lucky = nil
	}
	return slices.Concat(sound, unlikely, lucky)
}

func scale(size units.Bytes, factor float64) units.Bytes {
	return max(units.Bytes(float64(size)*factor), 1)
}
