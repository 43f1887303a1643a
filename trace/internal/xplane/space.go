package xplane

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/units"
)

// Field numbers of xplane.proto.
const (
	spacePlane, spaceError, spaceWarning                               = 1, 2, 3
	planeID, planeName, planeLine                                      = 1, 2, 3
	planeEventNames, planeStatNames, planeStat                         = 4, 5, 6
	lineStart, lineEvent                                               = 3, 4
	eventName, eventOffset, eventDuration, eventStat                   = 1, 2, 3, 4
	statName, statDouble, statUint, statInt, statString, statReference = 1, 2, 3, 4, 5, 7
	entryKey, entryValue, metadataName                                 = 1, 2, 2
)

const picosPerNano = 1000

// xSpace is a profile without its events. It has planes (the host, each device), a plane has lines
// (threads, streams), and a line has events with statistics. Events name things by number, and a
// plane's tables of names follow its events, so a file is streamed twice: by readSpace, then by readEvents.
type xSpace struct {
	Planes []*xPlane
	// Notes are the profiler's own errors and warnings.
	Notes []string
}

// xPlane is the host or a device.
type xPlane struct {
	Name  string
	Stats xStats

	eventNames, statNames map[uint64]string
	lineStarts            []units.Nanos
}

// xEvent is a span or an instant.
type xEvent struct {
	Name string
	// Line numbers the event's thread or stream within the file.
	Line           int
	Time, Duration units.Nanos
	Stats          xStats
	// Offset is where the event lies in the file.
	Offset int64
}

// Detect reports whether a file begins as a profile does. Protobuf has no magic number, so this
// looks for a first plane that is named as profilers name them.
func Detect(head []byte) bool {
	f, n, err := parseHeader(head)
	if err != nil || f.number != spacePlane || f.kind != protowire.BytesType {
		return false
	}
	head = head[n:]
	if f, n, err = parseHeader(head); err == nil && f.number == planeID && f.kind == protowire.VarintType {
		head = head[n:]
		f, n, err = parseHeader(head)
	}
	if err != nil || f.number != planeName || f.kind != protowire.BytesType {
		return false
	}
	name := string(head[n:min(len(head), n+32)])
	return strings.HasPrefix(name, "/") || strings.HasPrefix(name, "Task Environment")
}

// readSpace reads all of a profile but its events. Its errors are of type *infile.Fault.
func readSpace(r io.Reader) (*xSpace, error) {
	w, space := newWire(r), &xSpace{}
	err := w.each(wholeFile, func(f field) error {
		switch f.number {
		case spacePlane:
			plane := &xPlane{}
			space.Planes = append(space.Planes, plane)
			return cmp.Or(w.countPart(), plane.read(w, f))
		case spaceError, spaceWarning:
			note, err := w.text(f)
			space.Notes = append(space.Notes, note)
			return cmp.Or(err, w.countPart())
		}
		return nil
	})
	return space, err
}

func (p *xPlane) read(w *wire, message field) error {
	err := w.each(message, func(f field) (err error) {
		switch f.number {
		case planeName:
			p.Name, err = w.text(f)
		case planeLine:
			err = p.readLineStart(w, f)
		case planeEventNames:
			err = readName(w, f, &p.eventNames)
		case planeStatNames:
			err = readName(w, f, &p.statNames)
		case planeStat:
			err = p.Stats.read(w, f)
		}
		return err
	})
	p.Stats.resolve(p.statNames)
	return err
}

func (p *xPlane) readLineStart(w *wire, line field) error {
	var start units.Nanos
	err := w.each(line, func(f field) error {
		if f.number == lineStart {
			start = units.Nanos(f.value)
		}
		return nil
	})
	p.lineStarts = append(p.lineStarts, start)
	return cmp.Or(err, w.countPart())
}

// readName reads one entry of a map from numbers to metadata, of which only the name matters.
func readName(w *wire, entry field, names *map[uint64]string) error {
	var key uint64
	var name string
	err := w.each(entry, func(f field) error {
		switch f.number {
		case entryKey:
			key = f.value
		case entryValue:
			return w.each(f, func(f field) (err error) {
				if f.number == metadataName {
					name, err = w.text(f)
				}
				return err
			})
		}
		return nil
	})
	if *names == nil {
		*names = map[uint64]string{}
	}
	(*names)[key] = name
	return err
}

var errChanged = errors.New("the file changed while it was being read")

