package study

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/v1"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/plaintext"
)

// Sweep is an axis along which some runs differ, while all else but their seeds is equal.
type Sweep struct {
	// Axis is a setting or an option. Subject is the trace, for a setting, or the policy, for an option.
	Axis, Subject string
	IsOption      bool
	// Unit is that of the levels' numbers.
	Unit   Unit
	Of     func(*Row) Level
	Levels []Level
	Series []Series
}

// Series is runs that differ in one thing.
type Series struct {
	Label string
	Runs  []*Row
}

// Marked is the label, followed by the marks of the caveats that apply to any of the runs.
func (s Series) Marked() string { return s.markedWith(Caveats) }

// Runs returns the runs of all the series.
func (s Sweep) Runs() []*Row { return RunsOf(s.Series) }

// At returns those of the runs that are at a level.
func (s Sweep) At(level Level, runs []*Row) []*Row {
	return Filter(runs, func(r *Row) bool { return s.Of(r) == level })
}

// Sweeps returns the swept settings of each trace and the swept options of each policy, those with
// most levels first.
func (s *Study) Sweeps() []Sweep {
	var sweeps []Sweep
	for _, runs := range GroupBy(s.Runs, func(r *Row) Level { return r.Settings[Trace] }) {
		for axis := Hardware; axis < settingAxes; axis++ {
			sweeps = append(sweeps, settingSweep(runs, axis))
		}
	}
	for _, runs := range GroupBy(s.Runs, func(r *Row) string { return r.Policy }) {
		table := newOptionTable(runs)
		for _, key := range table.varied(runs) {
			sweeps = append(sweeps, table.sweep(runs, key))
		}
	}
	sweeps = Filter(sweeps, func(s Sweep) bool { return len(s.Series) > 0 })
	slices.SortStableFunc(sweeps, func(a, b Sweep) int { return len(b.Levels) - len(a.Levels) })
	return sweeps
}

// Seeds returns the groups of runs that differ only in the seed of their trace.
func (s *Study) Seeds() []Series {
	groups := Filter(GroupBy(s.Runs, func(r *Row) place { return r.place(r.Name()) }), func(runs []*Row) bool {
		return Distinct(runs, func(r *Row) Level { return r.Settings[Seed] }) > 1
	})
	return labelled(groups, (*Row).Name)
}

// place is a run's position on all the axes but the seed and those that are ignored.
type place struct {
	policy   string
	settings [settingAxes]Level
}

func (r *Row) place(policy string, ignored ...Setting) place {
	p := place{policy, r.Settings}
	p.settings[Seed] = absent
	for _, axis := range ignored {
		p.settings[axis] = absent
	}
	return p
}

// labelled names each group by its policy and by the settings in which the groups differ.
func labelled(groups [][]*Row, policy func(*Row) string, ignored ...Setting) []Series {
	axes := varying(Map(groups, func(runs []*Row) *Row {
		return &Row{Run: runs[0].Run, Settings: runs[0].place("", ignored...).settings}
	}))
	return Map(groups, func(runs []*Row) Series { return Series{join(policy(runs[0]), runs[0].Describe(axes)), runs} })
}

// swept keeps the groups that have several levels, and collects those.
func (s *Sweep) swept(groups [][]*Row) [][]*Row {
	groups = Filter(groups, func(runs []*Row) bool { return Distinct(runs, s.Of) > 1 })
	for _, runs := range GroupBy(slices.Concat(groups...), s.Of) {
		s.Levels = append(s.Levels, s.Of(runs[0]))
	}
	slices.SortStableFunc(s.Levels, Level.compare)
	return groups
}

func settingSweep(runs []*Row, axis Setting) Sweep {
	s := Sweep{
		Axis: runs[0].SettingName(axis), Subject: runs[0].Settings[Trace].Text, Unit: Bytes,
		Of: func(r *Row) Level { return r.Settings[axis] },
	}
	ignored := []Setting{axis}
	for _, follower := range []Setting{Capacity, Spill} {
		own := Distinct(runs, func(r *Row) [2]Level { return [2]Level{r.Settings[axis], r.Settings[follower]} })
		if axis == Hardware && own == Distinct(runs, s.Of) {
			ignored = append(ignored, follower) // it comes with the device
		}
	}
	groups := s.swept(GroupBy(runs, func(r *Row) place { return r.place(r.Name(), ignored...) }))
	s.Series = labelled(groups, (*Row).Name, ignored...)
	return s
}

// optionTable holds the options of one policy's runs.
type optionTable struct {
	levels map[*Row]map[string]Level
	units  map[string]Unit
}

func newOptionTable(runs []*Row) optionTable {
	t := optionTable{map[*Row]map[string]Level{}, map[string]Unit{}}
	// The stored options are bare numbers; only a SPEC shows which are sizes or durations.
	for _, r := range runs {
		_, settings, _ := options.ParseSpec(r.Spec)
		for _, s := range settings {
			if _, err := time.ParseDuration(s.Value); err == nil && s.Value != "0" {
				t.units[s.Key] = Nanoseconds
			} else if strings.HasSuffix(s.Value, "B") {
				t.units[s.Key] = Bytes
			}
		}
	}
	for _, r := range runs {
		var values map[string]json.RawMessage
		_ = json.Unmarshal([]byte(r.Options), &values) // a row without them takes part in no option's sweep
		t.levels[r] = map[string]Level{}
		for key, raw := range values {
			t.levels[r][key] = optionLevel(string(raw), t.units[key])
		}
	}
	return t
}

func optionLevel(raw string, unit Unit) Level {
	if n, err := strconv.ParseFloat(raw, 64); err == nil {
		if unit != Plain {
			raw = unit.Format(n)
		}
		return Level{raw, n, true}
	}
	text := raw
	if _ = json.Unmarshal([]byte(raw), &text); text == "" || raw == "null" {
		text = "unset"
	}
	return Level{Text: plaintext.Line(text)}
}

// varied returns the options in which the runs differ, by name.
func (t optionTable) varied(runs []*Row) []string {
	if len(runs) == 0 {
		return nil
	}
	return Filter(slices.Sorted(maps.Keys(t.levels[runs[0]])), func(key string) bool {
		return slices.ContainsFunc(runs, func(r *Row) bool { return t.levels[r][key] != t.levels[runs[0]][key] })
	})
}

func (t optionTable) sweep(runs []*Row, key string) Sweep {
	s := Sweep{
		Axis: plaintext.Line(key), Subject: plaintext.Line(runs[0].Policy), IsOption: true, Unit: t.units[key],
		Of: func(r *Row) Level { return t.levels[r][key] },
	}
	others := func(runs []*Row) func(*Row) string {
		keys := Filter(t.varied(runs), func(other string) bool { return other != key })
		return func(r *Row) string {
			parts := Map(keys, func(other string) string { return plaintext.Line(other) + "=" + t.levels[r][other].Text })
			return strings.Join(parts, ", ")
		}
	}
	otherOptions := others(runs)
	groups := s.swept(GroupBy(runs, func(r *Row) place { return r.place(otherOptions(r)) }))
	s.Series = labelled(groups, others(slices.Concat(groups...)))
	return s
}
