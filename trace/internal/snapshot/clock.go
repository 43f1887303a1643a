package snapshot

import (
	"sort"
	"strings"

	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// rebaseTimes turns the entries' times into nanoseconds since the first. It returns that first
// time, in microseconds since the epoch, and whether there are times at all. They come from the
// wall clock, which can be set back; the order of the entries is the true one.
func rebaseTimes(history *dump.History, oddities *input.Tally) (origin int64, timed bool) {
	const longestGap = int64(1) << 43 // microseconds: about 100 days
	var previous, now int64
	for i, e := range history.All() {
		switch gap := e.Time - previous; {
		case e.Time <= 0:
			e.Time = previous
		case !timed:
			origin, timed = e.Time, true
		case gap < 0 && gap > -int64(units.Millisecond/units.Microsecond):
			e.Time = previous // Threads read clocks that differ a little.
		case gap < 0 || gap > longestGap || now > int64(model.MaxTime)/2:
			oddities.Note("The recording's clock jumps, and no time was taken to pass there", "entry", int64(i))
		default:
			now += gap * int64(units.Microsecond)
		}
		previous, e.Time = e.Time, now
	}
	return origin, timed
}

// findPhases makes phases of the outermost record_function ranges that begin inside the history.
func findPhases(history *dump.History, origin int64, annotations []dump.Annotation) (phases []insertedEvent) {
	end, latest := history.At(history.Len()-1).Time/int64(units.Microsecond), int64(0)
	open, depth := "", 0
	for _, a := range annotations {
		at := a.Microseconds - origin
		// Only ranges with the open one's name are counted, which is enough to find its end.
		counts := depth == 0 && a.Starts && a.Name != "" || depth > 0 && a.Name == open
		if at <= 0 || at >= end || !counts {
			continue
		}
		latest = max(latest, at)
		time := latest * int64(units.Microsecond)
		phase := insertedEvent{
			before: sort.Search(history.Len(), func(i int) bool { return history.At(i).Time > time }),
			event:  model.Event{Op: model.Phase, Time: units.Nanos(time)},
		}
		if a.Starts {
			open, depth, phase.name = a.Name, depth+1, strings.ToValidUTF8(a.Name, "\ufffd")
		} else {
			depth--
		}
		if depth == 0 || depth == 1 && a.Starts {
			phases = append(phases, phase)
		}
	}
	return phases
}
