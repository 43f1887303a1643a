package calibrate

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/units"
)

// inPlace is the driver's calls as "simulate-live replay --calls" timed them, by the profile's name for
// the cost, then by the number of bits in the size. A call takes longer in a replay than in a loop of like calls.
type inPlace map[string]map[int][]replayTotal

// replayTotal sums the calls of one kind and one doubling of size in one replay.
type replayTotal struct {
	replay            string
	calls, size, time float64
}

// costOf names the cost that each of the driver's calls counts towards.
var costOf = map[string]string{
	"cuMemAlloc": "alloc", "cuMemFree": "free", "cuMemAddressReserve": "reserve",
	"cuMemCreate": "create", "cuMemUnmap": "unmap", "cuMemRelease": "release",
}

// fewestCalls is how many calls a point of a curve must rest on.
const fewestCalls = 10

func isCallLog(text []byte) bool {
	header, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	return bytes.Contains(bytes.ToLower(header), []byte("duration_ns"))
}

// addCallLog pools a log with those before it, since machines differ.
func (m *measurements) addCallLog(text []byte) error {
	const replay, call, size, duration = 0, 1, 2, 3
	rows, err := table.NewCSV(bytes.NewReader(text), []table.Column{
		{Name: "replay", Required: true}, {Name: "call", Required: true}, {Name: "bytes", Required: true}, {Name: "duration_ns", Required: true},
	})
	if err != nil {
		return fmt.Errorf("it is not the log of a replay's calls: %w", err)
	}
	defer rows.Close()
	if m.inPlace == nil {
		m.inPlace = inPlace{}
	}
	var mapped []hw.Point // the pages that wait for their cuMemSetAccess
	for rows.Next() {
		which, name, p := rows.Text(replay), rows.Text(call), hw.Point{Size: rows.Size(size), Cost: units.Nanos(rows.Int(duration))}
		if err := rows.Fault(); err != nil {
			return fmt.Errorf("row %d: %w", rows.Row(), err)
		}
		if rows.Empty(size) || rows.Empty(duration) || p.Cost < 0 || p.Cost > 3600*units.Second {
			return fmt.Errorf("row %d: a call needs its bytes, and a duration_ns from 0 to an hour", rows.Row())
		}
		switch {
		case name == "cuMemMap":
			mapped = append(mapped, p)
		case name == "cuMemSetAccess":
			for _, page := range mapped {
				m.inPlace.add("map", which, hw.Point{Size: page.Size, Cost: page.Cost + p.Cost/units.Nanos(len(mapped))})
			}
			mapped = mapped[:0]
		case costOf[name] != "":
			m.inPlace.add(costOf[name], which, p)
		}
	}
	if rows.Err() == nil && len(m.inPlace) == 0 {
		return errors.New("the log has no calls that give or take memory")
	}
	return rows.Err()
}

func (l inPlace) add(cost, replay string, p hw.Point) {
	if l[cost] == nil {
		l[cost] = map[int][]replayTotal{}
	}
	octave := bits.Len64(uint64(p.Size))
	totals := l[cost][octave]
	if len(totals) == 0 || totals[len(totals)-1].replay != replay {
		totals = append(totals, replayTotal{replay: replay})
	}
	t := &totals[len(totals)-1]
	t.calls, t.size, t.time = t.calls+1, t.size+float64(p.Size), t.time+float64(p.Cost)
	l[cost][octave] = totals
}

// curve has a point for each doubling of size with enough calls. A run pays the mean of its calls,
// but whole replays run fast or slow with the machine, so the cost is the median of the replays' means.
func (l inPlace) curve(cost string) (curve hw.Curve) {
	for _, octave := range slices.Sorted(maps.Keys(l[cost])) {
		var calls, size float64
		var means []float64
		for _, t := range l[cost][octave] {
			calls, size, means = calls+t.calls, size+t.size, append(means, t.time/t.calls)
		}
		if calls < fewestCalls {
			continue
		}
		slices.Sort(means)
		p := hw.Point{Size: units.Bytes(size / calls), Cost: nanos(means[len(means)/2])}
		if p.Size > units.MiB {
			p.Size = p.Size.RoundDown(units.MiB)
		}
		curve = append(curve, p)
	}
	return curve
}

// preferInPlace returns a cost as replays measured it, if they did. Loops then supply only the sizes
// that replays did not come near.
func (m *measurements) preferInPlace(cost, what string, looped hw.Curve) (key, source string, _ hw.Curve) {
	curve := m.inPlace.curve(cost)
	if len(curve) == 0 {
		return cost, what, looped
	}
	least, most := curve[0].Size, curve[len(curve)-1].Size
	below := slices.DeleteFunc(slices.Clone(looped), func(p hw.Point) bool { return p.Size > least/2 })
	above := slices.DeleteFunc(looped, func(p hw.Point) bool { return p.Size/2 < most })
	return cost, what + ", timed in replays", slices.Concat(below, curve, above)
}
