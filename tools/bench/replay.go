//go:build unix

package main

import (
	"fmt"
	"runtime"
	"time"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const (
	gpt2Path = "scenarios/traces/gpt2_train.default.pickle.zst"
	// gpt2Rounds makes it over a million events.
	gpt2Rounds = 36
)

func gpt2(rounds int) *trace.Trace {
	return must(must(trace.Open(gpt2Path, trace.Options{})).Repeat(rounds))
}

func churn(live, events int) *trace.Trace {
	return must(trace.Generate(fmt.Sprintf("churn:live=%d,events=%d,kernel_every=0", live, events)))
}

// request is an allocation or a free. Every figure "per event" counts just these, as the peer does.
type request struct {
	size units.Bytes
	slot trace.Slot
	op   trace.Op
}

func requestsOf(t *trace.Trace) (requests []request) {
	for batch, err := range t.Batches() {
		check(err)
		for _, e := range batch.Events {
			if e.Op == trace.Alloc || e.Op == trace.Free {
				requests = append(requests, request{size: e.Size, slot: e.Slot, op: e.Op})
			}
		}
	}
	return requests
}

// alone returns a measurement of a policy's nanoseconds per event, with no simulator around it.
func alone(spec string, t *trace.Trace) func() float64 {
	requests, device := requestsOf(t), hw.Default()
	return func() float64 {
		policy := must(sim.NewDevice(sim.Config{Policy: must(policies.Parse(spec)), Capacity: units.TiB})).Policy()
		live := make([]units.Extent, t.Summary.Slots)
		began := time.Now()
		for _, r := range requests {
			if r.op == trace.Free {
				policy.Free(policies.Block{Address: live[r.slot].Address, Size: live[r.slot].Size, Slot: r.slot})
				continue
			}
			placement, err := policy.Alloc(policies.Request{Size: r.size, Alignment: device.Alignment, Slot: r.slot})
			check(err)
			live[r.slot] = units.Extent{Address: placement.Address, Size: placement.Size}
		}
		return float64(time.Since(began)) / float64(len(requests))
	}
}

// whole returns a measurement of a replay's nanoseconds per event. It notes the heap allocations of the last.
func (b *bench) whole(spec string, config sim.Config, allocations *uint64) func() float64 {
	config.Policy = must(policies.Parse(spec))
	events := len(requestsOf(config.Trace))
	return func() float64 {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		began := time.Now()
		run := must(sim.Run(b.ctx, config)).Run
		elapsed := time.Since(began)
		runtime.ReadMemStats(&after)
		if *allocations = after.Mallocs - before.Mallocs; run.Status != result.StatusOK {
			check(fmt.Errorf("%s on %s: %s", spec, run.Trace, *run.Error))
		}
		return float64(elapsed) / float64(events)
	}
}

func nanos(n float64) string { return fmt.Sprintf("%.1f ns", n) }

func (b *bench) replay() {
	training := gpt2(gpt2Rounds)
	for _, c := range []struct {
		name  string
		trace *trace.Trace
	}{{"GPT-2", training}, {"churn", churn(10_000, 1_000_000)}} {
		m := sideBySide(15, b.peer(c.trace), asThePeerDoes(alone("tlsf", c.trace)))
		b.ratio("`tlsf` alone, "+c.name, nanos(m[1]), "VMA "+nanos(m[0]), m[1]/m[0], 1)
	}
	specs := []string{"tlsf", "buddy", "torch", "bfc"}
	measures, allocations := []func() float64{b.peer(training)}, make([]uint64, len(specs))
	for i, spec := range specs {
		measures = append(measures, asThePeerDoes(b.whole(spec, sim.Config{Trace: training}, &allocations[i])))
	}
	m := sideBySide(15, measures...)
	for i, spec := range specs {
		measured := fmt.Sprintf("%s; %d heap allocations in all", nanos(m[i+1]), allocations[i])
		b.ratio("Whole replay, `"+spec+"`, GPT-2", measured, "VMA "+nanos(m[0]), m[i+1]/m[0], 2.5)
	}
}

func (b *bench) liveBlocks() {
	few, many := churn(10_000, 2_000_000), churn(100_000, 2_000_000)
	var ignored uint64
	for _, info := range policies.List() {
		// plan solves the whole trace before it starts, which is no cost per event.
		if spec := must(policies.Parse(info.Name)); spec.Traits().NeedsFuture {
			continue
		}
		on := func(t *trace.Trace) func() float64 {
			return b.whole(info.Name, sim.Config{Trace: t, Capacity: 4 * units.TiB}, &ignored)
		}
		m := sideBySide(11, on(few), on(many))
		b.ratio("100,000 live blocks, `"+info.Name+"`", nanos(m[1]), "10,000: "+nanos(m[0]), m[1]/m[0], 2)
	}
}
