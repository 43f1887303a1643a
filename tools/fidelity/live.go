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
	Extras    []Extra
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

// Extra is the time that a setting of PyTorch's own allocator adds to the churn workload, in nanoseconds.
type Extra struct {
	Spec                     string
	Measured, Shipped, Local float64
}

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
	calibration, err := calibrate.Read(loops+"-driver-costs.csv", loops+"-power.json", s.stored("h200-calls.csv.gz"))
	if err != nil {
		return nil, err
	}
	local, err := calibration.Profile("local", nil)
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
	for _, runs := range s.read("h200-replay.jsonl", func(m measurement) string { return fmt.Sprint(m.Trace, m.Spec, m.Checked) }) {
		slices.SortFunc(runs, func(a, b measurement) int { return cmp.Compare(a.Stall, b.Stall) })
		if stall := (Stall{runs, s.run(runs[0], nil), s.run(runs[0], local)}); runs[0].Checked {
			l.Checked = append(l.Checked, stall)
		} else {
			l.Stalls = append(l.Stalls, stall)
		}
	}
	var plain Extra
	for i, runs := range s.read("h200-churn.jsonl", func(m measurement) string { return m.Spec }) {
		m := runs[0]
		m.Trace = "churn.default"
		e := Extra{m.Spec, median(study.Map(runs, func(m measurement) float64 { return m.Elapsed })),
			float64(s.run(m, nil).ElapsedNs), float64(s.run(m, local).ElapsedNs)}
		if i == 0 {
			plain = e
		} else {
			l.Extras = append(l.Extras, Extra{e.Spec, e.Measured - plain.Measured, e.Shipped - plain.Shipped, e.Local - plain.Local})
		}
	}
	return &l, s.err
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
	ms := func(nanos float64) string { return fmt.Sprintf("%.1f", nanos/1e6) }
	against := func(model, measured float64) string {
		return fmt.Sprintf("%s (%+.0f%%)", ms(model), 100*(model/measured-1))
	}
	training := newTable("Workload", "Native", "`buddy`", "`blockpool`", "`tlsf`", "`stitch`", "Loss differs by", "Between native runs", "Warm `tlsf` ÷ native")
	for _, t := range slices.SortedFunc(slices.Values(l.Trainings), func(a, b Training) int { return strings.Compare(a.Workload, b.Workload) }) {
		cells := append([]any{"`" + t.Workload + "`"}, study.Map(t.PeakErrors, func(off units.Bytes) any { return off })...)
		training.row(append(cells, fmt.Sprintf("%.1g", t.LossError), fmt.Sprintf("%.1g", t.NativeLossError), fmt.Sprintf("%.3f", t.WarmRatio))...)
	}
	checked := newTable("Policy", "Status", "Bytes moved on the card", "In the simulator")
	for _, s := range l.Checked {
		checked.row("`"+s.Median().Spec+"`", s.Median().Status, study.Grouped(s.Median().Moved), study.Grouped(s.Shipped.BytesMoved))
	}
	stalls := newTable("Trace and policy", "Real median, ms", "Least to most", "`h200`", "Calibrated there")
	for _, s := range l.Stalls {
		m := s.Median()
		stalls.row("`"+strings.TrimSuffix(m.Trace, ".default")+"`, `"+m.Spec+"`", ms(m.Stall), ms(s.Real[0].Stall)+" to "+ms(s.Real[len(s.Real)-1].Stall),
			against(float64(s.Shipped.StallNs), m.Stall), against(float64(s.Local.StallNs), m.Stall))
	}
	extras := newTable("Setting", "Real extra time, ms", "`h200`", "Calibrated there")
	for _, e := range l.Extras {
		extras.row("`"+strings.TrimPrefix(e.Spec, "torch:")+"`", ms(e.Measured), against(e.Shipped, e.Measured), against(e.Local, e.Measured))
	}
	return map[string]string{"training": training.String(), "checked": checked.String(), "stalls": stalls.String(), "extras": extras.String()}
}
