package calibrate

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/units"
)

// inPlace is the driver's calls as "simulate-live replay --calls" timed them, by the profile's name for
// the cost, then by the number of bits in the size. A call takes longer in a replay than in a loop of like calls.
type inPlace map[string]map[int][]replayTotal

// replayTotal sums the calls of one kind and one doubling of size in one replay.
type replayTotal struct {
	replay            int64
	calls, size, time float64
}

// costOf names the cost that each of the driver's calls counts towards, by the call's name in small letters.
var costOf = map[string]string{
	"cumemalloc": "alloc", "cumemfree": "free", "cumemaddressreserve": "reserve",
	"cumemcreate": "create", "cumemunmap": "unmap", "cumemrelease": "release",
}

// callName matches the calls of the driver and the policy, also those that count towards no cost.
var callName = regexp.MustCompile(`^(cu[a-z0-9]+|policy_[a-z]+)$`)

// callLogVersion is the newest that is read. A log without the column is of version 1.
const callLogVersion = 1

const (
	callReplay = iota
	callCalled
	callBytes
	callDuration
	callVersion
)

var callColumns = []table.Column{
	callReplay: {Name: "replay", Required: true}, callCalled: {Name: "call", Required: true}, callBytes: {Name: "bytes", Required: true},
	callDuration: {Name: "duration_ns", Required: true}, callVersion: {Name: "version"},
}

// fewestCalls is how many calls a point of a curve must rest on.
const fewestCalls = 10

// isCallLog asks for more columns than the one that driver_costs.cu prints too.
func isCallLog(data []byte) bool {
	return table.Sniff(data[:min(len(data), infile.HeadLength)], callColumns).Found > 1
}

// readCall returns a row's replay, its call in small letters, and the call's size and time.
func readCall(rows *table.Reader) (replay int64, name string, p hw.Point, err error) {
	if version := rows.Int(callVersion); version > callLogVersion {
		return 0, "", p, fmt.Errorf("this is a log of calls of format version %d, and this allocsim reads up to version %d: use a newer allocsim",
			version, callLogVersion)
	}
	if name = strings.ToLower(rows.Text(callCalled)); !callName.MatchString(name) {
		rows.Reject(callCalled, "is not a call of the driver or the policy, such as cuMemAlloc")
	}
	for _, column := range []int{callReplay, callBytes, callDuration} {
		rows.RequireNumber(column)
	}
	replay, p = rows.Int(callReplay), hw.Point{Size: rows.Size(callBytes), Cost: units.Nanos(rows.Count(callDuration, int64(3600*units.Second)))}
	if rows.Cut() {
		return 0, "", p, errors.New("the file is cut off in this row")
	}
	return replay, name, p, rows.Fault()
}

// addCallLog pools a log with those before it, since machines differ.
func (m *measurements) addCallLog(data []byte) error {
	rows, err := table.NewCSV(bytes.NewReader(data), callColumns)
	if err != nil {
		return fmt.Errorf("it is not the log of a replay's calls: %w", err)
	}
	defer rows.Close()
	if m.inPlace == nil {
		m.inPlace = inPlace{}
	}
	var mapped []hw.Point // the pages that wait for their cuMemSetAccess
	for rows.Next() {
		which, name, p, err := readCall(rows)
		switch {
		case err != nil:
			return fmt.Errorf("row %d: %w", rows.Row(), err)
		case name == "cumemmap":
			mapped = append(mapped, p)
		case name == "cumemsetaccess":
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

func (l inPlace) add(cost string, replay int64, p hw.Point) {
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
