package sim

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/driver"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// outcome is how a run has gone so far.
type outcome struct {
	stopped  bool
	failures int64
	// status and cause are those of the first failure, or of a fault; status is empty before either.
	status result.Status
	cause  string
	// failedSize is 0 if no request failed.
	failedSize  units.Bytes
	failedEvent int64
	// critical is the fragmentation at the first failure, else at the peak of requested bytes.
	critical fragmentation
	// onCritical, if set, is called right after each survey that sets critical.
	onCritical func()
}

// refused records the failure of a request, or with none, of making the policy.
func (r *replay) refused(request *policies.Request, err error) {
	status := result.StatusOOM
	if errors.Is(err, policies.ErrRejected) {
		status = result.StatusRejected
	} else if !errors.Is(err, hw.ErrOutOfMemory) {
		fail("%v", err)
	}
	o := &r.outcome
	o.stopped = !r.KeepGoing
	if o.failures++; o.failures > 1 {
		return
	}
	o.status, o.cause, o.failedEvent = status, err.Error(), r.event
	if request != nil {
		o.failedSize = request.Size
	}
	r.atCritical()
}

func (r *replay) atPeak() {
	if r.outcome.failures == 0 {
		r.atCritical()
	}
}

func (r *replay) atCritical() {
	r.outcome.critical = r.survey()
	if r.outcome.onCritical != nil {
		r.outcome.onCritical()
	}
	if r.timeline != nil {
		r.endStretch(r.event+1, true)
	}
}

// guard runs a step, and turns a fault or a policy's panic into the run's outcome.
func (r *replay) guard(step func()) {
	defer func() {
		var cause string
		switch value := recover().(type) {
		case nil:
			return
		case fault:
			cause = string(value)
		case driver.Fault:
			cause = string(value)
		default:
			cause = fmt.Sprintf("panic in %s: %v", panicSite(), value)
		}
		if r.outcome.status == result.StatusError {
			return // the first fault is the one to mend
		}
		where := fmt.Sprintf("event %d", r.event)
		if r.event == beforeHistory {
			where = "at the start"
		}
		r.outcome.stopped, r.outcome.status, r.outcome.cause = true, result.StatusError, where+": "+cause
	}()
	step()
}

// panicSite names the function that panicked. It must be called by the deferred function.
func panicSite() string {
	const skipped = 3 // runtime.Callers, this function and its caller
	counters := make([]uintptr, 16)
	frames := runtime.CallersFrames(counters[:runtime.Callers(skipped, counters)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/runtime") {
			return fmt.Sprintf("%s, line %d", frame.Function, frame.Line)
		}
	}
}
