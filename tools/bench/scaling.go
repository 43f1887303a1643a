//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// tinyRegions is a device that gives memory out a page at a time.
const tinyRegions = `version = 1
name = "tiny-regions"
base = "h200"
[memory]
page_size = "4KiB"
max_region_size = "4KiB"
`

// scaling compares whole commands on 2,000 live blocks with the same on ten times the blocks and events.
func (b *bench) scaling() {
	plain, mixed, small := b.tenfold("plain", "", nil), b.tenfold("mixed", "", []uint32{256, 4096, 65536}), b.tenfold("small", ",max_size=4KiB", nil)
	for _, policy := range []string{"best-fit", "buddy"} {
		for _, defragmenter := range []string{"compact", "window", "incremental"} {
			spec := policy + ":defrag=" + defragmenter
			b.growth("`"+spec+"`", plain, "compare", "--policy", spec)
		}
	}
	for _, spec := range []string{"rmm-pool", "bfc", "call-site"} {
		b.growth("`"+spec+"` with mixed alignments", mixed, "compare", "--policy", spec)
	}
	device := b.path("tiny-regions.toml")
	check(safefile.WriteBytes(device, []byte(tinyRegions)))
	b.growth("`bfc` with regions of 4 KiB", small, "compare", "--policy", "bfc:spatial_partitioning=false", "--hw", device)
	b.growth("`fit`", plain, "fit")
}

// tenfold saves churn with 2,000 and with 20,000 live blocks. Each request draws one of the alignments, if there are any.
func (b *bench) tenfold(name, options string, alignments []uint32) (paths [2]string) {
	for i, live := range []int{2000, 20_000} {
		t := must(trace.Generate(fmt.Sprintf("churn:live=%d,events=%d%s", live, 10*live, options)))
		if alignments != nil {
			t = aligned(t, alignments)
		}
		paths[i] = b.path(fmt.Sprintf("%s-%d.parquet", name, live))
		must(trace.Save(t, paths[i]))
	}
	return paths
}

func aligned(t *trace.Trace, alignments []uint32) *trace.Trace {
	return must(trace.New(&t.Header, func(yield func(*trace.Batch, error) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		for batch, err := range t.Batches() {
			check(err)
			changed := *batch
			changed.Events = slices.Clone(batch.Events)
			for i := range changed.Events {
				if e := &changed.Events[i]; e.Op == trace.Alloc {
					e.Alignment = alignments[random.IntN(len(alignments))]
				}
			}
			if !yield(&changed, nil) {
				return
			}
		}
	}))
}

// growth prints how a command's CPU time grows from one trace to the other. It also prints the
// moves of a single policy, since the time cannot grow more slowly than they do for long.
func (b *bench) growth(measure string, traces [2]string, arguments ...string) {
	var moves [2]string
	on := func(i int) func() float64 {
		return func() float64 {
			var output bytes.Buffer
			command := exec.CommandContext(b.ctx, b.simulate, slices.Concat(arguments, []string{traces[i], "--json"})...)
			command.Stdout = &output
			check(command.Run())
			var runs []result.Run
			check(json.Unmarshal(output.Bytes(), &runs))
			if runs[0].Status != result.StatusOK {
				check(fmt.Errorf("%s: %s", measure, *runs[0].Error))
			}
			if len(runs) == 1 && runs[0].Moves > 0 {
				moves[i] = fmt.Sprintf("; %d moves", runs[0].Moves)
			}
			return (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
		}
	}
	m := sideBySide(2, on(0), on(1))
	b.ratio("20,000 live blocks, "+measure, seconds(m[1])+moves[1], "2,000: "+seconds(m[0])+moves[0], m[1]/m[0], 20)
}
