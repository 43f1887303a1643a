package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/replay"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Verification compares a model with a recording of the real allocator.
type Verification struct {
	// Allocations counts the recorded allocations that succeeded, and MatchingAddresses those that
	// the model put at the recorded address. A trace.Hole counts as one, and matches if the model has it free.
	Allocations       int64 `json:"allocations"`
	MatchingAddresses int64 `json:"matching_addresses"`
	// FirstDivergence is nil if the model did all that the recording shows.
	FirstDivergence *Divergence `json:"first_divergence"`
	Run             result.Run  `json:"run"`
}

// Divergence is a request that the model answered differently from the recording.
type Divergence struct {
	// Event is the index of the request's event, and Allocation the number of allocations before it.
	Event      int64       `json:"event"`
	Allocation int64       `json:"allocation"`
	ID         string      `json:"id"`
	Size       units.Bytes `json:"size_bytes"`
	Stream     uint64      `json:"stream"`
	// RecordedAddress and ModelAddress are nil where the request failed.
	RecordedAddress *units.Address `json:"recorded_address"`
	ModelAddress    *units.Address `json:"model_address"`
	// Reason says in a sentence what differs.
	Reason string `json:"reason"`
	// Context describes the recorded events that led up to the request, oldest first.
	Context []string `json:"context"`
}

// Verify replays a recording against a model of its allocator: config.Policy, or if that is zero,
// the one that the recording shows. It goes on past failures, as the recorded program may have.
//
// The model chooses every placement itself. It is given only the starting state, the addresses
// that the driver returned and, where neither a capacity nor a limit is known, when the driver refused.
func Verify(ctx context.Context, config Config) (Verification, error) {
	if config.Trace == nil {
		return Verification{}, config.validate()
	}
	if err := verifiable(config.Trace); err != nil {
		return Verification{}, err
	}
	candidates := []policies.Spec{config.Policy}
	if config.Policy.Name() == "" {
		var err error
		if candidates, err = recordedCandidates(config.Trace); err != nil {
			return Verification{}, err
		}
	}
	_, best, err := verifyBest(ctx, config, candidates)
	return best, err
}

func verifiable(t *trace.Trace) error {
	switch {
	case t.Recorded.Unverifiable != "":
		return fmt.Errorf("%s cannot be verified: %s", t.Name, t.Recorded.Unverifiable)
	case !t.Recorded.Addresses:
		return fmt.Errorf("%s cannot be verified: it does not hold the addresses that a real allocator gave", t.Name)
	}
	return nil
}

// verifyBest returns the first of the candidates that match the most addresses.
func verifyBest(ctx context.Context, config Config, candidates []policies.Spec) (spec policies.Spec, best Verification, _ error) {
	for i, candidate := range candidates {
		config.Policy = candidate
		v, err := verifyOne(ctx, config)
		if err != nil {
			return policies.Spec{}, Verification{}, err
		}
		if i == 0 || v.improvesOn(&best) {
			spec, best = candidate, v
		}
		if v.FirstDivergence == nil {
			break
		}
	}
	return spec, best, nil
}

// verifyOne replays one candidate. A capacity inferred from the trace is certain for one moment only, since
// other users of the device come and go. If it does not explain the whole run, it counts as unknown.
func verifyOne(ctx context.Context, config Config) (Verification, error) {
	given, recorded := config.Capacity > 0 || config.Hardware != nil, &config.Trace.Recorded
	capacityKnown := given || recorded.Capacity > 0
	v, err := verifyUnder(ctx, config, capacityKnown)
	if err == nil && config.Limit > 1 && !v.reproduces(recorded) {
		return verifyOneByteLower(ctx, config, capacityKnown, v)
	}
	onlyInferredCapacity := !given && recorded.Capacity > 0 && config.Limit == 0 && recorded.Limit == 0
	if err != nil || v.FirstDivergence == nil || !onlyInferredCapacity {
		return v, err
	}
	varying, err := verifyUnder(ctx, config, false)
	if err != nil || !varying.improvesOn(&v) {
		return v, err
	}
	varying.Run.Warnings = append(varying.Run.Warnings, fmt.Sprintf("The capacity of %v at which the run failed does not explain all of it, "+
		"so the driver was made to refuse wherever the recorded one did.", recorded.Capacity))
	return varying, nil
}

// improvesOn compares with a verification that diverged.
func (v *Verification) improvesOn(other *Verification) bool {
	return v.FirstDivergence == nil || v.MatchingAddresses > other.MatchingAddresses
}

func (v *Verification) reproduces(recorded *trace.Recorded) bool {
	return v.FirstDivergence == nil && (recorded.PeakPoolBytes == 0 || v.Run.PeakPoolBytes == int64(recorded.PeakPoolBytes))
}

// verifyOneByteLower replaces an inexact verification if a limit of one byte less is exact. Frameworks
// take a fraction of the device and truncate the product, so a limit that went in as bytes can come out short.
func verifyOneByteLower(ctx context.Context, config Config, capacityKnown bool, inexact Verification) (Verification, error) {
	config.Limit--
	lower, err := verifyUnder(ctx, config, capacityKnown)
	if err != nil || !lower.reproduces(&config.Trace.Recorded) {
		return inexact, err
	}
	lower.Run.Warnings = append(lower.Run.Warnings,
		"The run was refused memory at exactly its limit, so the limit was taken to be one byte lower: a memory fraction is rounded down.")
	return lower, nil
}

func verifyUnder(ctx context.Context, config Config, capacityKnown bool) (Verification, error) {
	config.KeepGoing, config.Detail = true, Detail{}
	t := config.Trace
	if !capacityKnown {
		config.Capacity = roomFor(t)
	}
	c, err := config.resolve()
	if err != nil {
		return Verification{}, err
	}
	bound := c.Limit
	if capacityKnown {
		bound = min(cmp.Or(bound, c.Capacity), c.Capacity)
	}
	v := &verifier{hasSegments: t.Recorded.Segments, refuses: bound == 0, bound: bound, held: t.Start.PoolBytes}
	v.player = replay.New(c.newEngine(v), t)
	// The settings and the limit are what is on trial, so the recorded allocator resumes whatever they are.
	sameAllocator := slices.ContainsFunc(t.Recorded.Policies, func(spec string) bool {
		name, _, _ := strings.Cut(spec, ":")
		return name == c.Policy.Name()
	})
	record, err := c.play(ctx, v.player, v, sameAllocator && c.layoutFits(0))
	if err != nil {
		return Verification{}, err
	}
	if p := v.player; p.Stopped && v.first == nil {
		v.first = &Divergence{Event: p.Event, Allocation: v.allocations, Reason: "the replay stopped: " + p.Cause, Context: v.context()}
	}
	record.Run.PeakBytesInUse = max(record.Run.PeakBytesInUse, int64(v.tiling.peakInUse))
	return Verification{Allocations: t.Summary.Allocations + v.holes, MatchingAddresses: v.matching, FirstDivergence: v.first, Run: record.Run}, nil
}
