package trace

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/paged"
	"github.com/allocsim/allocsim/internal/pickle"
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
	oddities tally
}

// snapshotHistory is a device's part of all the entries.
type snapshotHistory struct {
	entries       *paged.List[snapshotEntry]
	first, length int
}

func (h *snapshotHistory) at(i int) *snapshotEntry { return h.entries.At(h.first + i) }

func readSnapshot(in *input, opts Options) (*Header, Source, error) {
	s, err := loadSnapshot(in, opts)
	if err != nil {
		return nil, nil, err
	}
	// The collector lets the heap grow to twice what it last found live, which was the whole
	// pickle. Now that only one device's entries are left, it should look again.
	if in.size > int64(256*units.MiB) {
		runtime.GC()
	}
	if err := s.interpret(); err != nil {
		return nil, nil, err
	}
	return &s.header, streamed(s.emit), nil
}

func loadSnapshot(in *input, opts Options) (*snapshot, error) {
	file, err := decodeSnapshot(in, opts.Limits)
	if err != nil {
		return nil, err
	}
	segments, traces, err := file.parts()
	if err != nil {
		return nil, err
	}
	s := &snapshot{streams: file.streams, pools: file.pools, oddities: file.oddities}
	device, err := s.chooseDevice(file, segments, traces, opts.Device)
	if err != nil {
		return nil, err
	}
	s.header.Device = &device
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
	s.header.Warnings = append(s.header.Warnings, s.oddities.warnings()...)
	return nil
}

func (s *snapshot) warn(format string, args ...any) {
	s.header.Warnings = append(s.header.Warnings, fmt.Sprintf(format, args...))
}

// parts returns the final segments of all devices, and each device's history.
func (f *snapshotFile) parts() (segments, traces []pickle.Value, err error) {
	const help = "it is a pickle, but not a PyTorch memory snapshot, which torch.cuda.memory._dump_snapshot writes: "
	if items := f.Items(f.Root); len(items) > 0 && f.Get(items[0], "blocks") != 0 {
		return items, nil, nil // what memory_snapshot() returns, and the whole format before PyTorch 2
	}
	if f.Root.Kind() != pickle.Dict {
		return nil, nil, fmt.Errorf(help+"it holds %v, and no segments", f.Root.Kind())
	}
	list, histories := f.Get(f.Root, "segments"), f.Get(f.Root, "device_traces")
	if list.Kind() != pickle.List {
		return nil, nil, fmt.Errorf(help+"\"segments\" is %v, not a list", list.Kind())
	}
	if histories != 0 && histories.Kind() != pickle.List {
		return nil, nil, fmt.Errorf("\"device_traces\" is %v, not a list", histories.Kind())
	}
	return f.Items(list), f.Items(histories), nil
}

// deviceUse is how much a snapshot shows of one device.
type deviceUse struct {
	device, allocations int
	held                int64
	used, failed        bool
}

// chooseDevice returns the wanted device; else one that ran out of memory; else the busiest.
func (s *snapshot) chooseDevice(f *snapshotFile, segments, traces []pickle.Value, wanted *int) (int, error) {
	uses, err := f.devicesInUse(segments, traces)
	if err != nil {
		return 0, err
	}
	if len(uses) == 0 {
		uses = []deviceUse{{}}
	}
	names, best := make([]string, len(uses)), uses[0]
	for i, use := range uses {
		if wanted != nil && *wanted == use.device {
			return use.device, nil
		}
		if names[i] = strconv.Itoa(use.device); use.outranks(best) {
			best = use
		}
	}
	switch {
	case wanted != nil:
		return 0, fmt.Errorf("it has nothing for device %d, only for device %s", *wanted, strings.Join(names, ", "))
	case len(uses) > 1:
		reason := "the busiest"
		if best.failed {
			reason = "which ran out of memory"
		}
		s.warn("The snapshot covers devices %s. This is device %d, %s; choose another with --device.", strings.Join(names, ", "), best.device, reason)
	}
	return best.device, nil
}

func (u deviceUse) outranks(other deviceUse) bool {
	if u.failed != other.failed {
		return u.failed
	}
	return u.allocations > other.allocations || u.allocations == other.allocations && u.held > other.held
}

func (f *snapshotFile) devicesInUse(segments, traces []pickle.Value) ([]deviceUse, error) {
	const mostDevices = 1 << 12
	if len(traces) > mostDevices {
		return nil, errors.New("\"device_traces\" is too long to be a list of histories, one for each device")
	}
	uses := make([]deviceUse, len(traces))
	for device, history := range traces {
		if history.Kind() != pickle.List {
			return nil, fmt.Errorf("device_traces[%d] is %v, not a list of entries", device, history.Kind())
		}
		use := &uses[device]
		for _, item := range f.Items(history) {
			use.used = true
			if i, ok := item.Unfold(foldedEntry); ok && f.entries.At(i).action == actionAlloc {
				use.allocations++
			} else if ok && f.entries.At(i).action == actionOOM {
				use.failed = true
			}
		}
	}
	for i, segment := range segments {
		device, ok := f.deviceOf(segment)
		if !ok || device < 0 || device >= mostDevices {
			return nil, fmt.Errorf("segments[%d]: \"device\" is not a device's number", i)
		}
		uses = append(uses, make([]deviceUse, max(0, device+1-len(uses)))...)
		size, _ := f.Int(f.Get(segment, "total_size"))
		uses[device].used, uses[device].held = true, uses[device].held+size
	}
	for device := range uses {
		uses[device].device = device
	}
	return slices.DeleteFunc(uses, func(use deviceUse) bool { return !use.used }), nil
}

// deviceOf returns the device of a segment or an annotation, which is 0 if it names none.
func (f *snapshotFile) deviceOf(dict pickle.Value) (int, bool) {
	v := f.Get(dict, "device")
	device, ok := f.Int(v)
	return int(device), ok || v == 0
}
