package capacity

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// HasUnsizedFailure reports whether a recording shows that a request failed, but not its size, as
// a JAX profile does. Its events then lack the request.
func HasUnsizedFailure(t *trace.Trace) bool { return t.Recorded.OOM != nil && t.Summary.Failures == 0 }

// CaughtFailures counts the failed requests after which the job went on allocating.
func CaughtFailures(t *trace.Trace) (caught int64, _ error) {
	var failures int64
	for batch, err := range t.Batches() {
		if err != nil {
			return 0, err
		}
		for i := range batch.Events {
			if e := &batch.Events[i]; e.Failed {
				failures++
			} else if e.Op == trace.Alloc {
				caught = failures
			}
		}
	}
	return caught, nil
}

// EndAtFailure cuts a trace at its recorded failure, and adds that as a request if size is above 0.
func EndAtFailure(t *trace.Trace, size units.Bytes) (*trace.Trace, error) {
	if !HasUnsizedFailure(t) {
		return nil, hint.Errorf("%s gives the size of a failed request that a recording shows without one, and this recording has none such", hint.Request)
	}
	header, at := t.Header, t.Recorded.OOM.Time
	header.Hash = fmt.Sprintf("%s+%d", t.Hash, int64(size))
	return trace.New(&header, func(yield func(*trace.Batch, error) bool) {
		last := t.Summary.FirstTime
		for batch, err := range t.Batches() {
			if err != nil {
				yield(nil, err)
				return
			}
			kept := *batch
			cut := slices.IndexFunc(batch.Events, func(e trace.Event) bool { return at > 0 && e.Time > at })
			if cut >= 0 {
				kept.Events, kept.IDs = batch.Events[:cut], batch.IDs[:min(cut, len(batch.IDs))]
			}
			if len(kept.Events) > 0 {
				last = kept.Events[len(kept.Events)-1].Time
			}
			if !yield(&kept, nil) {
				return
			}
			if cut >= 0 {
				break
			}
		}
		if size > 0 {
			yield(&trace.Batch{Events: []trace.Event{{Op: trace.Alloc, Time: last, Size: size, Slot: trace.Slot(t.Summary.Slots), Failed: true}}}, nil)
		}
	})
}
