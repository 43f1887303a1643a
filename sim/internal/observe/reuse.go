package observe

import (
	"github.com/allocsim/allocsim/internal/lastuse"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// reuseChecker is the part of the checker that tests who may have freed memory, and when. It goes
// by what it sees placed and queued, and reads nothing that the engine keeps to enforce these rules.
type reuseChecker struct {
	now     func() units.Nanos
	streams map[trace.Stream]*checkedStream
	// listed has the same streams in order of first use, so that a finding is always the same.
	listed []*checkedStream
	owners lastuse.Map[owner]
	// lives counts how often each private pool was let go.
	lives map[trace.Pool]int
}

type checkedStream struct {
	id trace.Stream
	// busyUntil is the end of its queued work, and busy what was freed under that work, oldest first.
	busyUntil units.Nanos
	busy      []hazard
	// awaited is the latest of other streams' hazards that its blocks lie on, and heir that block's request.
	awaited hazard
	heir    int64
}

// hazard is the place of a freed block that its stream may use until a time.
type hazard struct {
	units.Extent
	ordinal int64
	stream  trace.Stream
	until   units.Nanos
}

// owner is a private pool, in one of its lives.
type owner struct {
	pool trace.Pool
	life int
}

func newReuseChecker(e *engine.Engine) *reuseChecker {
	c := &reuseChecker{now: e.Now, streams: map[trace.Stream]*checkedStream{}, lives: map[trace.Pool]int{}}
	e.OnStreams = append(e.OnStreams, c.queued)
	e.OnPoolEnds = append(e.OnPoolEnds, func(pool trace.Pool) { c.lives[pool]++ })
	return c
}

func (c *reuseChecker) stream(id trace.Stream) *checkedStream {
	s := c.streams[id]
	if s == nil {
		s = &checkedStream{id: id}
		c.streams[id], c.listed = s, append(c.listed, s)
	}
	return s
}

// own tests that a block, or the destination of its move, lies in no other pool's memory.
func (c *reuseChecker) own(b *checkedBlock, extent units.Extent) {
	c.owners.Take(extent, func(part units.Extent, o owner) {
		if o.pool != b.pool && o.life == c.lives[o.pool] {
			engine.Fail("check: the block of request %d at %v takes %v from private pool %d, which has not been let go", b.ordinal, extent, part, o.pool)
		}
	})
	if b.pool != 0 {
		c.owners.Set(extent, owner{pool: b.pool, life: c.lives[b.pool]})
	}
}

// left notes that a block is gone from an extent.
func (c *reuseChecker) left(b *checkedBlock, extent units.Extent) {
	if s := c.stream(b.stream); s.busyUntil > c.now() {
		s.busy = append(s.busy, hazard{Extent: extent, ordinal: b.ordinal, stream: s.id, until: s.busyUntil})
	}
}

// follow notes the work that a block's stream must come after, now that the block lies in an extent.
func (c *reuseChecker) follow(b *checkedBlock, extent units.Extent) {
	own := c.stream(b.stream)
	for _, s := range c.listed {
		for len(s.busy) > 0 && s.busy[0].until <= c.now() {
			s.busy = s.busy[1:]
		}
		for i := len(s.busy) - 1; s != own && i >= 0 && s.busy[i].until > own.awaited.until; i-- {
			if h := s.busy[i]; h.Address < extent.End() && extent.Address < h.End() {
				own.awaited, own.heir = h, b.ordinal
			}
		}
	}
}

func (c *reuseChecker) queued(stream trace.Stream, start, end units.Nanos) {
	s := c.stream(stream)
	if h := s.awaited; start < h.until {
		engine.Fail("check: stream %d starts work at %v, but its block of request %d lies where stream %d may use that of request %d until %v",
			stream, start, s.heir, h.stream, h.ordinal, h.until)
	}
	s.busyUntil = end
}
