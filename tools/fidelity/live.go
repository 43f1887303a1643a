package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/hw/calibrate"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Live holds the measurements of tools/live beside what the simulator says of the same runs.
type Live struct {
	Trainings []Training
	Stalls    []Stall
	Checked   []Stall
	// H100Stalls are from the machine on which the profile h100 was calibrated.
	H100Stalls []Stall
	// Extras are the times that settings of PyTorch's own allocator add to the churn workload.
	Extras []Times
}

// measurement is a line of a file in tools/live/measurements. Each program fills some of the fields.
type measurement struct {
	Workload    string      `json:"workload"`
	Trace       string      `json:"trace"`
	Spec        string      `json:"spec"`
	Capacity    units.Bytes `json:"capacity_bytes"`
	Limit       units.Bytes `json:"limit_bytes"`
	Checked     bool        `json:"checked"`
	Status      string      `json:"status"`
	Peak        int64       `json:"peak_pool_bytes"`
	Moved       int64       `json:"bytes_moved"`
	Stall       float64     `json:"measured_stall_ns"`
	Elapsed     float64     `json:"elapsed_ns"`
	Losses      []float64   `json:"losses"`
	WarmSeconds []float64   `json:"warm_seconds"`
}

// Training is one workload under PyTorch, with every policy.
type Training struct {
	Workload string
	// PeakErrors is the real peak less the predicted one, for each of trainedPolicies.
	PeakErrors []units.Bytes
	// LossError is the largest relative difference of a step's loss from the native allocator's, and
	// NativeLossError that between native runs.
	LossError, NativeLossError float64
	// WarmRatio is the median time of tlsf over that of the native allocator.
	WarmRatio float64
}

var trainedPolicies = []string{"native", "buddy", "blockpool", "tlsf", "stitch"}

// Stall is the real replays of one run, by rising stall, and its simulations: with the shipped
// profile, and with one that was calibrated on the same machine.
type Stall struct {
	Real           []measurement
	Shipped, Local result.Run
}

// Median returns the median replay.
func (s Stall) Median() measurement { return s.Real[len(s.Real)/2] }

// Times are a measured time and its two simulations, as in Stall, in nanoseconds.
type Times struct{ Measured, Shipped, Local float64 }

// liveSimulator repeats real runs in the simulator.
type liveSimulator struct {
	ctx    context.Context
	root   string
	traces map[string]*trace.Trace
	err    error
}

// MeasureLive reads the measurements in the repository at root.
func MeasureLive(ctx context.Context, root string) (*Live, error) {
	s := &liveSimulator{ctx: ctx, root: root, traces: map[string]*trace.Trace{}}
	loops := filepath.Join(root, "tools", "calibrate", "measurements", "h200-second")
	local, err := calibrate.Profile("local", nil, loops+"-driver-costs.csv", loops+"-power.json", s.stored("h200-calls.csv.gz"))
	if err != nil {
		return nil, err
	}
	var l Live
	workload := func(m measurement) string { return m.Workload }
	timed := slices.Concat(s.read("h200-warm.jsonl", workload)...)
	for _, runs := range s.read("h200-train.jsonl", workload) {
		own := slices.DeleteFunc(slices.Clone(timed), func(m measurement) bool { return m.Workload != runs[0].Workload })
		l.Trainings = append(l.Trainings, s.training(runs, own))
	}
	h100, err := hw.Load("h100")
	if err != nil {
		return nil, err
	}
	l.Stalls, l.Checked = s.replays("h200-replay.jsonl", local)
	// These ran before that calibration. The costs decide which background copies a free cancels,
	// so their bytes moved cannot be set against today's profile.
	l.H100Stalls, _ = s.replays("h100-replay.jsonl", h100)
	var plain Times
	for i, runs := range s.read("h200-churn.jsonl", func(m measurement) string { return m.Spec }) {
		m := runs[0]
		m.Trace = "churn.default"
		e := Times{median(study.Map(runs, func(m measurement) float64 { return m.Elapsed })),
			float64(s.run(m, nil).ElapsedNs), float64(s.run(m, local).ElapsedNs)}
		if i == 0 {
			plain = e
		} else {
			l.Extras = append(l.Extras, Times{e.Measured - plain.Measured, e.Shipped - plain.Shipped, e.Local - plain.Local})
		}
	}
	return &l, s.err
}

// replays returns the timed and the checked replays of a file.
func (s *liveSimulator) replays(name string, local *hw.Profile) (timed, checked []Stall) {
	for _, runs := range s.read(name, func(m measurement) string { return fmt.Sprint(m.Trace, m.Spec, m.Checked) }) {
		slices.SortFunc(runs, func(a, b measurement) int { return cmp.Compare(a.Stall, b.Stall) })
		if stall := (Stall{runs, s.run(runs[0], nil), s.run(runs[0], local)}); runs[0].Checked {
			checked = append(checked, stall)
		} else {
			timed = append(timed, stall)
		}
	}
	return timed, checked
}

func (s *liveSimulator) stored(name string) string {
	return filepath.Join(s.root, "tools", "live", "measurements", name)
}

