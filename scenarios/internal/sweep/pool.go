package sweep

import (
	"context"
	"os"
	"sync"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// decodeBudget bounds the bytes of files that are decoded at once, since decoding takes memory in
// proportion. A larger file is decoded alone.
const decodeBudget = 512 * units.MiB

// group is the runs of one source, numbered from first, of which [next, end) are still to start.
type group struct {
	source           Source
	fileSize         units.Bytes
	first, next, end int
	traces           []*trace.Trace
}

// pool hands out the runs of a grid, and the reading of their traces, to workers.
//
// A worker reads a trace only when no run is ready. So no more traces are in memory than there
// are workers, each is read once, and it is let go when its last run ends.
type pool struct {
	settings []sim.Config
	input    trace.Options
	run      func(ctx context.Context, index int, config sim.Config) error

	lock          sync.Mutex
	changed       *sync.Cond
	unread, ready []*group
	reading       int
	readingBytes  units.Bytes
}

// runRange calls run for the runs numbered [from, to), on opts.Jobs workers. The first error
// stops the rest.
func runRange(ctx context.Context, grid *Grid, from, to int, opts Options, run func(context.Context, int, sim.Config) error) error {
	p := &pool{settings: grid.settings(), input: opts.Input, run: run}
	p.changed = sync.NewCond(&p.lock)
	first := 0
	for _, source := range grid.Sources {
		end := first + len(source.repeats())*len(p.settings)
		if g := (&group{source: source, first: first, next: max(first, from), end: min(end, to)}); g.next < g.end {
			if info, err := os.Stat(source.Path); err == nil {
				g.fileSize = units.Bytes(info.Size())
			}
			p.unread = append(p.unread, g)
		}
		first = end
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var workers sync.WaitGroup
	for range min(opts.jobs(), to-from) {
		workers.Go(func() {
			for task := p.take(ctx); task != nil; task = p.take(ctx) {
				if err := task(); err != nil {
					stop(err)
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

// take waits for something to do, and returns nil when there will be nothing more.
func (p *pool) take(ctx context.Context) func() error {
	p.lock.Lock()
	defer p.lock.Unlock()
	for ctx.Err() == nil {
		switch {
		case len(p.ready) > 0:
			return p.takeRun(ctx)
		case len(p.unread) > 0 && (p.reading == 0 || p.readingBytes+p.unread[0].fileSize <= decodeBudget):
			return p.takeRead()
		case p.reading == 0:
			return nil
		}
		p.changed.Wait()
	}
	return nil
}

func (p *pool) takeRun(ctx context.Context) func() error {
	g := p.ready[0]
	index, offset := g.next, g.next-g.first
	config := p.settings[offset%len(p.settings)]
	config.Trace = g.traces[offset/len(p.settings)]
	if g.next++; g.next == g.end {
		g.traces, p.ready = nil, p.ready[1:]
	}
	return func() error { return p.run(ctx, index, config) }
}

func (p *pool) takeRead() func() error {
	g := p.unread[0]
	p.unread = p.unread[1:]
	p.reading++
	p.readingBytes += g.fileSize
	return func() error {
		traces, err := g.source.open(p.input)
		p.lock.Lock()
		defer p.lock.Unlock()
		p.reading--
		p.readingBytes -= g.fileSize
		if err == nil {
			g.traces, p.ready = traces, append(p.ready, g)
		}
		p.changed.Broadcast()
		return err
	}
}
