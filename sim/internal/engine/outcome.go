package engine

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/driver"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// outcome is how a run has gone so far.
type outcome struct {
	// Stopped tells the feeder to go no further.
	Stopped bool
	// status and Cause are those of the first failure, or of a fault; both are empty before either.
	status   result.Status
	Cause    string
	failures int64
	// failedSize is 0 if no request failed.
	failedSize  units.Bytes
	failedEvent int64
	// critical is the fragmentation at the first failure, else at the peak of requested bytes.
	critical Fragmentation

	warnings []string
	// estimate says that the row rests on an assumption. warnedScaled spares each kernel after the
	// first the cost of wording a warning.
	estimate, warnedScaled bool
	// Repacked says that the blocks older than the history were placed afresh.
	Repacked bool
}

// Warn adds a sentence to the run's warnings, once.
func (o *outcome) Warn(text string) {
	if !slices.Contains(o.warnings, text) {
		o.warnings = append(o.warnings, text)
	}
}

// Assume warns of an assumption that makes the run's row an estimate.
func (o *outcome) Assume(text string) {
	o.estimate = true
	o.Warn(text)
}

// Fail ends a run whose policy or trace broke a rule. It panics, for Guard to recover: policies call
// back into the simulator through methods that return nothing, so no error could pass through them.
func Fail(format string, args ...any) { panic(driver.Fault(fmt.Sprintf(format, args...))) }

// refused records the failure of a request or, with a size of 0, of making the policy.
func (e *Engine) refused(size units.Bytes, err error) {
	status := result.StatusOOM
	if errors.Is(err, policies.ErrRejected) {
		status = result.StatusRejected
	} else if !errors.Is(err, hw.ErrOutOfMemory) {
		Fail("%v", err)
	}
	e.Stopped = !e.KeepGoing
	if e.failures++; e.failures == 1 {
		e.status, e.Cause, e.failedEvent, e.failedSize = status, err.Error(), e.Event, size
		e.atCritical()
	}
}

// AtPeak tells the engine that the requested bytes are at their peak, which only a feeder can know.
func (e *Engine) AtPeak() {
	if e.failures == 0 {
		e.atCritical()
	}
}

func (e *Engine) atCritical() {
	e.critical = e.MemoryMap().Fragmentation
	e.Landmark(true)
}

// Guard runs a step, and turns a fault or a policy's panic into the run's outcome.
func (e *Engine) Guard(step func()) {
	defer func() {
		var cause string
		switch value := recover().(type) {
		case nil:
			return
		case driver.Fault:
			cause = string(value)
		default:
			cause = fmt.Sprintf("panic in %s: %v", panicSite(), value)
		}
		if e.status == result.StatusError {
			return // the first fault is the one to mend
		}
		where := fmt.Sprintf("event %d", e.Event)
		if e.Event == BeforeHistory {
			where = "at the start"
		}
		e.Stopped, e.status, e.Cause = true, result.StatusError, where+": "+cause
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
