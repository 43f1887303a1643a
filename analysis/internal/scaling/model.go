// Package scaling predicts a job's trace at a scale, such as a batch size, at which it never ran.
//
// The recording at the largest scale is the template. Each of its requests is paired with the same
// request in the other recordings, which gives a law for its size. A prediction is the template
// with every size taken from its law.
package scaling

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// mostScale bounds the scales that are recorded, predicted and searched.
const mostScale = 1 << 30

// Model predicts one job.
type Model struct {
	template *recording
	// header is that of every prediction, but for its name, hash and starting blocks.
	header trace.Header
	// start and history have a law for each request of the template.
	start, history []law
	// Unpaired is the part of the template that got no law from partners of its own.
	Unpaired Share
}

// Share is a part of a recording, in percent of its requests and of their bytes.
type Share struct{ Requests, Bytes float64 }

// tally adds up requests.
type tally struct{ requests, bytes float64 }

func (t *tally) add(r request) { t.requests, t.bytes = t.requests+1, t.bytes+float64(r.size) }

func (t *tally) of(all tally) Share {
	return Share{Requests: 100 * t.requests / all.requests, Bytes: 100 * t.bytes / all.bytes}
}

// New pairs the recordings, which are given by their scales.
func New(ctx context.Context, traces map[int]*trace.Trace) (*Model, error) {
	if len(traces) < 2 {
		return nil, errors.New("a prediction needs recordings at two sizes or more")
	}
	var recordings []*recording
	for _, scale := range slices.Backward(slices.Sorted(maps.Keys(traces))) {
		if traces[scale] == nil {
			return nil, fmt.Errorf("the recording at size %d is nil", scale)
		}
		r, err := readRecording(scale, traces[scale])
		if err != nil {
			return nil, err
		}
		recordings = append(recordings, r)
	}
	template := recordings[0]
	requests := slices.Concat(template.start, template.history)
	points := make([][]point, len(requests))
	for i, r := range requests {
		points[i] = []point{{float64(template.scale), float64(r.size)}}
	}
	for _, other := range recordings[1:] {
		partners, err := pairRecordings(template, other)
		if err != nil {
			return nil, err
		}
		for i, partner := range partners {
			if partner != nil {
				points[i] = append(points[i], point{float64(other.scale), float64(partner.size)})
			}
		}
	}
	laws, found := fitLaws(requests, points)
	warnings, err := found.judge(recordings)
	if err != nil {
		return nil, err
	}
	m := &Model{template: template, start: laws[:len(template.start)], history: laws[len(template.start):], Unpaired: found.unpaired.of(found.all)}
	for restored, saved := range template.savedBy {
		m.history[restored] = m.history[saved] // They are one block, which is found again by its size.
	}
	if err := m.describe(ctx, recordings, warnings); err != nil {
		return nil, err
	}
	missed, err := m.missedPeaks(recordings[1:])
	m.header.Warnings = append(m.header.Warnings, missed...)
	return m, err
}

// fitLaws gives each request a law. One that has none of its own borrows that of a request of its
// size. Failing that it is most likely a workspace: a small one is bookkeeping and stays as it is,
// and a large one holds a copy of the data and grows in proportion.
func fitLaws(requests []request, points [][]point) ([]law, findings) {
	const smallWorkspace = units.MiB
	var found findings
	var unpaired []int
	laws, bySize := make([]law, len(requests)), map[units.Bytes]law{}
	for i, r := range requests {
		fitted, ok := fitLaw(points[i], r.scratch)
		if found.add(r, points[i], fitted, ok); ok {
			laws[i], bySize[r.size] = fitted, fitted
		} else {
			unpaired = append(unpaired, i)
		}
	}
	for _, i := range unpaired {
		if borrowed, ok := bySize[requests[i].size]; ok {
			laws[i] = borrowed
		} else if requests[i].size < smallWorkspace {
			laws[i] = law{constant: points[i][0].size}
		} else {
			laws[i] = line(points[i][0], point{})
		}
	}
	return laws, found
}

