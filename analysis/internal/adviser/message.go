package adviser

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/analysis/internal/message"
	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const (
	// driverSlack is free memory that a driver may report and yet not give.
	driverSlack = 64 * units.MiB
	// A request of absurdRequest is a bug, and not a job that has grown too large.
	absurdRequest = 1024 * units.TiB
	// nearlyFullShare is the part of the memory below which what perfect packing would leave is little.
	nearlyFullShare = 0.03
)

// takeMessage takes the figures of an error message as the moment of failure.
func (a *adviser) takeMessage(context.Context) (err error) {
	m := a.Question.Message
	a.Advice.Message, a.NoHistory, a.scene = m, true, &scene{}
	a.Config.Trace = &trace.Trace{Header: trace.Header{Recorded: trace.Recorded{Job: m.Job}}}
	a.sources = origin.SourcesOf(a.Config.Trace)
	a.Moment = advice.Moment{
		FailedRequest: new(cmp.Or(a.Request, m.Request)), Accounting: advice.Accounting{Shares: []advice.Share{}},
		PinningBlocks: []advice.Pin{}, LargestHolders: append([]advice.Holder{}, m.Holders[:min(listed, len(m.Holders))]...),
	}
	if p := m.Pool; p != nil {
		a.Accounting.Parts, a.Live, a.Reserved = *p, p.Live, p.Live+p.Pinned+p.IdleCache+p.IdlePool+p.Unseen
	}
	if m.LargestHole != nil {
		a.LargestHole = *m.LargestHole
	}
	if m.Ranks > 1 {
		a.assume("The text has such errors from %d ranks or devices. This is the worst one's last, on line %d.", m.Ranks, m.Line)
	} else if m.Errors > 1 {
		a.assume("The text has %d such errors. This is the last, on line %d.", m.Errors, m.Line)
	}
	if a.Config.Policy.Name() == "" {
		if a.Config.Policy, err = policies.Parse(m.Policy); err != nil {
			return err
		}
	}
	return a.takeTuning()
}

// memoryOfMessage returns the memory under a capacity and a limit, of which either may be 0 for none.
func (a *adviser) memoryOfMessage(capacity, limit units.Bytes) (memory units.Bytes, limited bool) {
	if free := a.Advice.Message.DeviceFree; capacity == 0 && free != nil && a.Advice.Message.Pool != nil {
		capacity = a.Reserved + *free
	}
	if limit > 0 && (capacity == 0 || limit < capacity) {
		return limit, true
	}
	return cmp.Or(capacity, a.Reserved, a.Advice.Message.DeviceBytes), false
}

// judgeMessage gives the verdict by arithmetic.
func (a *adviser) judgeMessage(context.Context) error {
	m, request, given := a.Advice.Message, *a.FailedRequest, a.Config.Capacity
	if given == 0 && a.Config.Hardware != nil {
		given = capacity.Room(a.Config.Hardware, a.Outside)
	} else if a.Outside != nil {
		given = cmp.Or(given, m.DeviceBytes) - *a.Outside
	}
	if a.Outside != nil && given <= 0 {
		return hint.Errorf("%v outside the allocator leaves it no memory, or the message does not give the device's; see %s", *a.Outside, hint.Capacity)
	}
	limit := cmp.Or(a.Config.Limit, m.Limit)
	if limit == sim.NoLimit {
		limit = 0
	}
	had, _ := a.memoryOfMessage(0, m.Limit)
	a.Memory, a.Limited = a.memoryOfMessage(given, limit)
	switch spare := a.Memory - a.Reserved - request; {
	case request >= absurdRequest:
		a.Verdict, a.Shortfall = advice.Full, new(max(request-a.Memory, 0))
		a.Causes = append(a.Causes, advice.Cause{
			Kind: advice.KindFull, Bytes: request, Source: m.Source, Summary: "the job asks for more at once than any device has, so a tensor's shape is wrong.",
			Cure: "No setting is the cure. Look for a size that is negative, overflowed or never set, or for shapes that broadcast by mistake.",
		})
		return nil
	case m.Pool == nil && (a.Memory == 0 || request <= a.Memory):
		a.Verdict, a.Undecided, a.Unproven = advice.Fragmented, true, true
		return nil
	case spare >= 0 && (a.Memory > had+m.Slack || request < m.Request):
		a.Verdict, a.Headroom = advice.Fits, &spare
		return nil
	case spare > m.Slack+driverSlack:
		a.assume("The figures leave room for the request, so something else refused it: the driver, the system or another process. "+
			"The memory is taken to be the %v that was reserved.", a.Reserved)
		a.Memory, a.Limited, a.Unproven = a.Reserved, false, true
		if m.DeviceFree != nil {
			a.Causes = append(a.Causes, advice.Cause{
				Kind: advice.KindFull, Bytes: request, Refused: true,
				Summary: fmt.Sprintf("the driver refused %v although the device had %v free.", request, *m.DeviceFree),
				Cure: "Look outside the allocator first: for another process that held the device for a moment, " +
					"for a cap on this process or its container, and for a host that is short of memory or, on Windows, of page file.",
			})
		}
	case spare >= 0:
		a.Memory -= spare + 1
	}
	left := a.Memory - a.Live - request
	if a.Verdict = advice.Fragmented; left < 0 {
		a.Verdict, a.Shortfall = advice.Full, new(-left)
	}
	if max(left, -left) < m.Slack {
		a.Unproven = true
		a.assume("The message rounds its figures, and the verdict lies within that rounding.")
	}
	return nil
}

