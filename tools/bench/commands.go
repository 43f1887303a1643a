//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/trace"
)

func seconds(s float64) string   { return fmt.Sprintf("%.3g s", s) }
func megabytes(m float64) string { return fmt.Sprintf("%.0f MB", m) }

func (b *bench) resident(measure string, used usage, bound float64) {
	b.row(measure, seconds(used.seconds), "", megabytes(used.megabytes), "≤ "+megabytes(bound), used.megabytes <= bound)
}

func (b *bench) snapshots() {
	small, big := b.path("small.pickle"), b.path("big.pickle")
	packed := must(zstd.NewReader(must(os.Open(gpt2Path))))
	defer packed.Close()
	check(safefile.Write(small, func(w io.Writer) error {
		_, err := packed.WriteTo(w)
		return err
	}))
	b.execute("python3", "tools/bench/peers/big_snapshot.py", small, big, "1000000000")
	defer os.Remove(big)
	b.reading(small, 9)
	b.reading(big, 1)
	b.resident("That snapshot, `compare` with three policies", b.execute(b.simulate, "compare", big, "--policy", "torch", "--policy", "tlsf", "--policy", "buddy"), 1500)
}

// reading compares inspect with pickle.load, each less what its program takes to do nothing.
func (b *bench) reading(path string, rounds int) {
	commands := [][]string{
		{b.simulate, "inspect", path}, {b.simulate, "--version"},
		{"python3", "-c", "import os, pickle, sys; s = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)", path},
		{"python3", "-c", "import os, pickle, sys; os._exit(0)"},
	}
	var measures []func() float64
	for _, command := range commands {
		var last usage
		measures = append(measures, func() float64 { last = b.execute(command...); return last.seconds }, func() float64 { return last.megabytes })
	}
	m := sideBySide(rounds, measures...)
	ourTime, ourMemory, theirTime, theirMemory := m[0]-m[2], m[1]-m[3], m[4]-m[6], m[5]-m[7]
	name := "Reading a snapshot of " + megabytes(float64(must(os.Stat(path)).Size())/1e6)
	b.ratio(name+", time", seconds(ourTime), "`pickle.load` "+seconds(theirTime), ourTime/theirTime, 1)
	b.ratio(name+", memory", megabytes(ourMemory), "`pickle.load` "+megabytes(theirMemory), ourMemory/theirMemory, 0.5)
}

// wholeCommand times compare from start to exit, on one core and some 6 million events of Parquet.
func (b *bench) wholeCommand() {
	path := b.path("gpt2.parquet")
	b.execute(b.simulate, "convert", gpt2Path, path, "--repeat", "208")
	defer os.Remove(path)
	training := must(trace.Open(path, trace.Options{}))
	events := float64(len(requestsOf(training)))
	targets := []struct {
		policy string
		bound  float64
	}{{"tlsf", 3}, {"buddy", 3.5}, {"torch", 3}, {"bfc", 3}}
	measures := []func() float64{b.peer(training)}
	for _, target := range targets {
		measures = append(measures, b.timing("env", "GOMAXPROCS=1", b.simulate, "compare", path, "--policy", target.policy))
	}
	m := sideBySide(5, measures...)
	for i, target := range targets {
		each := m[i+1] * 1e9 / events
		b.ratio("Whole command, `"+target.policy+"`, GPT-2", nanos(each), "VMA "+nanos(m[0]), each/m[0], target.bound)
	}
}

func (b *bench) streaming() {
	var last usage
	compare := func(events int) func() float64 {
		path := b.path(fmt.Sprintf("%d.parquet", events))
		b.execute(b.simulate, "gen", fmt.Sprintf("churn:live=10000,kernel_every=0,events=%d", events), "--out", path)
		return func() float64 {
			last = b.execute(b.simulate, "compare", path, "--policy", "torch", "--policy", "tlsf", "--policy", "buddy")
			return last.seconds
		}
	}
	// A short run may fall wholly in a quiet spell, which a long one never does, so five are averaged.
	short := compare(10_000_000)
	m := sideBySide(2, func() float64 { return (short() + short() + short() + short() + short()) / 5 }, compare(100_000_000))
	b.resident("100 million events in Parquet, `compare` with three policies", last, 500)
	b.row("The same, time", seconds(m[1]), "", seconds(m[1]), "≤ 20 s", m[1] <= 20)
	b.ratio("Ten times the events", seconds(m[1]), "10 million: "+seconds(m[0]), m[1]/m[0], 11)
}

// sweepScenario has 240 runs of a quarter of a million events each.
const sweepScenario = `version = 1
repeat = 8
capacity = ["14GiB", "15GiB", "16GiB", "18GiB", "20GiB", "24GiB", "32GiB", "40GiB", "80GiB", "128GiB"]
[[trace]]
path = %q
[[policy]]
use = "torch"
max_split_size_mb = [0, 64, 128, 256, 512, 1024]
roundup_power2_divisions = [1, 4, 8, 16]
`

func (b *bench) sweep() {
	scenario := b.path("sweep.toml")
	check(safefile.WriteBytes(scenario, fmt.Appendf(nil, sweepScenario, must(filepath.Abs(gpt2Path)))))
	m := sideBySide(3, b.freshRun(scenario, "--jobs", "1"), b.freshRun(scenario, "--jobs", "2"))
	b.row("A sweep of 240 runs on two cores", seconds(m[1]), "one core: "+seconds(m[0]), fmt.Sprintf("%.2f× as fast", m[0]/m[1]), "≥ 1.8×", m[0]/m[1] >= 1.8)
}

// freshRun returns a measurement of a scenario's seconds, with no finished runs to reuse.
func (b *bench) freshRun(scenario string, flags ...string) func() float64 {
	return func() float64 {
		out := b.path("results")
		defer os.RemoveAll(out)
		return b.execute(append([]string{b.simulate, "run", scenario, "--out", out}, flags...)...).seconds
	}
}

func (b *bench) commands() {
	m := sideBySide(5, b.peer(gpt2(gpt2Rounds)), b.timing(b.simulate, "advise", gpt2Path), b.freshRun("scenarios/quickstart.toml"))
	against := func(measure string, took, millions float64) {
		peer := m[0] * millions / 1000
		b.ratio(measure, seconds(took), fmt.Sprintf("VMA for %g million events: %s", millions, seconds(peer)), took/peer, 1)
	}
	against("`advise` on GPT-2", m[1], 50)
	against("The quickstart, with plots and report", m[2], 100)
}