// describe makes the header. Of the recorded run, only its settings hold at another scale.
func (m *Model) describe(ctx context.Context, recordings []*recording, warnings []string) error {
	t := m.template
	var scales, hashes []string
	for _, r := range slices.Backward(recordings) {
		scales, hashes = append(scales, fmt.Sprint(r.scale)), append(hashes, fmt.Sprint(r.scale, "=", r.Hash))
	}
	summary := fmt.Sprintf("The trace is an estimate, predicted from recordings at sizes %s and %d. Left unpaired, with guessed sizes: "+
		"%.1f%% of the requests, %.1f%% of the bytes. Its times are those of the recording at %[2]d.",
		strings.Join(scales[:len(scales)-1], ", "), t.scale, m.Unpaired.Requests, m.Unpaired.Bytes)
	m.header = trace.Header{
		Hash: strings.Join(hashes, " "), Device: t.Device, Clock: t.Clock, Stacks: t.Stacks, Predicted: true,
		Warnings: slices.Concat(t.Warnings, []string{summary}, warnings),
		Recorded: trace.Recorded{
			Policies: t.Recorded.Policies, Presumed: t.Recorded.Presumed, Hardware: t.Recorded.Hardware, Profile: t.Recorded.Profile,
			Capacity: t.Recorded.Capacity, Limit: t.Recorded.Limit, LimitBelow: t.Recorded.LimitBelow,
			DeviceBytes: t.Recorded.DeviceBytes, Job: t.Recorded.Job,
			Unverifiable: "the trace is a prediction, so no allocator has placed its requests",
		},
	}
	// A prediction has no addresses by which to choose among the allocators that the file leaves open.
	if recorded, err := sim.RecordedPolicy(ctx, t.Trace); err == nil {
		m.header.Recorded.Policies = []string{recorded.String()}
	}
	return ctx.Err()
}

// At predicts the trace at a scale.
func (m *Model) At(scale int) (*trace.Trace, error) {
	if scale < 1 || scale > mostScale {
		return nil, fmt.Errorf("cannot predict size %d: it must be between 1 and %d", scale, mostScale)
	}
	tooLarge := func(l law) bool { return l.at(float64(scale)) > float64(units.MaxBytes) }
	if slices.ContainsFunc(m.start, tooLarge) || slices.ContainsFunc(m.history, tooLarge) {
		return nil, fmt.Errorf("cannot predict size %d: a request would be above %v", scale, units.MaxBytes)
	}
	header := m.header
	header.Name = fmt.Sprintf("%s at %d", m.template.Name, scale)
	header.Hash = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s scaled to %d", m.header.Hash, scale)))
	for i, block := range m.template.Start.Blocks {
		block.Size, block.Address, block.Held = m.start[i].sizeAt(scale), 0, 0
		header.Start.Blocks = append(header.Start.Blocks, block)
	}
	return trace.New(&header, func(yield func(*trace.Batch, error) bool) {
		next := 0
		for batch, err := range m.template.Batches() {
			if err == nil {
				batch, next = m.rescale(batch, next, scale)
			}
			if !yield(batch, err) {
				return
			}
		}
	})
}

// rescale copies a batch whose first request is number next of the history, and returns the number after its last.
// It leaves out what holds at the recorded scale alone: addresses, driver calls, failures and kernels.
func (m *Model) rescale(batch *trace.Batch, next, scale int) (*trace.Batch, int) {
	out := &trace.Batch{Events: make([]trace.Event, 0, len(batch.Events))}
	for i, e := range batch.Events {
		if e.Failed || e.Op == trace.Compute || e.Op == trace.Sync || e.Op >= trace.SegmentAlloc {
			continue
		}
		if _, wasSaved := m.template.savedBy[next]; e.Place == model.Restored && !wasSaved {
			e.Place = model.Anywhere // It names a real address, which holds at the recorded scale alone.
		}
		if e.Place == model.Anywhere {
			e.Address = 0 // Any other address only names a place that a later request returns to.
		}
		if e.Size = 0; isRequest(&e) {
			e.Size, next = m.history[next].sizeAt(scale), next+1
		}
		if work := batch.WorkOf(&e); work != nil {
			out.Work = append(out.Work, *work)
			e.Work = int32(len(out.Work))
		}
		if out.Events = append(out.Events, e); batch.IDs != nil {
			out.IDs = append(out.IDs, batch.IDs[i])
		}
	}
	return out, next
}

// Recorded returns what every prediction says of the recorded run.
func (m *Model) Recorded() trace.Recorded { return m.header.Recorded }