// blameMessage names the causes, whose cures nothing can prove.
func (a *adviser) blameMessage(context.Context) error {
	switch {
	case *a.FailedRequest >= absurdRequest:
		return nil
	case a.Verdict == advice.Full:
		if len(a.Causes) == 0 { // or else the device had room, and the job's demand is not to blame
			a.blameDemand()
		}
		a.need = a.Memory + *a.Shortfall
	case a.Verdict == advice.Fragmented && !a.Undecided:
		a.blameFreeMemory()
		a.need = a.Reserved + *a.FailedRequest
	default:
		return nil
	}
	m := a.Advice.Message
	if left := a.Memory - a.Live - *a.FailedRequest; left >= 0 && left < scale(a.Memory, nearlyFullShare) {
		addf(&a.Remedies, "The job is nearly full: even perfect packing would leave only %v, so it may well have to hold less too.", left)
	}
	if a.Limited && (m.DeviceFree == nil || a.need <= a.Reserved+*m.DeviceFree) {
		addf(&a.Remedies, "If the device has room, %s: this request needs at least %v.", cmp.Or(a.tuning.RaiseLimit, "raise the allocator's limit"), a.need)
	} else if m.DeviceFree != nil && m.Pool != nil && a.asRecorded {
		if outside := m.DeviceBytes - *m.DeviceFree - a.Reserved; outside > max(2*units.GiB, scale(m.DeviceBytes, matterShare)) {
			addf(&a.Remedies, "%v of the device is taken outside this allocator, by other processes or by libraries; nvidia-smi or its like shows which.", outside)
			if a.Verdict == advice.Full && !a.Unproven && !a.Limited && outside > a.Reserved && outside > *a.Shortfall {
				a.Causes[0].Summary += fmt.Sprintf(" Other processes or libraries hold %v of the device.", outside)
				a.Causes[0].Cure = fmt.Sprintf("No setting is the cure. Make them give back at least %v, or run on a device of the job's own.", *a.Shortfall)
			}
		}
	}
	return nil
}

func (a *adviser) blameFreeMemory() {
	p := a.Accounting
	causes := []advice.Cause{
		{Kind: advice.KindPinned, Bytes: p.Pinned, Summary: pinnedSummary(p.Pinned), Cure: a.cureUntried()},
		{Kind: advice.KindPinned, Bytes: p.Unseen, Cure: a.cureUntried(), Summary: fmt.Sprintf(
			"%v is reserved but free, and of no use to the request. Most often it lies in pieces between live blocks.", p.Unseen)},
		{Kind: advice.KindIdleCache, Bytes: p.IdleCache, Summary: idleSegmentsSummary(p.IdleCache), Cure: a.cureUntried()},
		{Kind: advice.KindIdlePool, Bytes: p.IdlePool, Cure: idlePoolCure, Summary: fmt.Sprintf(
			"%v is idle in private pools (a CUDA graph's or a MemPool). PyTorch's message counts it as allocated, but no tensor has it.", p.IdlePool)},
	}
	slices.SortStableFunc(causes, func(x, y advice.Cause) int { return cmp.Compare(y.Bytes, x.Bytes) })
	for i, cause := range causes {
		if cause.Bytes > 0 && (i == 0 || cause.Bytes >= min(*a.FailedRequest, scale(a.Reserved, matterShare))) {
			a.Causes = append(a.Causes, cause)
		}
	}
}

// qualifyMessage says what a message cannot show, and how to record that.
func (a *adviser) qualifyMessage(context.Context) error {
	m, toRecord := a.Advice.Message, message.ToRecordXLA
	if m.FromTorch {
		toRecord = message.ToRecordTorch
	}
	switch {
	case *a.FailedRequest >= absurdRequest:
		return nil
	case m.Pool == nil && m.FromTorch:
		a.assume("The message is cut short, or other text breaks into it. Give all of it, with what is allocated and what is reserved.")
	case m.Pool == nil:
		a.assume("The exception gives only the request. Give the log before it too, from \"ran out of memory\" to the allocator's totals; " +
			"TF_CPP_MIN_LOG_LEVEL=0 makes it appear.")
	case m.FromTorch:
		a.assume("The verdict is arithmetic on one moment. A message cannot show who holds the memory, a leak, or what the job needs later, " +
			"nor whether free memory is pinned, kept for another stream, waiting for one, or a cache that a private pool did not release.")
	case m.Limit == 0 && a.Memory == a.Reserved:
		a.Unproven = true
		a.assume("The dump ends before the allocator's limit, so the memory is taken to be the %v that was reserved. "+
			"If the pool could have grown, the verdict may be wrong: give the dump to its end.", a.Reserved)
	case m.LargestHole == nil:
		a.assume("The verdict is arithmetic on the totals, since the list of chunks is missing or cut short. It cannot show a leak, or what the job needs later.")
	default:
		a.assume("The verdict is arithmetic on one moment. A dump cannot show a leak, or what the job needs later.")
	}
	a.assume("For the source lines and a cure that a replay proves, %s.", toRecord)
	return nil
}
