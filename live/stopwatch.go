package live

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// longestPause shortens the trace's long idle spells. The driver has finished by then what earlier calls left it to do.
const longestPause = 20 * time.Millisecond

// stopwatch times the calls of a replay, and holds it to the pace of the trace: the driver and the
// background copies use the gaps between calls, so a replay without them would stall for longer.
type stopwatch struct {
	ctx      context.Context
	progress func() (event int64, own units.Nanos)
	began    time.Time
	// stall is the time in driver calls. excused is other time that does not count towards the
	// trace's gaps: that of checks and of the starting state, less the pauses that were cut short.
	stall, excused time.Duration
	checking       bool
	// entered has an item for each call of the policy that is under way, and nested is the time
	// of all that such calls must not count as their own.
	entered []entry
	nested  time.Duration
	calls   []call
}

type entry struct {
	at     time.Time
	nested time.Duration
}

type call struct {
	name          string
	event         int64
	size          units.Bytes
	start, length time.Duration
}

// The names of the policy's calls. The others are the driver's own.
const (
	policyAlloc = "policy_alloc"
	policyFree  = "policy_free"
)

func (s *stopwatch) start(progress func() (int64, units.Nanos)) {
	s.progress, s.began = progress, time.Now()
}

// keepPace waits until the program would have reached the present event. It spins, as a busy program does.
func (s *stopwatch) keepPace() {
	if len(s.entered) > 0 {
		return
	}
	_, own := s.progress()
	ahead := func() time.Duration { return time.Duration(own) + s.stall + s.excused - time.Since(s.began) }
	s.excused -= max(ahead()-longestPause, 0)
	for ahead() > 0 && s.ctx.Err() == nil {
		continue
	}
}

func (s *stopwatch) driverCall(name string, size units.Bytes, began time.Time, length time.Duration) {
	if s.checking {
		return
	}
	if s.note(name, size, began, length) {
		s.stall += length
	} else {
		s.excused += length
	}
	s.nested += time.Since(began)
}

// note keeps a call, unless it builds the starting state of a history that begins mid-run, which the model does not charge either.
func (s *stopwatch) note(name string, size units.Bytes, began time.Time, length time.Duration) bool {
	event, _ := s.progress()
	if event >= 0 {
		s.calls = append(s.calls, call{name: name, event: event, size: size, start: began.Sub(s.began), length: length})
	}
	return event >= 0
}

// aside does work that is no part of what is measured.
func (s *stopwatch) aside(work func()) {
	began := time.Now()
	s.checking = true
	work()
	s.checking = false
	length := time.Since(began)
	s.excused, s.nested = s.excused+length, s.nested+length
}

func (s *stopwatch) enter() {
	s.keepPace()
	s.entered = append(s.entered, entry{nested: s.nested})
	s.entered[len(s.entered)-1].at = time.Now()
}

func (s *stopwatch) leave(op trace.Op, size units.Bytes) {
	e := s.entered[len(s.entered)-1]
	own := time.Since(e.at) - (s.nested - e.nested)
	name := policyAlloc
	if op == trace.Free {
		name = policyFree
	}
	s.note(name, size, e.at, own)
	s.entered, s.nested = s.entered[:len(s.entered)-1], e.nested+time.Since(e.at)
}

func (s *stopwatch) figures(card string) result.Measured {
	m := result.Measured{MeasuredOn: &card, MeasuredStallNs: new(int64(s.stall))}
	var lengths []time.Duration
	var total time.Duration
	for _, c := range s.calls {
		if c.name == policyAlloc || c.name == policyFree {
			lengths, total = append(lengths, c.length), total+c.length
		}
	}
	if count := len(lengths); count > 0 {
		slices.Sort(lengths)
		m.MeasuredPolicyMeanNs = new(int64(total) / int64(count))
		m.MeasuredPolicyP50Ns, m.MeasuredPolicyP99Ns = new(int64(lengths[(count-1)/2])), new(int64(lengths[(99*count-1)/100]))
	}
	return m
}

func (s *stopwatch) write(to io.Writer) error {
	w := bufio.NewWriter(to)
	for _, c := range s.calls {
		fmt.Fprintf(w, "%d,%s,%d,%d,%d\n", c.event, c.name, int64(c.size), int64(c.start), int64(c.length))
	}
	return w.Flush()
}
