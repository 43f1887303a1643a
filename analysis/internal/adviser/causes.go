package adviser

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// matterShare is the part of the reserved memory from which a cause matters.
const matterShare = 0.1

// suspect is a cause whose cure has yet to be tried.
type suspect struct {
	advice.Cause
	// change is the cure in the code, or nil if there is none to replay.
	change *cure
	// otherwise, if set, replaces Cure when the change gains nothing and no setting helps.
	otherwise string
}

// findCauses names the causes that matter, largest first.
func (a *adviser) findCauses(ctx context.Context) error {
	if err := a.findLeaks(ctx); err != nil {
		return err
	}
	if a.Verdict == advice.Full {
		a.blameDemand()
	} else if err := a.blameWaste(ctx); err != nil {
		return err
	}
	slices.SortStableFunc(a.Causes, func(x, y advice.Cause) int { return cmp.Compare(y.Bytes, x.Bytes) })
	return nil
}

// blameDemand gives a full job its cause, unless it would fit without its leaks.
func (a *adviser) blameDemand() {
	if a.leaked >= *a.Shortfall {
		return
	}
	demand := a.Memory + *a.Shortfall
	cause := advice.Cause{
		Kind: advice.KindFull, Bytes: demand,
		Summary: fmt.Sprintf("the job asks for %v at once, and has %v.", demand, a.Memory),
		Cure: fmt.Sprintf("No setting is the cure. Hold at least %v less, as with a smaller batch, activation checkpointing or a lower precision, "+
			"or use more memory.", *a.Shortfall),
	}
	if oom := a.Config.Trace.Recorded.OOM; a.bracketed() && oom != nil && oom.DeviceFree >= max(oom.Size, *a.Shortfall) {
		cause.Refused = true
		cause.Summary = fmt.Sprintf("a memory fraction, the driver or the system refused %v although the device had %v free; %s",
			oom.Size, oom.DeviceFree, cause.Summary)
		cause.Cure = fmt.Sprintf("Look for a fraction that the job sets, a cap on its process or container, or a host short of memory or page file. "+
			"If the limit must stay, no setting is the cure: hold at least %v less, as with a smaller batch.", *a.Shortfall)
	}
	a.blame(&cause, &a.scene.holding)
	a.Causes = append(a.Causes, cause)
}

// blameWaste tries a cure for each large part of the pool that is not live.
func (a *adviser) blameWaste(ctx context.Context) error {
	suspects := []suspect{a.pinned(), a.idleStream(), a.idlePool(), a.idleCache(), a.pendingFrees()}
	slices.SortStableFunc(suspects, func(x, y suspect) int { return cmp.Compare(y.Bytes, x.Bytes) })
	failed := a.Verdict != advice.Fits
	var partial []cure
	for i, s := range suspects {
		// Memory that would have made the difference matters to a failure, however little it is.
		decisive := failed && !a.leaks && (i == 0 && len(a.Causes) == 0 || s.Bytes > 0 && a.FailedRequest != nil && s.Bytes >= *a.FailedRequest)
		if !decisive && (s.Bytes == 0 || s.Bytes < scale(a.Reserved, matterShare)) {
			continue
		}
		if s.change != nil && !a.NoHistory {
			var err error
			if s.Proof, err = a.prove(ctx, *s.change); err != nil {
				return err
			}
		}
		if !failed && !a.NoHistory && (s.Proof == nil || s.Proof.Saves < scale(a.Reserved, matterShare/2)) {
			continue
		}
		if s.Proof != nil && !s.Proof.Completes {
			partial = append(partial, *s.change)
		}
		a.Causes = append(a.Causes, a.prescribe(s))
	}
	if len(partial) < 2 {
		return nil
	}
	proof, err := a.prove(ctx, partial...)
	if proof != nil && proof.Completes {
		addf(&a.Remedies, "With the cures in the code together, the job completes, and needs %v.", proof.Needs)
	}
	return err
}

// prescribe settles on a cure. For what is the allocator's own doing, a setting that works comes before a
// change to the code, and elsewhere after one that works.
func (a *adviser) prescribe(s suspect) advice.Cause {
	works := s.Proof != nil && s.Proof.Completes
	switch {
	case len(a.Recommendations) > 0 && (!works || s.Kind == advice.KindPinned && a.dependable):
		best, inCode := a.Recommendations[0], s.Cure
		if s.Cure = sentences("Use "+best.Env+" from the start.", best.Note); works {
			s.Cure += " Or, in the code, " + strings.ToLower(inCode[:1]) + inCode[1:]
		} else if !a.dependable && s.otherwise != "" {
			s.Cure += " Failing that, " + strings.ToLower(s.otherwise[:1]) + s.otherwise[1:]
		}
		s.Proof = nil
		if !a.Unproven || a.MemoryBelow != nil && !a.controlPasses {
			s.Proof = &advice.Proof{Completes: best.Safe <= a.Memory || a.MemoryBelow == nil, Needs: best.Safe, Saves: max(a.need-best.Safe, 0)}
		}
	case s.Proof == nil && s.otherwise != "":
		s.Cure = s.otherwise
	}
	return s.Cause
}

// blame gives a cause the largest of some sites, and returns the place to name in its cure.
func (a *adviser) blame(cause *advice.Cause, among *sites) string {
	var stack int32
	cause.Sites, stack = among.largest()
	return a.blameStack(cause, stack)
}

func (a *adviser) blameStack(cause *advice.Cause, stack int32) (place string) {
	cause.Source, cause.CalledFrom = a.sources.Line(stack), a.sources.Caller(stack)
	return cmp.Or(cause.CalledFrom, cause.Source)
}

