// Package dump decodes the file that torch.cuda.memory._dump_snapshot writes, or its data as JSON.
// It returns what the file says of one device, in the same form for every PyTorch version, and infers nothing.
package dump

import (
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickle"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Device is one device's part of a snapshot.
type Device struct {
	History History
	// Segments is the allocator's state when the snapshot was taken, by address.
	Segments    []Segment
	Settings    Settings
	Annotations []Annotation
	Pools       PoolCount
	Stacks      [][]model.Frame
	// Frames are the distinct frames of Stacks.
	Frames []model.Frame
	// These say whether the file has keys that later releases added: external_annotations, and an entry's pool_id.
	HasAnnotations, NamesPools bool
	// Oddities are the flaws in the file that did not stop the decoding.
	Oddities input.Tally
}

// Annotation is the start or the end of a record_function range.
type Annotation struct {
	Name         string
	Starts       bool
	Microseconds int64 // since the epoch
}

// Read decodes the device that was asked for, or else chooses one, and notes it in the header.
func Read(in *infile.File, asked *int, header *model.Header) (*Device, error) {
	f, err := decode(in)
	if err != nil {
		return nil, err
	}
	segments, traces, err := f.parts()
	if err != nil {
		return nil, err
	}
	uses, err := f.deviceUses(segments, traces)
	if err != nil {
		return nil, err
	}
	number, err := input.ChooseDevice(uses, asked, header)
	if err != nil {
		return nil, err
	}
	d := &Device{Annotations: f.annotations(number), Stacks: f.stacks, Frames: f.frames, Oddities: f.oddities}
	d.HasAnnotations, d.NamesPools = f.Get(f.Root, "external_annotations") != 0, f.namesPools
	if number < len(traces) {
		if d.History, err = f.history(traces[number]); err != nil {
			return nil, fmt.Errorf("device_traces[%d]%w", number, err)
		}
	}
	if d.Segments, err = f.segments(segments, number); err != nil {
		return nil, err
	}
	if d.Settings, err = f.settings(); err != nil {
		return nil, fmt.Errorf("allocator_settings: %w", err)
	}
	d.Pools = f.pools
	return d, nil
}

func (f *file) annotations(device int) (found []Annotation) {
	for _, dict := range f.Items(f.Get(f.Root, "external_annotations")) {
		if on, _ := f.deviceOf(dict); on == device {
			at, _ := f.Int(f.Get(dict, "time_us"))
			found = append(found, Annotation{Name: f.Text(f.Get(dict, "name")), Starts: f.Text(f.Get(dict, "stage")) == "START", Microseconds: at})
		}
	}
	return found
}

// parts returns the final segments of all devices, and each device's history.
func (f *file) parts() (segments, traces []pickle.Value, err error) {
	const help = "it is not a PyTorch memory snapshot, which torch.cuda.memory._dump_snapshot writes: "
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

// deviceUses returns the devices that have entries or segments. If none has, it returns device 0.
func (f *file) deviceUses(segments, traces []pickle.Value) (map[int]input.DeviceUse, error) {
	const mostDevices = 1 << 12
	if len(traces) > mostDevices {
		return nil, errors.New("\"device_traces\" is too long to be a list of histories, one for each device")
	}
	uses := map[int]input.DeviceUse{}
	for device, history := range traces {
		if history.Kind() != pickle.List {
			return nil, fmt.Errorf("device_traces[%d] is %v, not a list of entries", device, history.Kind())
		}
		var use input.DeviceUse
		for _, item := range f.Items(history) {
			if i, ok := item.Unfold(foldedEntry); ok && f.entries.At(i).Action == Alloc {
				use.Allocations++
			} else if ok && f.entries.At(i).Action == OOM {
				use.RanOut = true
			}
		}
		if len(f.Items(history)) > 0 {
			uses[device] = use
		}
	}
	for i, segment := range segments {
		device, ok := f.deviceOf(segment)
		if !ok || device < 0 || device >= mostDevices {
			return nil, fmt.Errorf("segments[%d]: \"device\" is not a device's number", i)
		}
		size, _ := f.Int(f.Get(segment, "total_size"))
		use := uses[device]
		use.Held += units.Bytes(size)
		uses[device] = use
	}
	if len(uses) == 0 {
		uses[0] = input.DeviceUse{}
	}
	return uses, nil
}

// deviceOf returns the device of a segment or an annotation, which is 0 if it names none.
func (f *file) deviceOf(dict pickle.Value) (int, bool) {
	v := f.Get(dict, "device")
	device, ok := f.Int(v)
	return int(device), ok || v == 0
}
