package sweep

import (
	"context"
	"sync"

	"github.com/allocsim/allocsim/units"
)

// decodeBudget bounds the bytes of files that are decoded at once, since decoding takes memory in
// proportion. A larger file is decoded alone.
const decodeBudget = 512 * units.MiB

// group is a batch whose jobs are numbered from first, and of which [next, end) are still to start.
type group struct {
	batch
	first, next, end int
	// jobAt holds the input, from when it is read until the last job has started.
	jobAt func(int) job
}

// pool hands out jobs, and the reading of their inputs, to workers.
//
// A worker reads an input only when no job is ready. So no more inputs are in memory than there
// are workers, each is read once, and it is let go when its last job ends.
type pool struct {
	run func(ctx context.Context, index int, j job) error

	lock          sync.Mutex
	changed       *sync.Cond
	unread, ready []*group
	reading       int
	readingBytes  units.Bytes
}

// runRange calls run for the jobs numbered [from, to). The first error stops the others.
func runRange(ctx context.Context, batches []batch, from, to, workerCount int, run func(context.Context, int, job) error) error {
	p := &pool{run: run}
	p.changed = sync.NewCond(&p.lock)
	first := 0
	for _, b := range batches {
		if g := (&group{batch: b, first: first, next: max(first, from), end: min(first+b.jobs, to)}); g.next < g.end {
			p.unread = append(p.unread, g)
		}
		first += b.jobs
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var workers sync.WaitGroup
	for range min(workerCount, to-from) {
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
			return p.takeRead(ctx)
		case p.reading == 0:
			return nil
		}
		p.changed.Wait()
	}
	return nil
}

func (p *pool) takeRun(ctx context.Context) func() error {
	g := p.ready[0]
	index, j := g.next, g.jobAt(g.next-g.first)
	if g.next++; g.next == g.end {
		g.jobAt, p.ready = nil, p.ready[1:]
	}
	return func() error { return p.run(ctx, index, j) }
}

func (p *pool) takeRead(ctx context.Context) func() error {
	g := p.unread[0]
	p.unread = p.unread[1:]
	p.reading++
	p.readingBytes += g.fileSize
	return func() error {
		jobAt, err := g.read(ctx)
		p.lock.Lock()
		defer p.lock.Unlock()
		p.reading--
		p.readingBytes -= g.fileSize
		if err == nil {
			g.jobAt, p.ready = jobAt, append(p.ready, g)
		}
		p.changed.Broadcast()
		return err
	}
}