// read returns a file's lines in groups, in the order of their first lines.
func (s *liveSimulator) read(name string, key func(measurement) string) (groups [][]measurement) {
	text, err := os.ReadFile(s.stored(name))
	s.err = cmp.Or(s.err, err)
	for line := range bytes.Lines(text) {
		var m measurement
		s.err = cmp.Or(s.err, json.Unmarshal(line, &m))
		if i := slices.IndexFunc(groups, func(g []measurement) bool { return key(g[0]) == key(m) }); i >= 0 {
			groups[i] = append(groups[i], m)
		} else {
			groups = append(groups, []measurement{m})
		}
	}
	return groups
}

// run simulates a real run, from a native recording that is shipped or lies with the measurements.
func (s *liveSimulator) run(m measurement, hardware *hw.Profile) result.Run {
	spec, err := policies.Parse(m.Spec)
	if s.traces[m.Trace] == nil && err == nil {
		path := s.stored(m.Trace + ".pickle.zst")
		if _, missing := os.Stat(path); missing != nil {
			path = filepath.Join(s.root, "scenarios", "traces", filepath.Base(path))
		}
		s.traces[m.Trace], err = trace.Open(path, trace.Options{})
	}
	if s.err = cmp.Or(s.err, err); s.err != nil {
		return result.Run{}
	}
	record, err := sim.Run(s.ctx, sim.Config{Trace: s.traces[m.Trace], Policy: spec, Hardware: hardware, Capacity: m.Capacity, Limit: m.Limit})
	s.err = err
	return record.Run
}

// training takes peaks and losses from all runs of a workload, and times from those that alternated.
func (s *liveSimulator) training(runs, timed []measurement) Training {
	t := Training{Workload: runs[0].Workload, PeakErrors: make([]units.Bytes, len(trainedPolicies))}
	native := runs[slices.IndexFunc(runs, func(m measurement) bool { return m.Spec == "native" })]
	for _, m := range slices.Concat(runs, timed) {
		i, worst := slices.Index(trainedPolicies, m.Spec), &t.LossError
		if m.Trace = m.Workload + ".default"; m.Spec == "native" {
			m.Spec, worst = "torch", &t.NativeLossError
		}
		if off := units.Bytes(m.Peak - s.run(m, nil).PeakPoolBytes); max(off, -off) > max(t.PeakErrors[i], -t.PeakErrors[i]) {
			t.PeakErrors[i] = off
		}
		for step, loss := range native.Losses {
			*worst = max(*worst, math.Abs(m.Losses[step]/loss-1))
		}
	}
	warm := map[string][]float64{}
	for _, m := range timed {
		warm[m.Spec] = append(warm[m.Spec], m.WarmSeconds...)
	}
	t.WarmRatio = median(warm["tlsf"]) / median(warm["native"])
	return t
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Tables returns the page's tables of real runs, by name.
func (l *Live) Tables() map[string]string {
	training := newTable("Workload", "Real peak less predicted", "Loss differs by", "Between native runs", "Time, `tlsf` ÷ native")
	for _, t := range slices.SortedFunc(slices.Values(l.Trainings), func(a, b Training) int { return strings.Compare(a.Workload, b.Workload) }) {
		peaks := slices.Compact([]string{slices.Min(t.PeakErrors).String(), slices.Max(t.PeakErrors).String()})
		training.row("`"+t.Workload+"`", strings.Join(peaks, " to "), fmt.Sprintf("%.1g", t.LossError), fmt.Sprintf("%.1g", t.NativeLossError), fmt.Sprintf("%.2f", t.WarmRatio))
	}
	checked := newTable("Policy", "Data intact", "Bytes moved on the card", "Simulated less real")
	for _, s := range l.Checked {
		m := s.Median()
		checked.row("`"+m.Spec+"`", yesOrNo(m.Status == "ok"), study.Grouped(m.Moved), study.Grouped(s.Shipped.BytesMoved-m.Moved))
	}
	timesOf := func(s Stall) Times {
		return Times{s.Median().Stall, float64(s.Shipped.StallNs), float64(s.Local.StallNs)}
	}
	times := newTable("Time", "Profile", "Within 25%", "Errors")
	for _, kind := range []group[Times]{
		{"Stall of a replay, H200", study.Map(l.Stalls, timesOf)},
		{"Stall of a replay, H100", study.Map(l.H100Stalls, timesOf)},
		{"Added by a PyTorch setting, H200", l.Extras},
	} {
		row := func(profile string, ratio func(Times) float64) {
			ratios, near := study.Map(kind.items, ratio), 0
			for _, r := range ratios {
				near += count(math.Abs(r-1) <= 0.25)
			}
			times.row(kind.label, profile, outOf(near, len(ratios)), offBy(slices.Min(ratios), 1, 0)+" to "+offBy(slices.Max(ratios), 1, 0))
		}
		row("calibrated there", func(t Times) float64 { return t.Local / t.Measured })
		row("`h200`", func(t Times) float64 { return t.Shipped / t.Measured })
	}
	return map[string]string{"training": training.String(), "checked": checked.String(), "times": times.String()}
}
