package trace

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/allocsim/allocsim/internal/paged"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// snapshot is one device of a PyTorch memory snapshot, on its way to a trace.
//
// The file has the allocator's final state and the history that led there, which may begin
// mid-run and does not say why anything was released. Passes over the entries recover the rest:
// pairBlocks (slots, and the blocks older than the history), followLayout (the starting segments,
// and where each block lies), inferPools, findRests, and explainReleases (empty_cache calls and limits).
// The entries are the only thing as long as the history; events are made from them for each walk.
type snapshot struct {
	header   Header
	settings snapshotSettings
	final    []finalSegment
	history  snapshotHistory
	streams  []Stream // by snapshotEntry.stream
	// timed says that entries have times, and origin is the first of them, in microseconds.
	timed  bool
	origin int64
	// pools numbers the private pools by their ids in the file.
	pools poolNumbers
	// older are the blocks that were live before the first entry, by address once they are paired.
	older []olderBlock
	// olderSlots gives the slot of each by its order of discovery; see slotOf.
	olderSlots []Slot
	regions    []snapshotRegion
	// start is the memory held before the first entry, if its layout is known.
	start heldRuns
	// inserted are events that no entry stands for.
	inserted []insertedEvent
	oddities input.Tally
}

// snapshotHistory is a device's part of all the entries.
type snapshotHistory struct {
	entries       *paged.List[snapshotEntry]
	first, length int
}

func (h *snapshotHistory) at(i int) *snapshotEntry { return h.entries.At(h.first + i) }

func readSnapshot(in *input.File, asked *int) (*Header, Source, error) {
	s, err := loadSnapshot(in, asked)
	if err != nil {
		return nil, nil, err
	}
	// The collector lets the heap grow to twice what it last found live, which was the whole
	// pickle. Now that only one device's entries are left, it should look again.
	if in.Size > int64(256*units.MiB) {
		runtime.GC()
	}
	if err := s.interpret(); err != nil {
		return nil, nil, err
	}
	return &s.header, input.Streamed(s.emit), nil
}

func loadSnapshot(in *input.File, asked *int) (*snapshot, error) {
	file, err := decodeSnapshot(in, in.Limits)
	if err != nil {
		return nil, err
	}
	segments, traces, err := file.parts()
	if err != nil {
		return nil, err
	}
	s := &snapshot{streams: file.streams, pools: file.pools, oddities: file.oddities}
	uses, err := file.deviceUses(segments, traces)
	if err != nil {
		return nil, err
	}
	device, err := input.ChooseDevice(uses, asked, &s.header)
	if err != nil {
		return nil, err
	}
	if device < len(traces) {
		if s.history, err = file.history(traces[device]); err != nil {
			return nil, fmt.Errorf("device_traces[%d]%w", device, err)
		}
	}
	if s.final, err = file.finalSegments(segments, device, &s.pools); err != nil {
		return nil, err
	}
	if s.settings, err = file.settings(); err != nil {
		return nil, fmt.Errorf("allocator_settings: %w", err)
	}
	s.header.Stacks = file.stacks
	s.setClock()
	s.markPhases(file, device)
	return s, nil
}

func (s *snapshot) interpret() error {
	s.dropWorkspace()
	s.recognizeAllocator()
	if err := s.pairBlocks(); err != nil {
		return err
	}
	if s.followLayout() {
		s.inferPools()
		s.findRests()
		s.noteRestores()
		s.scanCalls().explainReleases()
	} else {
		s.noteLastFailure()
	}
	s.describeStart()
	slices.SortStableFunc(s.inserted, func(a, b insertedEvent) int {
		return cmp.Or(cmp.Compare(a.before, b.before), cmp.Compare(a.event.Time, b.event.Time))
	})
	s.header.Warnings = append(s.header.Warnings, s.oddities.Warnings()...)
	return nil
}
