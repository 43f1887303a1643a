package observe

import (
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// maxNames bounds the rows of each kind, for traces that number every step; the others share one row.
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
	works int64
	// device is in nanoseconds. Like the other sums over all streams, it can pass any integer.
	device, traffic, operations float64
	// occupied is occupancy times duration, over the measured time of the work that tells it.
	occupied, measured float64
}

func (a *account) addHost(from, to tally) {
	a.host += to.host - from.host
	a.served += to.served - from.served
	a.hits += to.hits - from.hits
}

func (a *account) addWork(work *trace.Work, length units.Nanos) {
	a.works++
	a.device += float64(length)
	a.traffic += float64(engine.Traffic(work))
	a.operations += float64(work.Operations)
	if work.Occupancy > 0 {
		a.occupied += float64(work.Occupancy * float64(length))
		a.measured += float64(length)
	}
}

func (a *account) profile(device *hw.Profile) result.Profile {
	milliseconds := func(nanos float64) *float64 { return new(nanos / float64(units.Millisecond)) }
	p := result.Profile{
		CPUTimeMs:                   milliseconds(float64(a.host)),
		BufferPoolHitRate:           engine.Ratio(100*float64(a.hits), float64(a.served)),
		WorkgroupUtilizationPercent: engine.Ratio(a.occupied, a.measured),
	}
	if a.works > 0 {
		p.GPUTimeMs = milliseconds(a.device)
	}
	if a.traffic > 0 {
		p.MemoryBandwidthGBs = engine.Ratio(a.traffic, a.device)
	}
	if a.operations > 0 {
		p.ComputeEfficiencyPercent = engine.Ratio(100*a.operations, a.device/float64(units.Second)*device.PeakOperations)
	}
	return p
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
		a = &account{name: name}
		l.byName[name], l.accounts = a, append(l.accounts, a)
	}
	a.count++
	return a
}

// Profiler keeps the run's account and, if detailed, one for each name of a phase or an operation.
// An operation is charged with the host's time and allocations since the launch before it.
type Profiler struct {
	engine                 *engine.Engine
	detailed               bool
	total                  account
	phases, operations     ledger
	phase                  *account
	phaseStart, lastLaunch tally
}

// NewProfiler starts a profiler.
func NewProfiler(e *engine.Engine, detailed bool) *Profiler {
	p := &Profiler{engine: e, detailed: detailed}
	p.phases.byName, p.operations.byName = map[string]*account{}, map[string]*account{}
	e.OnWork = append(e.OnWork, p)
	return p
}

func (p *Profiler) now() tally {
	return tally{host: p.engine.Now(), served: p.engine.Served, hits: p.engine.Hits}
}

// PhaseBegan closes the account of the phase before, and opens the new one's.
func (p *Profiler) PhaseBegan(phase *trace.Work) {
	if p.phase != nil {
		p.phase.addHost(p.phaseStart, p.now())
	}
	p.phase, p.phaseStart = nil, p.now()
	if p.detailed && phase != nil && phase.Name != "" {
		p.phase = p.phases.enter(phase.Name)
	}
}

// Launched charges work to the run, its phase and its operation.
func (p *Profiler) Launched(work *trace.Work, length units.Nanos) {
	p.total.addWork(work, length)
	if p.phase != nil {
		p.phase.addWork(work, length)
	}
	if p.detailed && work.Name != "" {
		operation := p.operations.enter(work.Name)
		operation.addWork(work, length)
		operation.addHost(p.lastLaunch, p.now())
	}
	p.lastLaunch = p.now()
}

// Finish returns the run's profile and the rows by name. It comes before the engine's Finish, whose
// wait for the device is no work of the host.
func (p *Profiler) Finish(runID string) (result.Profile, []result.Phase) {
	p.PhaseBegan(nil)
	p.total.tally = p.now()
	var rows []result.Phase
	list := func(kind string, l *ledger) {
		for _, a := range l.accounts {
			rows = append(rows, result.Phase{RunID: runID, Kind: kind, Name: a.name, Count: a.count, Profile: a.profile(p.engine.Hardware)})
		}
	}
	list("phase", &p.phases)
	list("operation", &p.operations)
	return p.total.profile(p.engine.Hardware), rows
}
