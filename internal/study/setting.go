package study

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/sim/result"
)

// Setting is an axis of what a run faced.
type Setting int

// The settings, in the order in which labels give them.
const (
	Trace Setting = iota
	Seed
	Hardware
	Capacity
	Limit
	Spill
	settingAxes
)

// Level is a value on an axis. Number is set if the axis has an order.
type Level struct {
	Text    string
	Number  float64
	Numeric bool
}

var absent = Level{Text: "none"}

func (l Level) compare(other Level) int {
	switch {
	case l.Numeric && other.Numeric:
		return cmp.Compare(l.Number, other.Number)
	case l.Numeric:
		return -1
	case other.Numeric:
		return 1
	}
	return 0
}

// A generated trace is named by its SPEC. With the seed removed, all its seeds share a name.
var seedOption = regexp.MustCompile(`([:,])seed=-?\d+(?:,|$)`)

func settingsOf(r *result.Run) [settingAxes]Level {
	size := func(n int64) Level { return Level{Size(float64(n)), float64(n), true} }
	levels := [settingAxes]Level{
		Seed: absent, Limit: absent, Spill: absent,
		Trace:    {Text: plaintext.Line(r.Trace)},
		Hardware: {Text: plaintext.Line(r.Hardware)},
		Capacity: size(r.CapacityBytes),
	}
	if r.Seed != nil {
		levels[Seed] = Level{fmt.Sprint(*r.Seed), float64(*r.Seed), true}
		levels[Trace].Text = strings.TrimRight(seedOption.ReplaceAllString(levels[Trace].Text, "$1"), ":,")
	}
	if rule := r.CapacityRule; rule != nil && *rule == result.Smallest {
		levels[Capacity] = Level{Text: *rule}
	} else if rule != nil {
		levels[Capacity].Text = plaintext.Line(*rule)
	}
	if r.LimitBytes != nil {
		levels[Limit] = size(*r.LimitBytes)
	}
	if r.Spill != nil {
		levels[Spill] = Level{Text: plaintext.Line(*r.Spill)}
	}
	return levels
}

// tellTracesApart adds the device, or else the hash, to a name that different traces share.
func tellTracesApart(runs []*Row) {
	device := func(r *Row) string {
		if r.Device == nil {
			return ""
		}
		return fmt.Sprintf(" (device %d)", *r.Device)
	}
	hash := func(r *Row) string { return fmt.Sprintf(" (%.8s)", plaintext.Line(r.TraceHash)) }
	for _, suffix := range []func(*Row) string{device, hash} {
		for _, sameName := range GroupBy(runs, (*Row).TraceKey) {
			if Distinct(sameName, suffix) == 1 {
				continue
			}
			for _, r := range sameName {
				r.Settings[Trace].Text += suffix(r)
			}
		}
	}
}

// tellSizesApart words the sizes of one trace that round to the same text as the least of them and
// what each has more.
func tellSizesApart(runs []*Row) {
	for _, axis := range []Setting{Capacity, Limit} {
		sized := Filter(runs, func(r *Row) bool { return axis != Capacity || r.CapacityRule == nil })
		for _, alike := range GroupBy(sized, func(r *Row) [2]string { return [2]string{r.Settings[Trace].Text, r.Settings[axis].Text} }) {
			least := slices.Min(Map(alike, func(r *Row) float64 { return r.Settings[axis].Number }))
			for _, r := range alike {
				if more := r.Settings[axis].Number - least; more > 0 {
					r.Settings[axis].Text += " + " + Size(more)
				}
			}
		}
	}
}

// varying returns the settings that it takes to tell the runs apart. One that follows from those
// before it, as the capacity often does from the hardware, is left out.
func varying(runs []*Row) []Setting {
	var axes []Setting
	known := 1
	for axis := range settingAxes {
		count := Distinct(runs, func(r *Row) (key [settingAxes]Level) {
			copy(key[:axis+1], r.Settings[:])
			return key
		})
		if count > known {
			axes, known = append(axes, axis), count
		}
	}
	return axes
}

// SettingName returns what a setting is called on the run's device.
func (r *Row) SettingName(axis Setting) string {
	if axis == Capacity && r.Spill != nil {
		return "SRAM"
	}
	return [settingAxes]string{"trace", "seed", "hardware", "capacity", "limit", "spill"}[axis]
}

// Describe puts some of the run's settings in words.
func (r *Row) Describe(axes []Setting) string {
	parts := make([]string, len(axes))
	for i, axis := range axes {
		if axis == Seed && r.Seed == nil {
			continue
		}
		if parts[i] = r.Settings[axis].Text; axis != Trace && axis != Hardware {
			parts[i] = r.SettingName(axis) + " " + parts[i]
		}
	}
	return join(parts...)
}
