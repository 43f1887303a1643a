package planner

import (
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Peak is the first piece of work during which the most bytes are live.
type Peak struct {
	Work  string
	Bytes units.Bytes
	// Live are the requests whose blocks are live, by ordinal.
	Live []int
}

// PeakOf returns the peak of a trace, or nil if no block is live during any work.
func PeakOf(t *trace.Trace) (*Peak, error) {
	var peak Peak
	var position int64
	w := newWalker(t, 1, false)
	w.onWork = func(work *trace.Work) {
		if w.live > peak.Bytes {
			peak.Work, peak.Bytes, position = work.Name, w.live, int64(len(w.times))
		}
	}
	if err := w.walk(); err != nil || peak.Bytes == 0 {
		return nil, err
	}
	for i, b := range w.buffers {
		if b.Lower < position && position <= b.Upper {
			peak.Live = append(peak.Live, i)
		}
	}
	return &peak, nil
}
