package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
)

const maxWarnings = 40

// assumptions lists what a reader must know to trust these runs.
func assumptions(s *study.Study) []string {
	lines := []string{
		"Every run replays the requests of its trace in their order. A program that would act differently under another allocator is not modelled.",
		"The footprint is the memory taken from the driver. The lower bound is the peak of requested bytes; no policy that keeps every block in its pool can need less.",
	}
	lines = append(lines, hardwareBases(s)...)
	some := func(test func(*study.Row) bool, line string) {
		if slices.ContainsFunc(s.Runs, test) {
			lines = append(lines, line)
		}
	}
	some(func(r *study.Row) bool { return r.GPUTimeMs == nil },
		"Where a trace has no compute events, the stall leaves out waiting for kernels and is a lower bound, and throughput, power and energy are unknown.")
	some(func(r *study.Row) bool { return r.Estimate },
		"An estimate began mid-run from repacked live blocks, which tends to understate the footprint, or rests on kernel times scaled from other hardware, a predicted trace or an inexact model of an allocator. It is not compared with the baseline.")
	some((*study.Row).Spilled,
		"On a device with SRAM the policy manages the SRAM alone. Where blocks were spilled from it, runs are ranked by modelled time.")
	return lines
}

// hardwareBases says which kind of hardware figure the results rest on.
func hardwareBases(s *study.Study) []string {
	basis := func(r *study.Row) string {
		text := "times rest " + restingOn(r.TimeBasis)
		if r.PowerBasis != nil {
			text += ", and power " + restingOn(*r.PowerBasis)
		}
		return text
	}
	var lines []string
	for _, alike := range study.GroupBy(s.Runs, basis) {
		onDevice := study.GroupBy(alike, func(r *study.Row) string { return r.Hardware })
		devices := study.Map(onDevice, func(runs []*study.Row) string { return runs[0].Settings[study.Hardware].Text })
		which := "On " + strings.Join(devices, ", ")
		if len(alike) < len(s.Runs) {
			which += " (" + study.Count(len(alike), "run") + ")"
		}
		lines = append(lines, fmt.Sprintf("%s, modelled %s.", which, basis(alike[0])))
	}
	return lines
}

// restingOn words a basis, which is the weakest kind of figure that was used.
func restingOn(basis string) string {
	switch basis {
	case "measured":
		return "on measured figures"
	case "published":
		return "on published or measured figures"
	}
	return "at least in part on " + plaintext.Line(cmp.Or(basis, "unknown")) + " figures"
}

// warnings lists each warning once, with the trace and the number of runs that it concerns.
func warnings(s *study.Study) []string {
	var all []string
	for _, r := range s.Runs {
		for _, warning := range r.Warnings {
			all = append(all, r.Settings[study.Trace].Text+": "+plaintext.Line(warning))
		}
	}
	lines := study.Map(study.GroupBy(all, func(line string) string { return line }), func(same []string) string {
		return plaintext.Shorten(same[0], 1000) + " (" + study.Count(len(same), "run") + ")"
	})
	if more := len(lines) - maxWarnings; more > 0 {
		lines = append(lines[:maxWarnings], fmt.Sprintf("%d more are in the warnings column of runs.parquet.", more))
	}
	return lines
}
