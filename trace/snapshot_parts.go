package trace

import (
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/internal/pickle"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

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

// deviceUses returns the devices that have entries or segments. If none has, it returns device 0.
func (f *snapshotFile) deviceUses(segments, traces []pickle.Value) (map[int]input.DeviceUse, error) {
	const mostDevices = 1 << 12
	if len(traces) > mostDevices {
		return nil, errors.New("\"device_traces\" is too long to be a list of histories, one for each device")
	}
	uses := map[int]input.DeviceUse{}
	for device, history := range traces {
		if history.Kind() != pickle.List {
			return nil, fmt.Errorf("device_traces[%d] is %v, not a list of entries", device, history.Kind())
		}
		if items := f.Items(history); len(items) > 0 {
			uses[device] = f.useInHistory(items)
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

func (f *snapshotFile) useInHistory(items []pickle.Value) (use input.DeviceUse) {
	for _, item := range items {
		if i, ok := item.Unfold(foldedEntry); ok {
			switch f.entries.At(i).action {
			case actionAlloc:
				use.Allocations++
			case actionOOM:
				use.RanOut = true
			}
		}
	}
	return use
}

// deviceOf returns the device of a segment or an annotation, which is 0 if it names none.
func (f *snapshotFile) deviceOf(dict pickle.Value) (int, bool) {
	v := f.Get(dict, "device")
	device, ok := f.Int(v)
	return int(device), ok || v == 0
}

// history returns the entries of one device's list, and lets go of all others.
func (f *snapshotFile) history(list pickle.Value) (snapshotHistory, error) {
	items := f.Items(list)
	first, inOrder := 0, true
	for i, item := range items {
		index, ok := item.Unfold(foldedEntry)
		if !ok {
			return snapshotHistory{}, fmt.Errorf("[%d] is %v without an \"action\", not an entry", i, item.Kind())
		}
		if i == 0 {
			first = index
		}
		inOrder = inOrder && index == first+i
	}
	if !inOrder { // The list shares entries, as one that was put together by a script may.
		first = f.entries.Len()
		for _, item := range items {
			index, _ := item.Unfold(foldedEntry)
			*f.entries.Add() = *f.entries.At(index)
		}
	}
	entries := f.entries
	entries.Keep(first, first+len(items))
	return snapshotHistory{entries: &entries, first: first, length: len(items)}, nil
}