// readEvents reads the same file again, and calls visit for the events with one of the given
// names, in file order. The event is valid only during the call. Its own errors are of type *infile.Fault.
func (s *xSpace) readEvents(r io.Reader, names []string, visit func(*xEvent) error) error {
	reader := eventReader{wire: newWire(r), visit: visit}
	planes := s.Planes
	return reader.each(wholeFile, func(f field) error {
		if f.number != spacePlane {
			return nil
		}
		if len(planes) == 0 {
			return reader.fault(errChanged)
		}
		reader.plane, planes = planes[0], planes[1:]
		if reader.wanted = reader.plane.numbersOf(names); len(reader.wanted) == 0 {
			return nil
		}
		return reader.readPlane(f)
	})
}

func (p *xPlane) numbersOf(names []string) map[uint64]string {
	numbers := map[uint64]string{}
	for number, name := range p.eventNames {
		if slices.Contains(names, name) {
			numbers[number] = name
		}
	}
	return numbers
}

type eventReader struct {
	*wire
	plane  *xPlane
	wanted map[uint64]string
	event  xEvent
	visit  func(*xEvent) error
}

func (r *eventReader) readPlane(plane field) error {
	starts := r.plane.lineStarts
	return r.each(plane, func(line field) error {
		if line.number != planeLine {
			return nil
		}
		if len(starts) == 0 {
			return r.fault(errChanged)
		}
		start := starts[0]
		starts = starts[1:]
		r.event.Line++
		return r.each(line, func(f field) error {
			if f.number != lineEvent {
				return nil
			}
			return r.readEvent(f, start)
		})
	})
}

func (r *eventReader) readEvent(message field, start units.Nanos) error {
	e := &r.event
	*e = xEvent{Name: r.wanted[0], Line: e.Line, Time: start, Stats: e.Stats[:0], Offset: r.offset}
	r.parts = 0 // The previous event's statistics are not kept, so they no longer count.
	named := false
	err := r.each(message, func(f field) error {
		switch f.number {
		case eventName:
			e.Name, named = r.wanted[f.value], true
		case eventOffset:
			e.Time = start + units.Nanos(f.value)/picosPerNano
		case eventDuration:
			e.Duration = units.Nanos(f.value) / picosPerNano
		case eventStat:
			if e.Name != "" || !named {
				return e.Stats.read(r.wire, f)
			}
		}
		return nil
	})
	if err != nil || e.Name == "" {
		return err
	}
	if start < math.MinInt64/2 || start > math.MaxInt64/2 {
		return &infile.Fault{Offset: e.Offset, Err: errors.New("the event's time is out of range")}
	}
	e.Stats.resolve(r.plane.statNames)
	return r.visit(e)
}

// xStats are the named values of a plane or an event.
type xStats []stat

type stat struct {
	key  uint64
	name string
	kind protowire.Number // the field that held the value
	bits uint64
	text string
}

func (s *xStats) read(w *wire, message field) error {
	var v stat
	err := w.each(message, func(f field) (err error) {
		switch f.number {
		case statName:
			v.key = f.value
		case statDouble, statUint, statInt, statReference:
			v.kind, v.bits = f.number, f.value
		case statString:
			v.kind = statString
			v.text, err = w.text(f)
		}
		return err
	})
	*s = append(*s, v)
	return cmp.Or(err, w.countPart())
}

// resolve looks up names, and the texts that the profiler stored once in the same table.
func (s xStats) resolve(names map[uint64]string) {
	for i := range s {
		v := &s[i]
		if v.name = names[v.key]; v.kind == statReference {
			v.kind, v.text = statString, names[v.bits]
		}
	}
}

func (s xStats) find(name string) stat {
	for i := range s {
		if s[i].name == name {
			return s[i]
		}
	}
	return stat{}
}

// Text returns a text, or "" if there is none of that name.
func (s xStats) Text(name string) string { return s.find(name).text }

// Int returns an integer. An unsigned one keeps its bits.
func (s xStats) Int(name string) (n int64, ok bool) {
	v := s.find(name)
	if v.kind == statInt || v.kind == statUint {
		return int64(v.bits), true
	}
	n, err := strconv.ParseInt(v.text, 10, 64)
	return n, err == nil
}

// Float returns a number. The profiler stores one that happens to be whole as an integer.
func (s xStats) Float(name string) (x float64, ok bool) {
	if v := s.find(name); v.kind == statDouble {
		return math.Float64frombits(v.bits), true
	}
	n, ok := s.Int(name)
	return float64(n), ok
}
