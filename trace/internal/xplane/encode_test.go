package xplane

import (
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// testStats maps names to values of type int, int64, uint64, float64 or string.
type testStats map[string]any

// testEvent is a span or an instant, in nanoseconds from the start of its line.
type testEvent struct {
	Name           string
	Time, Duration int64
	Stats          testStats
}

// testLine is a thread.
type testLine struct {
	Start  int64
	Events []testEvent
}

// testPlane is the host or a device.
type testPlane struct {
	Name  string
	Stats testStats
	Lines []testLine
}

// encode returns the file of the planes.
func encode(planes ...testPlane) []byte {
	var space []byte
	for _, plane := range planes {
		space = message(space, 1, encodePlane(plane))
	}
	return space
}

type names []string

func (n *names) number(name string) uint64 {
	if !slices.Contains(*n, name) {
		*n = append(*n, name)
	}
	return uint64(slices.Index(*n, name) + 1)
}

func (n *names) append(to []byte, field protowire.Number) []byte {
	for i, name := range *n {
		metadata := message(number(nil, 1, uint64(i+1)), 2, []byte(name))
		to = message(to, field, message(number(nil, 1, uint64(i+1)), 2, metadata))
	}
	return to
}

func encodePlane(plane testPlane) []byte {
	var eventNames, statNames names
	out := message(nil, 2, []byte(plane.Name))
	for _, line := range plane.Lines {
		body := number(nil, 3, uint64(line.Start))
		for _, e := range line.Events {
			event := number(number(number(nil, 1, eventNames.number(e.Name)), 2, uint64(e.Time*1000)), 3, uint64(e.Duration*1000))
			body = message(body, 4, appendStats(event, 4, e.Stats, &statNames))
		}
		out = message(out, 3, body)
	}
	stats := appendStats(nil, 6, plane.Stats, &statNames)
	return append(statNames.append(eventNames.append(out, 4), 5), stats...)
}

func appendStats(to []byte, field protowire.Number, stats testStats, table *names) []byte {
	for _, name := range slices.Sorted(maps.Keys(stats)) {
		stat := number(nil, 1, table.number(name))
		switch v := stats[name].(type) {
		case float64:
			stat = protowire.AppendFixed64(protowire.AppendTag(stat, 2, protowire.Fixed64Type), math.Float64bits(v))
		case uint64:
			stat = number(stat, 3, v)
		case int:
			stat = number(stat, 4, uint64(v))
		case int64:
			stat = number(stat, 4, uint64(v))
		case string:
			if field == 6 { // a plane's texts are inline, an event's are references
				stat = message(stat, 5, []byte(v))
			} else {
				stat = number(stat, 7, table.number(v))
			}
		default:
			panic("a statistic of an unknown type: " + name)
		}
		to = message(to, field, stat)
	}
	return to
}

func number(to []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(to, field, protowire.VarintType), value)
}

func message(to []byte, field protowire.Number, body []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(to, field, protowire.BytesType), body)
}
