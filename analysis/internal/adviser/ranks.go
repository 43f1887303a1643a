package adviser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// AdviseRanks answers for each rank alone, and then again for the worst, with the others as its peers.
func AdviseRanks(ctx context.Context, questions []advice.Question) (advice.Advice, error) {
	if len(questions) == 0 {
		return advice.Advice{}, errors.New("there is no rank to advise on")
	}
	advisers, ranks := make([]*adviser, len(questions)), make([]advice.Rank, len(questions))
	for i, q := range questions {
		q.WithHistory = false
		a, err := answer(ctx, q, nil)
		if err != nil {
			return advice.Advice{}, fmt.Errorf("%s: %w", q.Name, err)
		}
		advisers[i], ranks[i] = a, advice.Rank{
			Trace: q.Name, Verdict: a.Verdict, Undecided: a.Undecided, Live: a.Live, Reserved: a.Reserved, Needs: a.leastNeed(), Causes: a.Causes,
		}
	}
	worst := slices.MaxFunc(advisers, func(x, y *adviser) int {
		return cmp.Or(cmp.Compare(x.gravity(), y.gravity()), cmp.Compare(max(x.leastNeed(), x.Live)-x.Memory, max(y.leastNeed(), y.Live)-y.Memory))
	})
	q, peers := questions[slices.Index(advisers, worst)], []*adviser{}
	for _, peer := range advisers {
		if peer == worst || peer.NoHistory || worst.NoHistory {
			continue
		}
		if own, other := worst.Config.Policy.Name(), peer.Config.Policy.Name(); own != other {
			return advice.Advice{}, fmt.Errorf("%s and %s are no ranks of one job: their allocators are %s and %s", worst.Name, peer.Name, own, other)
		}
		peers = append(peers, peer)
	}
	a, err := answer(ctx, q, peers)
	if err != nil {
		return advice.Advice{}, fmt.Errorf("%s: %w", q.Name, err)
	}
	if len(a.Recommendations)+len(a.Savings) > 0 && len(peers) > 0 {
		a.assume("Each setting completed on all %d ranks with a history; its need is the largest of theirs.", len(peers)+1)
	} else if len(worst.Recommendations) > 0 {
		addf(&a.Remedies, "No setting suits every rank. For this one alone: %s", worst.Recommendations[0].Env)
	}
	a.Trace, a.Ranks = q.Name, ranks
	return a.finished(), nil
}

// gravity orders answers from the mildest. A failure that was recorded outweighs one in a replay.
func (a *adviser) gravity() int {
	failed := a.Advice.Message != nil || a.Config.Trace.Recorded.OOM != nil
	switch {
	case a.Verdict == advice.Full:
		return 4
	case a.Verdict == advice.Fragmented && failed && !a.Undecided:
		return 3
	case a.Verdict == advice.Fragmented:
		return 2
	case a.leaks:
		return 1
	}
	return 0
}

func (a *adviser) leastNeed() units.Bytes {
	if a.Verdict == advice.Full {
		return a.Memory + *a.Shortfall
	}
	return a.need
}

// suitPeers replays a candidate on the other ranks. It returns false if one fails, and else raises
// the setting's need to the largest. A rank that completed shows no limit, so it gets this one's.
func (a *adviser) suitPeers(ctx context.Context, c candidate, memory units.Bytes, s *advice.Setting) (bool, error) {
	for _, peer := range a.peers {
		own, refused := peer.candidateOf(c.Alternative)
		if refused != nil {
			return false, nil //nolint:nilerr // A setting that a rank's own keys forbid does not suit it.
		}
		own.search.ByLimit = own.search.ByLimit || c.search.ByLimit
		room := memory
		if !peer.bracketed() {
			room = min(room, peer.Memory)
		}
		record, err := sim.Run(ctx, own.search.At(room))
		if err != nil || record.Run.Status != result.StatusOK {
			return false, err
		}
		found, err := needOf(ctx, own.search)
		if err != nil {
			return false, err
		}
		s.Smallest, s.Safe = max(s.Smallest, min(found.Smallest, room)), max(s.Safe, found.Safe)
	}
	return true, nil
}
