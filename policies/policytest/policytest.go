// Package policytest is the conformance suite that every policy must pass. It needs no code of the
// policy's own:
//
//	func TestConformance(t *testing.T) { policytest.Run(t, "my-policy") }
//
// It replays seeded random workloads under the checker, with ample and with scarce memory, on a
// GPU and on an NPU's SRAM, over several streams and private pools.
//
// A failure is shrunk to a few steps and printed with its seed. The policy
// must also serve some size of request, and use freed memory again.
package policytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const (
	seeds = 4
	steps = 600
)

// property is something that must hold for every workload with sizes up to largest.
type property struct {
	name    string
	largest units.Bytes
	holds   func(context.Context, sim.Config) error
}

var properties = []property{
	{name: "serves or rejects every request when memory is ample", largest: 32 * units.MiB, holds: servesAll},
	{name: "gives the same result twice", largest: 4 * units.MiB, holds: repeats},
	{name: "stays sound after running out of memory", largest: 32 * units.MiB, holds: survivesShortage},
	{name: "keeps to a limit", largest: 32 * units.MiB, holds: keepsToLimit},
	{name: "manages a small SRAM", largest: 128 * units.KiB, holds: managesSRAM},
}

// Run tests the policy that a SPEC names. For a bare name it also tests the Variants of the
// policy's definition.
func Run(t *testing.T, spec string) {
	t.Helper()
	specs := []string{spec}
	for _, info := range policies.List() {
		for _, variant := range info.Variants {
			if info.Name == spec {
				specs = append(specs, spec+":"+variant)
			}
		}
	}
	for _, text := range specs {
		t.Run(text, func(t *testing.T) {
			if err := conforms(t.Context(), text); err != nil {
				t.Error(err)
			}
		})
	}
}

// conforms returns the first failure, shrunk.
func conforms(ctx context.Context, text string) error {
	spec, err := policies.Parse(text)
	if err != nil {
		return err
	}
	for i, p := range properties {
		test := func(w workload) error {
			t, err := script.Parse(trace.Header{}, w.String())
			if err != nil {
				return err
			}
			return p.holds(ctx, sim.Config{Trace: t, Policy: spec, Check: true, KeepGoing: true})
		}
		for seed := uint64(i * seeds); seed < uint64((i+1)*seeds); seed++ {
			if w := generate(seed, steps, p.largest); test(w) != nil {
				w = shrink(w, func(w workload) bool { return test(w) != nil })
				return fmt.Errorf("%s breaks %q with seed %d: %w\nThe workload, shrunk:\n%v", text, p.name, seed, test(w), w)
			}
		}
	}
	if err := servesAndReuses(ctx, spec); err != nil {
		return fmt.Errorf("%s fails: %w", text, err)
	}
	return nil
}

// replay runs a workload and tests what must hold of any run.
func replay(ctx context.Context, config sim.Config) (result.Record, error) {
	record, err := sim.Run(ctx, config)
	switch row := &record.Run; {
	case err != nil:
		return record, err
	case row.Status == result.StatusError:
		return record, errors.New(*row.Error)
	case row.BytesInUse != 0:
		return record, fmt.Errorf("%d bytes are in use after every block was freed", row.BytesInUse)
	case row.AllocatedBlocks != nil && *row.AllocatedBlocks+*row.ReservedBlocks != 0:
		return record, errors.New("the block pool counts live blocks after every block was freed")
	case row.BytesReserved != nil && *row.BytesReserved != 0:
		return record, errors.New("bytes are reserved after every reservation has ended")
	}
	return record, nil
}

func servesAll(ctx context.Context, config sim.Config) error {
	record, err := replay(ctx, config)
	// A policy with a cap of its own may be full on any device, but must then say what the cap is.
	if row := &record.Run; err == nil && row.OOM && row.BytesLimit == nil && row.BytesReservableLimit == nil {
		return fmt.Errorf("out of memory on a nearly empty device, with no Stats.Limit: %s", *row.Error)
	}
	return err
}

func repeats(ctx context.Context, config sim.Config) error {
	config.Detail = sim.Detail{Allocations: true}
	first, err := replay(ctx, config)
	if err != nil {
		return err
	}
	second, err := replay(ctx, config)
	if err == nil && !reflect.DeepEqual(first, second) {
		return errors.New("two runs differ; does the policy range over a map, or keep state between runs?")
	}
	return err
}

// scarce is less than the workload needs at its peak, and no multiple of a page.
func scarce(config sim.Config) units.Bytes { return config.Trace.Summary.PeakRequested*9/10 + 1 }

func survivesShortage(ctx context.Context, config sim.Config) error {
	config.Capacity = scarce(config)
	_, err := replay(ctx, config)
	return err
}

func keepsToLimit(ctx context.Context, config sim.Config) error {
	config.Limit = scarce(config)
	record, err := replay(ctx, config)
	// A real allocator may test its limit before it rounds up to its own pages, of 20 MiB in PyTorch.
	if err == nil && units.Bytes(record.Run.PeakPoolBytes) > config.Limit+32*units.MiB {
		return fmt.Errorf("the pool grew to %d bytes under a limit of %d", record.Run.PeakPoolBytes, int64(config.Limit))
	}
	return err
}

func managesSRAM(ctx context.Context, config sim.Config) (err error) {
	if config.Hardware, err = hw.Load("ethos-u65"); err != nil {
		return err
	}
	_, err = replay(ctx, config)
	return err
}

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
