// Package snapshot turns a PyTorch memory snapshot into a trace.
//
// A snapshot has the allocator's final segments and the history that led to them. A replay needs
// more: the history may begin mid-run, it may not name private pools, and it records neither
// empty_cache calls nor memory limits. Each pass in interpret recovers one such thing.
//
// As in PyTorch, the allocator gets segments from the driver and splits them into blocks for the
// program's requests. A block is freed by the program, and a segment is released to the driver.
// Under max_split_size_mb, a segment of at least that size is oversize, and is never split.
package snapshot

import (
	"regexp"
	"runtime"
	"slices"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/trace/internal/allocator"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickle"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// warnFunc tells the user of an assumption that a pass made.
type warnFunc func(format string, args ...any)

// Detect reports whether a file that begins with head may be a snapshot.
func Detect(head []byte) bool {
	text, _ := plaintext.Text(head)
	return pickle.Detect(head) || beginsAsJSON.Match(text)
}

// beginsAsJSON matches a snapshot, or a bare list of segments, by its first key, sorted or not.
var beginsAsJSON = regexp.MustCompile(`^\s*(\{\s*"(segments|device_traces|allocator_settings|external_annotations)"|` +
	`\[\s*\{\s*"(active_size"|device"\s*:\s*\d+\s*,\s*"address"))`)

// Read reads one device of a snapshot. If device is nil, input.ChooseDevice picks it.
func Read(in *infile.File, device *int) (*model.Header, model.Source, error) {
	header := &model.Header{}
	decoded, err := dump.Read(in, device, header)
	if err != nil {
		return nil, nil, err
	}
	// Go's collector lets the heap grow to twice what it last found live, which was the whole
	// pickle. Only one device's entries are left of that, so it should look again.
	if in.Size > int64(256*units.MiB) {
		runtime.GC()
	}
	source, err := interpret(decoded, header)
	return header, source, err
}

// interpret runs the passes in order, fills in the header and returns the events.
//
// The history is too large to copy, so some passes write what they find into its entries:
// rebaseTimes the Time, pairBlocks the Slot and rebuildLayout the Region. A pass that leaves an
// entry out, or joins or splits the halves of a free, changes its Action.
func interpret(d *dump.Device, header *model.Header) (model.Source, error) {
	history, recorded := &d.History, &header.Recorded
	warn := func(format string, args ...any) { input.Warnf(header, format, args...) }
	header.Stacks, recorded.Addresses = d.Stacks, true

	origin, timed := rebaseTimes(history, &d.Oddities)
	var inserted []insertedEvent
	if timed {
		header.Clock, inserted = model.HostClock, findPhases(history, origin, d.Annotations)
	}

	final, hadWorkspace := dropWorkspace(history, d.Segments, warn)
	settings, candidates := identifyAllocator(history, final, d.Settings, timed, hadWorkspace, warn)
	recorded.Job = describeJob(d, candidates[0].Ascend, warn)
	if candidates[0].Ascend {
		recorded.Profile = allocator.AscendProfile
	}

	initial, err := pairBlocks(history, final, *header.Device, &d.Oddities)
	if err != nil {
		return nil, err
	}

	layout := rebuildLayout(history, &settings, final, initial)
	h, start := &placedHistory{History: *history, settings: &settings, regions: layout.regions}, &layout.start
	if layout.conflict == "" {
		layout.conflict = sizeInitialBlocks(h, start, initial)
	}
	if layout.conflict != "" {
		initial = discardLayout(history, layout, initial, warn)
		recorded.Unverifiable = "the snapshot's history and segments do not agree: " + layout.conflict
		recorded.OOM, recorded.PeakPoolBytes = lastFailure(history), layout.peak
	} else {
		recorded.Segments, recorded.PeakPoolBytes = true, layout.peak
		inferPools(h, start, initial, &d.Pools, warn)
		findPlacedBlocks(h, start, initial, d.Stacks, warn)
		inferPoolOfFailures(h, start, initial, &d.Pools, warn)
		findHiddenSlack(h, start, initial)
		first, changes := findChanges(h, start, initial, candidates[0], &recorded.Job, warn)

		episodes, growth := findEpisodes(h, start, initial)
		recorded.OOM, recorded.Capacity = findCapacity(&settings, episodes, layout.peak, warn)
		gcRan := findCauses(h, episodes, growth, layout.peak, recorded.Capacity, d.Stacks)
		recorded.Limit, recorded.LimitBelow = findLimit(&settings, episodes, growth, warn)

		emptied := inferEmptyCache(h, episodes, recorded, warn)
		deferred := deferWaitedFrees(h, episodes, gcRan)
		regrown := startAtWholeRequest(h, episodes, start, initial)
		inserted = slices.Concat(inserted, emptied, deferred, regrown, changes)
		for i := range candidates {
			c := &candidates[i]
			c.Sizes, c.Expandable, c.GCThreshold, c.PoolRetry = first.Sizes, first.Expandable, first.GCThreshold, poolRetry(h, episodes)
		}
	}
	recorded.Policies = allocator.Specs(candidates...)
	header.Start = describeStart(h, start, initial, final, warn)
	header.Warnings = append(header.Warnings, d.Oddities.Warnings()...)
	return eventsOf(h, inserted), nil
}
