package sim

import (
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// maxNames bounds the rows of each kind, for traces that number every step; the rest share one row.
const (
	maxNames  = 4096
	otherName = "(other)"
)

// tally is the host's side of a profile: running totals, or the difference of two.
type tally struct {
	host         units.Nanos
	served, hits int64
}

// account is what a run, a phase or an operation used.
type account struct {
	name  string
	count int64
	tally
	works               int64
	device              units.Nanos
	traffic, operations float64
	// occupied is occupancy times duration, over the measured time of the work that tells it.
	occupied float64
	measured units.Nanos
}

func (a *account) addHost(from, to tally) {
	a.host += to.host - from.host
	a.served += to.served - from.served
	a.hits += to.hits - from.hits
}

func (a *account) addWork(work *trace.Work, length units.Nanos) {
	a.works++
	a.device += length
	a.traffic += float64(trafficOf(work))
	a.operations += float64(work.Operations)
	if work.Occupancy > 0 {
		a.occupied += float64(work.Occupancy * float64(length))
		a.measured += length
	}
}

func (a *account) profile(device *hw.Profile) result.Profile {
	milliseconds := func(n units.Nanos) *float64 { return new(float64(n) / float64(units.Millisecond)) }
	p := result.Profile{
		CPUTimeMs:                   milliseconds(a.host),
		BufferPoolHitRate:           ratio(100*float64(a.hits), float64(a.served)),
		WorkgroupUtilizationPercent: ratio(a.occupied, float64(a.measured)),
	}
	if a.works > 0 {
		p.GPUTimeMs = milliseconds(a.device)
	}
	if a.traffic > 0 {
		p.MemoryBandwidthGBs = ratio(a.traffic, float64(a.device))
	}
	if a.operations > 0 {
		p.ComputeEfficiencyPercent = ratio(100*a.operations, a.device.Seconds()*device.PeakOperations)
	}
	return p
}

// ratio is null where the divisor is 0.
func ratio(dividend, divisor float64) *float64 {
	if divisor == 0 {
		return nil
	}
	return new(dividend / divisor)
}

// ledger keeps accounts by name, in order of first appearance.
type ledger struct {
	byName   map[string]*account
	accounts []*account
}

func (l *ledger) enter(name string) *account {
	a := l.byName[name]
	if a == nil && len(l.accounts) >= maxNames {
		name = otherName
		a = l.byName[name]
	}
	if a == nil {
		if l.byName == nil {
			l.byName = map[string]*account{}
		}
		a = &account{name: name}
		l.byName[name], l.accounts = a, append(l.accounts, a)
	}
	a.count++
	return a
}

// profiler keeps the run's account and, if detailed, one for each name of a phase or an operation.
// An operation is charged with the host's time and allocations since the launch before it.
type profiler struct {
	total              account
	detailed           bool
	phases, operations ledger
	phase              *account
	phaseStart         tally
	lastLaunch         tally
}

// mark ends the current phase and begins the one that work names, if any.
func (p *profiler) mark(work *trace.Work, now tally) {
	if p.phase != nil {
		p.phase.addHost(p.phaseStart, now)
	}
	p.phase, p.phaseStart = nil, now
	if p.detailed && work != nil && work.Name != "" {
		p.phase = p.phases.enter(work.Name)
	}
}

func (p *profiler) ran(work *trace.Work, length units.Nanos, now tally) {
	p.total.addWork(work, length)
	if p.phase != nil {
		p.phase.addWork(work, length)
	}
	if p.detailed && work.Name != "" {
		operation := p.operations.enter(work.Name)
		operation.addWork(work, length)
		operation.addHost(p.lastLaunch, now)
	}
	p.lastLaunch = now
}

// finish returns the run's profile and the rows by name.
func (p *profiler) finish(runID string, device *hw.Profile, now tally) (result.Profile, []result.Phase) {
	p.mark(nil, now)
	p.total.tally = now
	var rows []result.Phase
	list := func(kind string, l *ledger) {
		for _, a := range l.accounts {
			rows = append(rows, result.Phase{RunID: runID, Kind: kind, Name: a.name, Count: a.count, Profile: a.profile(device)})
		}
	}
	list("phase", &p.phases)
	list("operation", &p.operations)
	return p.total.profile(device), rows
}
