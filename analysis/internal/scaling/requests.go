package scaling

import (
	"cmp"
	"fmt"

	"github.com/allocsim/allocsim/internal/replayable"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// request is what the pairing knows of one block.
type request struct {
	size units.Bytes
	// scratch marks a block that is freed before the next is requested, as a kernel's workspace is.
	scratch bool
}

// recording is a run of the job at one scale.
type recording struct {
	*trace.Trace
	scale int
	// start are the blocks that were live when the history began, and history those requested in it.
	start, history []request
	// savedBy gives, for each request of the history that restores a saved block, the request that made that block.
	savedBy map[int]int
}

func (r *recording) label() string { return fmt.Sprintf("%d=%s", r.scale, cmp.Or(r.Path, r.Name)) }

// isRequest reports whether an event begins a block that the job used.
func isRequest(e *trace.Event) bool { return e.Op == trace.Alloc && !e.Failed || e.Op == trace.Reserve }

func readRecording(scale int, t *trace.Trace) (*recording, error) {
	r := &recording{Trace: t, scale: scale, savedBy: map[int]int{}}
	if scale < 1 || scale > mostScale {
		return nil, fmt.Errorf("%s: the size must be between 1 and %d", r.label(), mostScale)
	}
	if err := replayable.Check(t); err != nil {
		return nil, err
	}
	for _, block := range t.Start.Blocks {
		r.start = append(r.start, request{size: block.Size})
	}
	newest, saved := trace.Slot(-1), map[units.Extent]int{}
	endsInFailure := t.Recorded.OOM != nil && t.Summary.Failures == 0
	for batch, err := range t.Batches() {
		if err != nil {
			return nil, err
		}
		for i := range batch.Events {
			switch e := &batch.Events[i]; {
			case e.Failed:
				endsInFailure = true
			case isRequest(e):
				if place := (units.Extent{Address: e.Address, Size: e.Size}); e.Place == model.Saved {
					saved[place] = len(r.history)
				} else if origin, found := saved[place]; found && e.Place == model.Restored {
					r.savedBy[len(r.history)] = origin
				}
				r.history, newest = append(r.history, request{size: e.Size}), e.Slot
				endsInFailure = endsInFailure && t.Summary.Failures == 0
			case e.Op == trace.Free && e.Slot == newest:
				r.history[len(r.history)-1].scratch = true
			}
		}
	}
	if endsInFailure {
		return nil, fmt.Errorf("%s ran out of memory, so it lacks the rest of the job: record a smaller size, at which the job completes", r.label())
	}
	return r, nil
}
