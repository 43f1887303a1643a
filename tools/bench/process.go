//go:build unix

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/trace"
)

// usage is what a process took.
type usage struct {
	seconds, megabytes float64
	output             string
}

// measureVariable makes this program a thin parent that reports its child's memory. On Linux a
// child's peak starts at its parent's size, so the benchmark, which is large, cannot be that parent.
const measureVariable = "ALLOCSIM_BENCH_MEASURE"

func init() {
	if os.Getenv(measureVariable) == "" {
		return
	}
	child := exec.Command(os.Args[1], os.Args[2:]...)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	began := time.Now()
	if err := child.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	resident := child.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		resident *= 1024
	}
	fmt.Printf("\n%d %d", time.Since(began).Nanoseconds(), resident)
	os.Exit(0)
}

func (b *bench) execute(command ...string) usage {
	var stderr bytes.Buffer
	parent := exec.CommandContext(b.ctx, must(os.Executable()), command...)
	parent.Env, parent.Stderr = append(os.Environ(), measureVariable+"=1"), &stderr
	output, err := parent.Output()
	if err != nil {
		check(fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, &stderr))
	}
	last := bytes.LastIndexByte(output, '\n')
	var nanos, resident float64
	must(fmt.Sscan(string(output[last:]), &nanos, &resident))
	return usage{seconds: nanos / 1e9, megabytes: resident / 1e6, output: string(output[:last])}
}

// timing returns a measurement of a command's seconds.
func (b *bench) timing(command ...string) func() float64 {
	return func() float64 { return b.execute(command...).seconds }
}

// peer returns a measurement of Vulkan Memory Allocator's nanoseconds per event on a trace.
func (b *bench) peer(t *trace.Trace) func() float64 {
	if b.peerBinary == "" {
		b.peerBinary = b.path("vma_replay")
		b.execute("g++", "-O2", "-DNDEBUG", "-std=c++17", "-I"+b.vma, "tools/bench/peers/vma_replay.cc", "-o", b.peerBinary)
	}
	var rows bytes.Buffer
	for _, e := range requestsOf(t) {
		fmt.Fprintf(&rows, "%v,%d,%d\n", e.op, e.slot, int64(e.size))
	}
	path := b.path(t.Hash + ".csv")
	check(safefile.WriteBytes(path, rows.Bytes()))
	return func() float64 {
		return must(strconv.ParseFloat(strings.TrimSpace(b.execute(b.peerBinary, path).output), 64))
	}
}