// blameOwner blames the largest request of the stream or pool that has most of a kind of idle memory,
// since that is what the memory was reserved for. others words how many more have some.
func (a *adviser) blameOwner(cause *advice.Cause) (owner origin.Owner, others string) {
	var most units.Bytes
	count := 0
	for _, share := range a.Accounting.Shares {
		bytes := *partOf(&share.Parts, cause.Kind)
		if bytes > cause.Bytes/100 {
			count++
		}
		if bytes > most {
			owner, most = origin.Owner{Stream: share.Stream, Pool: share.Pool}, bytes
		}
	}
	if a.blameStack(cause, a.scene.largest[owner].Stack); count > 1 {
		others = fmt.Sprintf(" and %d more", count-1)
	}
	return owner, others
}

func (a *adviser) suspectOf(kind advice.Kind) suspect {
	return suspect{Cause: advice.Cause{Kind: kind, Bytes: *partOf(&a.Accounting.Parts, kind)}}
}

const idlePoolCure = "Run that part outside the pool, without the graph or MemPool, or delete the pool after use."

func pinnedSummary(bytes units.Bytes) string {
	return fmt.Sprintf("%v is free but pinned: it lies in pieces, which live blocks keep apart.", bytes)
}

func idleSegmentsSummary(bytes units.Bytes) string {
	return fmt.Sprintf("%v is idle in cached segments, which the allocator can neither join nor use for a larger request.", bytes)
}

func (a *adviser) pinned() suspect {
	s := a.suspectOf(advice.KindPinned)
	s.Bytes += a.Accounting.Unseen
	s.Summary = pinnedSummary(s.Bytes)
	s.otherwise = "Make long-lived blocks before large temporary ones, or free them sooner."
	if a.NoHistory {
		s.otherwise = a.cureUntried()
	}
	if a.Run.NeedsFuture {
		s.Summary = fmt.Sprintf("%v is free, but the plan puts other blocks there, or none.", s.Bytes)
		s.otherwise = `Give the blocks other offsets: "simulate plan" finds the lowest plan, and writes it.`
	}
	if s.Bytes == 0 {
		s.Summary = "no memory is idle; the allocator's rounding, the steps in which it grows, or what the trace does not show left no room."
		s.otherwise = "Ask for a little less, or use a little more memory."
	}
	if place := a.blame(&s.Cause, &a.scene.pinning); place != "" && !a.NoHistory {
		s.Cure = "Call empty_cache() before " + s.Source + ", so that its blocks are not cut from large idle ones."
		s.change = new(emptyCacheBefore(func(e *trace.Event) bool { return e.Pool == 0 && a.sources.Line(e.Stack) == s.Source }))
	}
	return s
}

func (a *adviser) idleStream() suspect {
	s := a.suspectOf(advice.KindIdleStream)
	owner, others := a.blameOwner(&s.Cause)
	home := a.scene.request.Stream
	s.Summary = fmt.Sprintf("%v is idle on stream %#x%s, where stream %#x cannot use it.", s.Bytes, uint64(owner.Stream), others, uint64(home))
	s.Cure, s.change = "Allocate on one stream: make the side stream's tensors on the main one, or do without it.", new(oneStream(home))
	return s
}

func (a *adviser) idlePool() suspect {
	s := a.suspectOf(advice.KindIdlePool)
	owner, others := a.blameOwner(&s.Cause)
	s.Summary = fmt.Sprintf("%v is idle in private pool %d%s (a CUDA graph's or a MemPool), which lends it to no one.", s.Bytes, owner.Pool, others)
	if s.Cure = idlePoolCure; a.failedInMemPool() {
		s.Cure += " A MemPool with an allocator of its own is never expandable, whatever is set."
	}
	s.change = new(noPools(a.scene.request.Owner))
	return s
}

func (a *adviser) idleCache() suspect {
	s := a.suspectOf(advice.KindIdleCache)
	if a.scene.request.Pool == 0 {
		// An allocator that can give idle segments back does so by itself before it fails.
		a.blameOwner(&s.Cause)
		s.Summary = idleSegmentsSummary(s.Bytes)
		s.Cure = "Let the allocator take its memory in one piece, or make the largest request first."
		if a.NoHistory {
			s.Bytes = 0
		}
		return s
	}
	s.Summary = fmt.Sprintf("%v of cache is idle, and a request in a private pool does not release it.", s.Bytes)
	s.Cure = "Call empty_cache() before entering the pool"
	if place := a.blameStack(&s.Cause, a.scene.request.Stack); place != "" {
		s.Cure += ", ahead of " + place
	}
	s.Cure, s.change = s.Cure+".", new(emptyCacheBefore(func(e *trace.Event) bool { return e.Pool != 0 }))
	return s
}

func (a *adviser) pendingFrees() suspect {
	s := a.suspectOf(advice.KindPendingFrees)
	a.blame(&s.Cause, &a.scene.waiting)
	s.Summary = fmt.Sprintf("%v was freed, but is still waiting for another stream, as record_stream makes it.", s.Bytes)
	if a.FailedRequest != nil && a.LargestHole >= *a.FailedRequest && s.Bytes >= *a.FailedRequest {
		s.Summary = fmt.Sprintf("the block that fits was still waiting for another stream when the allocator looked (%v in all).", s.Bytes)
	}
	s.Cure = "In place of record_stream, make the tensor's own stream wait for the other (wait_stream) before the tensor is freed."
	s.change = new(waitForStream())
	return s
}
