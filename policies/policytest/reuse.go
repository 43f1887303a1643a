package policytest

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// The random workloads allow any request to be refused. These tests show that a policy is of use.

const (
	largestTried = 32 * units.MiB
	// mostRounds bounds the time spent on a policy that serves only tiny requests.
	mostRounds = 1 << 16
)

// servesAndReuses finds the powers of two that a policy serves, and tests reuse with the largest
// and with one that most policies treat as small.
func servesAndReuses(ctx context.Context, spec policies.Spec) error {
	var served []units.Bytes
	var device units.Bytes
	for size := largestTried; size > 0; size /= 2 {
		row, err := allocAndFree(ctx, sim.Config{Policy: spec}, size, 1)
		if err != nil {
			return err
		}
		if row.Failures == 0 {
			served, device = append(served, size), units.Bytes(row.CapacityBytes)
		}
	}
	if len(served) == 0 {
		return fmt.Errorf("it serves no request on an empty device, of any power of two from 1 byte to %v", largestTried)
	}
	small := served[min(len(served)-1, 9)] // 64 KiB, if all are served
	return cmp.Or(reuses(ctx, spec, served[0], device), reuses(ctx, spec, small, device))
}

// reuses allocates and frees one block until twice the capacity has gone through the policy, which
// only reuse makes possible. A policy may need much room, so it passes if any capacity will do.
func reuses(ctx context.Context, spec policies.Spec, size, device units.Bytes) (failure error) {
	for capacity := 16 * size; capacity <= device && 2*capacity/size <= mostRounds; capacity *= 2 {
		row, err := allocAndFree(ctx, sim.Config{Policy: spec, Capacity: capacity}, size, int(2*capacity/size))
		switch {
		case err != nil || row.Status == result.StatusError:
			// The policy cannot start in so little memory.
		case row.Failures == 0:
			return nil
		case row.NumAllocs > 0:
			failure = fmt.Errorf("it does not use freed memory again: with %v, it served a block of %v, freed each time, only %d times: %s",
				capacity, size, row.NumAllocs, *row.Error)
		}
	}
	return failure
}

// allocAndFree gives a policy that reclaims memory late, by a timer or in Trim, the chance to do so.
func allocAndFree(ctx context.Context, config sim.Config, size units.Bytes, rounds int) (_ result.Run, err error) {
	round := fmt.Sprintf("alloc a %d\nfree a\nwait 1ms\nempty_cache\n", int64(size))
	if config.Trace, err = script.Parse(trace.Header{}, strings.Repeat(round, rounds)); err != nil {
		return result.Run{}, err
	}
	record, err := sim.Run(ctx, config)
	return record.Run, err
}
