package engine

import (
	"math"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// launchDepth is how many pieces of work the host can have queued before a launch waits, as on CUDA.
const launchDepth = 1024

// Horizon is the latest time a run may reach, about 146 years: sums of times cannot overflow below it.
const Horizon = never / 2

// clock keeps the timelines of the host, each stream and the copy engine, all from 0.
//
// Requests keep the feeder's order; the clock only prices them. Whatever the allocator costs delays
// all that follows.
type clock struct {
	host units.Nanos
	// stall is the part of host that went on driver calls, copies and waits for the allocator's sake.
	stall units.Nanos
	// frozen makes calls free of charge, while a starting state is built.
	frozen bool

	timers  queue[func()]
	streams map[trace.Stream]units.Nanos
	// deviceIdle is when the last queued work ends.
	deviceIdle units.Nanos
	// launched is a ring of the end times of the latest work.
	launched []units.Nanos
	launches int
	// copying lists when the copy engine is busy, in order, with gaps between the spans.
	copying []span
}

// span is a half-open stretch of time.
type span struct{ start, end units.Nanos }

// runTimers runs each timer that falls due within length, at its time, and returns the length
// left. A timer that stalls the host delays those after it.
func (c *clock) runTimers(length units.Nanos) units.Nanos {
	for c.timers.next()-c.host <= length {
		step := max(c.timers.next()-c.host, 0)
		c.host += step
		length -= step
		c.timers.pop()()
	}
	return length
}

// waitUntil lets the host wait on the program's own account. Timers do not delay its end.
func (c *clock) waitUntil(end units.Nanos) {
	for c.timers.next() <= end {
		c.host = max(c.host, c.timers.next())
		c.timers.pop()()
	}
	c.host = max(c.host, end)
}

// Stall keeps the host busy for the allocator.
func (c *clock) Stall(length units.Nanos) {
	if c.frozen {
		return
	}
	c.host = after(c.host, length)
	c.stall += length
}

// after returns when something that begins at start ends, or ends the run if that is past the Horizon.
func after(start, length units.Nanos) units.Nanos {
	if length < 0 || length > Horizon-start {
		Fail("the modelled time passes %v", Horizon)
	}
	return start + length
}

// Drain stalls the host until the device is idle.
func (c *clock) Drain() { c.stallUntil(c.deviceIdle) }

func (c *clock) stallUntil(end units.Nanos) { c.Stall(max(end-c.host, 0)) }

// launch queues work on a stream. It takes at least length, and needs the memory to itself for
// memoryTime of that, which it cannot have while the copy engine runs.
func (c *clock) launch(stream trace.Stream, length, memoryTime units.Nanos) span {
	if c.launched == nil {
		c.launched, c.streams = make([]units.Nanos, launchDepth), map[trace.Stream]units.Nanos{}
	}
	oldest := &c.launched[c.launches%launchDepth]
	c.waitUntil(*oldest)
	start := max(c.host, c.streams[stream])
	end := max(after(start, length), c.memoryServed(start, memoryTime))
	c.streams[stream], *oldest = end, end
	c.deviceIdle = max(c.deviceIdle, end)
	c.launches++
	return span{start: start, end: end}
}

// holdStream lets no later work of a stream start before some queued work's end, and returns the delay that this adds.
func (c *clock) holdStream(stream trace.Stream, until units.Nanos) units.Nanos {
	delay := max(until-max(c.host, c.streams[stream]), 0)
	if delay > 0 {
		c.streams[stream] = until
	}
	return delay
}

// memoryServed returns when the memory has been free of copies for length since start.
func (c *clock) memoryServed(start, length units.Nanos) units.Nanos {
	for _, busy := range c.copying {
		if start+length <= busy.start || length == 0 {
			break
		}
		if busy.end > start {
			length -= max(busy.start-start, 0)
			start = busy.end
		}
	}
	return start + length
}

// startCopy queues a background copy. It starts after the work already queued, which may write
// the block, and competes with the work that follows.
func (c *clock) startCopy(length units.Nanos) span {
	for len(c.copying) > 0 && c.copying[0].end <= c.host {
		c.copying = c.copying[1:]
	}
	start := max(c.host, c.deviceIdle)
	if last := len(c.copying) - 1; last >= 0 && c.copying[last].end >= start {
		start = c.copying[last].end
		c.copying[last].end = after(start, length)
	} else {
		c.copying = append(c.copying, span{start: start, end: after(start, length)})
	}
	return span{start: start, end: start + length}
}

// copyStopped stalls the host for a copy that needs the device and the copy engine idle.
func (c *clock) copyStopped(length units.Nanos) span {
	c.Drain()
	if len(c.copying) > 0 {
		c.stallUntil(c.copying[len(c.copying)-1].end)
	}
	start := c.host
	c.Stall(length)
	return span{start: start, end: c.host}
}

// never is later than any time in a run.
const never = units.Nanos(math.MaxInt64)

// queue holds scheduled items in a total order: by time, then by when they were added.
// It is a binary heap of its own because container/heap boxes every item.
type queue[T any] struct {
	heap  []scheduled[T]
	added int64
}

type scheduled[T any] struct {
	at    units.Nanos
	order int64
	item  T
}

// next returns the time of the first item, or never.
func (q *queue[T]) next() units.Nanos {
	if len(q.heap) == 0 {
		return never
	}
	return q.heap[0].at
}

func (q *queue[T]) push(at units.Nanos, item T) {
	q.added++
	q.heap = append(q.heap, scheduled[T]{at: at, order: q.added, item: item})
	for i := len(q.heap) - 1; i > 0 && q.before(i, (i-1)/2); i = (i - 1) / 2 {
		q.swap(i, (i-1)/2)
	}
}

// pop removes the first item; the queue must not be empty.
func (q *queue[T]) pop() T {
	item, last := q.heap[0].item, len(q.heap)-1
	q.heap[0], q.heap[last] = q.heap[last], scheduled[T]{}
	q.heap = q.heap[:last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < last && q.before(child+1, child) {
			child++
		}
		if child >= last || q.before(i, child) {
			return item
		}
		q.swap(i, child)
		i = child
	}
}

func (q *queue[T]) before(i, j int) bool {
	a, b := &q.heap[i], &q.heap[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (q *queue[T]) swap(i, j int) { q.heap[i], q.heap[j] = q.heap[j], q.heap[i] }
