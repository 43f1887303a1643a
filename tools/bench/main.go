//go:build unix

// Command bench measures allocsim's speed and memory beside its peers, in one run, and prints the
// table of docs/performance.md. Run it from the root of the repository, on a quiet machine:
//
//	go run ./tools/bench -vma DIR
//
// It needs g++, python3, the Vulkan headers, and in DIR, Vulkan Memory Allocator's vk_mem_alloc.h.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
)

// bench holds what the measurements share.
type bench struct {
	ctx        context.Context
	work, vma  string
	mooncake   string
	simulate   string
	peerBinary string
	missed     int
}

var sections = []struct {
	name    string
	measure func(*bench)
}{
	{"replay", (*bench).replay},
	{"process", (*bench).wholeCommand},
	{"live", (*bench).liveBlocks},
	{"scaling", (*bench).scaling},
	{"snapshot", (*bench).snapshots},
	{"stream", (*bench).streaming},
	{"sweep", (*bench).sweep},
	{"commands", (*bench).commands},
	{"kv", (*bench).kvCache},
}

// failure is the panic value that ends the program, after its scratch files have been removed.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	log.SetFlags(0)
	vma := flag.String("vma", "/usr/include", "the folder that holds vk_mem_alloc.h")
	only := flag.String("only", "", "run only the sections that match: replay, process, live, scaling, snapshot, stream, sweep, commands, kv")
	mooncake := flag.String("mooncake", "../shared/public/requests/mooncake-conversation.jsonl.zst", "Mooncake's conversation trace")
	flag.Parse()
	if err := run(*vma, *mooncake, *only); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(vma, mooncake, only string) (err error) {
	defer func() {
		if value := recover(); value != nil {
			f, ours := value.(failure)
			if !ours {
				panic(value)
			}
			err = f.error
		}
	}()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	wanted := must(regexp.Compile(only))
	b := &bench{ctx: ctx, vma: vma, mooncake: mooncake, work: must(os.MkdirTemp("", "allocsim-bench"))}
	defer os.RemoveAll(b.work)
	b.simulate = b.path("simulate")
	b.execute("go", "build", "-o", b.simulate, "./cmd/simulate")

	fmt.Printf("%s, %s/%s, %d cores\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fmt.Println("| Measure | Measured | Against | Result | Target |\n|---|---|---|---|---|")
	for _, section := range sections {
		if wanted.MatchString(section.name) {
			section.measure(b)
		}
	}
	fmt.Printf("\nTargets missed: %d\n", b.missed)
	return nil
}

func (b *bench) path(name string) string { return filepath.Join(b.work, name) }

// ratio prints a row whose result must be at most a bound.
func (b *bench) ratio(measure, measured, against string, ratio, bound float64) {
	b.row(measure, measured, against, fmt.Sprintf("%.2f×", ratio), fmt.Sprintf("≤ %g×", bound), ratio <= bound)
}

func (b *bench) row(measure, measured, against, result, target string, met bool) {
	if !met {
		b.missed++
		target += ", **missed**"
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", measure, measured, against, result, target)
}

// sideBySide takes each measurement in turn, several times over, and returns the least of each.
// A virtual machine's neighbours slow it by half for seconds on end, and they only ever add time.
func sideBySide(rounds int, measures ...func() float64) []float64 {
	least := slices.Repeat([]float64{math.Inf(1)}, len(measures))
	for range rounds {
		for i, measure := range measures {
			least[i] = min(least[i], measure())
		}
	}
	return least
}

// asThePeerDoes returns a measurement that is the median of seven, like the peer's own.
func asThePeerDoes(measure func() float64) func() float64 {
	return func() float64 {
		var samples [7]float64
		for i := range samples {
			samples[i] = measure()
		}
		slices.Sort(samples[:])
		return samples[len(samples)/2]
	}
}
