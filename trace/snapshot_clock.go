package trace

import (
	"sort"
	"strings"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// setClock turns the entries' times into nanoseconds since the first. They come from the wall
// clock, which can be set back; the order of the list is the true one.
func (s *snapshot) setClock() {
	const longestGap = int64(1) << 43 // microseconds: about 100 days
	var previous, now int64
	for i := range s.history.length {
		e := s.history.at(i)
		switch gap := e.time - previous; {
		case e.time <= 0:
			e.time = previous
		case !s.timed:
			s.timed, s.origin, s.header.Clock = true, e.time, HostClock
		case gap < 0 && gap > -int64(units.Millisecond/units.Microsecond):
			e.time = previous // Threads read clocks that differ a little.
		case gap < 0 || gap > longestGap || now > int64(model.MaxTime)/2:
			s.oddities.Note("The recording's clock jumps, and no time was taken to pass there", "entry", int64(i))
		default:
			now += gap * int64(units.Microsecond)
		}
		previous, e.time = e.time, now
	}
}

// markPhases makes phases of the outermost record_function ranges that begin inside the history.
func (s *snapshot) markPhases(f *snapshotFile, device int) {
	if !s.timed {
		return
	}
	end, previous := s.history.at(s.history.length-1).time/int64(units.Microsecond), int64(0)
	open, depth := "", 0
	for _, annotation := range f.Items(f.Get(f.Root, "external_annotations")) {
		at, _ := f.Int(f.Get(annotation, "time_us"))
		name, begins := f.Text(f.Get(annotation, "name")), f.Text(f.Get(annotation, "stage")) == "START"
		on, _ := f.deviceOf(annotation)
		at -= s.origin
		inHistory := on == device && at > 0 && at < end
		// Only ranges of the open one's name are counted, which is enough to find its end.
		counts := depth == 0 && begins && name != "" || depth > 0 && name == open
		if !inHistory || !counts {
			continue
		}
		previous = max(previous, at)
		time := previous * int64(units.Microsecond)
		phase := insertedEvent{
			before: sort.Search(s.history.length, func(i int) bool { return s.history.at(i).time > time }),
			event:  Event{Op: Phase, Time: units.Nanos(time)},
		}
		if begins {
			open, depth, phase.phase = name, depth+1, strings.ToValidUTF8(name, "\ufffd")
		} else {
			depth--
		}
		if depth == 0 || depth == 1 && begins {
			s.inserted = append(s.inserted, phase)
		}
	}
}
