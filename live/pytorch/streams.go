package pytorch

import (
	"math"

	"github.com/allocsim/allocsim/internal/lastuse"
	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/live/internal/memory"
	"github.com/allocsim/allocsim/units"
)

// handovers makes reuse across streams safe. Work that is queued on a freed block's stream may still
// use it, so another stream that gets any of its bytes first waits for that work. The host does not.
type handovers struct {
	gpu     *cuda.Device
	streams map[cuda.Stream]*stream
	// last is kept only from the second stream on.
	last lastuse.Map[use]
}

type stream struct {
	id cuda.Stream
	// frees counts the blocks that the stream has freed, and marked is that count when event was last
	// recorded. Waiting for event thus makes the first marked blocks safe to reuse.
	frees, marked int64
	event         cuda.Event
	// awaited is how many frees of each other stream this one has waited for.
	awaited map[*stream]int64
}

// use is the last use of some bytes: the stream that freed them, and its count of frees at that time.
type use struct {
	stream *stream
	free   int64
}

// stream returns what is known of a stream, which may be new.
func (h *handovers) stream(id cuda.Stream) *stream {
	if s := h.streams[id]; s != nil {
		return s
	}
	if len(h.streams) == 1 {
		for _, first := range h.streams {
			h.last.Set(units.Extent{Size: math.MaxInt64}, use{first, first.frees})
		}
	}
	h.streams[id] = &stream{id: id, awaited: map[*stream]int64{}}
	return h.streams[id]
}

// leave records that a stream has freed a block.
func (h *handovers) leave(s *stream, extent units.Extent) {
	if s.frees++; len(h.streams) == 1 {
		return
	}
	h.last.Set(extent, use{s, s.frees})
	// A side stream is marked at once, so that nobody waits for the long transfers that it starts later.
	// The default stream frees most blocks and mostly reuses them itself, so it is marked on demand.
	if s.id != 0 {
		h.mark(s)
	}
}

// take holds back a stream until the others have finished with a block's bytes.
func (h *handovers) take(s *stream, extent units.Extent) {
	h.last.Take(extent, func(_ units.Extent, u use) {
		if u.stream == s || u.free <= s.awaited[u.stream] {
			return
		}
		if u.free > u.stream.marked {
			h.mark(u.stream)
		}
		memory.Must(h.gpu.Follow(s.id, u.stream.event))
		s.awaited[u.stream] = u.stream.marked
	})
}

func (h *handovers) mark(s *stream) {
	var err error
	if s.marked = s.frees; s.event == 0 {
		s.event, err = h.gpu.Mark(s.id)
	} else {
		err = h.gpu.MarkAgain(s.event, s.id)
	}
	memory.Must(err)
}
