package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/kineto"
	"github.com/allocsim/allocsim/internal/ledger"
	"github.com/allocsim/allocsim/trace/internal/input"
)

// utf8Mark is what some editors put before JSON that they save.
const utf8Mark = "\ufeff"

func isChromeTrace(head []byte) bool { return kineto.Detect(bytes.TrimPrefix(head, []byte(utf8Mark))) }

func readChrome(in *input.File, asked *int) (*Header, Source, error) {
	profile, err := decodeChrome(in, in.Limits)
	if err != nil {
		return nil, nil, err
	}
	header := &Header{}
	// An empty tensor's memory event says nothing.
	profile.Memory = slices.DeleteFunc(profile.Memory, func(m kineto.MemoryEvent) bool { return m.Size == 0 })
	if len(profile.Memory) == 0 {
		return nil, nil, noChromeMemory(profile)
	}
	ledger.Sort(profile.Memory, chromeEntry, false)
	device, err := input.ChooseDevice(chromeDeviceUses(profile.Memory), asked, header)
	if err != nil {
		return nil, nil, err
	}
	timeline := newChromeTimeline(profile, device, header)
	memory := slices.DeleteFunc(profile.Memory, func(m kineto.MemoryEvent) bool { return m.Device != device })
	log := newChromeLog(memory, header)

	var properties kineto.Properties
	if i := slices.IndexFunc(profile.Devices, func(p kineto.Properties) bool { return p.ID == device }); i >= 0 {
		properties = profile.Devices[i]
	}
	header.Recorded.Hardware = properties.Name
	pool := newChromePool(memory, profile.Calls, log.has.Totals, properties.TotalMemory)
	pool.describe(header)

	var out input.Batcher
	for i := range memory {
		timeline.addUntil(&out, memory[i].Time)
		log.addLost(&out, i)
		pool.addSteps(&out, i)
		log.add(&out, i)
	}
	timeline.addRest(&out)
	return header, out.Source(), nil
}

func decodeChrome(in *input.File, limits input.Limits) (*kineto.Profile, error) {
	content, err := in.Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	text := bufio.NewReaderSize(content, 1<<16)
	if mark, _ := text.Peek(len(utf8Mark)); string(mark) == utf8Mark {
		copy(mark, "   ") // blanked in the buffer, not skipped, so that offsets stay true
	}
	profile, err := kineto.Read(text, limits.Nesting)
	if at, ok := errors.AsType[*kineto.Error](err); ok && errors.Is(err, kineto.ErrTooDeep) {
		return nil, limits.TooDeep(fmt.Sprintf("byte %d: the JSON nests deeper than", at.Offset))
	}
	return profile, err
}

func noChromeMemory(profile *kineto.Profile) error {
	if profile.HostMemoryEvents > 0 {
		return fmt.Errorf("this Chrome trace has memory events for the CPU alone (%d): profile code that allocates "+
			"on the GPU (see docs/recording.md)", profile.HostMemoryEvents)
	}
	return errors.New("this Chrome trace has no [memory] events: record it with " +
		"torch.profiler.profile(profile_memory=True, record_shapes=True), or for JAX give the .xplane.pb " +
		"that lies beside it (see docs/recording.md)")
}

func chromeEntry(m *kineto.MemoryEvent) *ledger.Entry { return &m.Entry }

func chromeDeviceUses(memory []kineto.MemoryEvent) map[int]input.DeviceUse {
	uses := map[int]input.DeviceUse{}
	for i := range memory {
		use := uses[memory[i].Device]
		countUse(&use, memory[i].Kind)
		uses[memory[i].Device] = use
	}
	return uses
}

// newChromeLog puts one device's events in their final order and accounts for their blocks.
func newChromeLog(memory []kineto.MemoryEvent, header *Header) *profileLog {
	has := ledger.Has{Addresses: true, Totals: true}
	for i := range memory {
		has.Addresses = has.Addresses && memory[i].Has.Addresses
		has.Totals = has.Totals && memory[i].Has.Totals
	}
	ledger.Sort(memory, chromeEntry, has.Totals)
	entries := make([]ledger.Entry, len(memory))
	for i := range entries {
		entries[i] = memory[i].Entry
	}
	input.Warnf(header, "A Chrome trace has block sizes, which include PyTorch's rounding, in place of requested sizes. "+
		"It has no allocator settings, streams or private pools, so all blocks are replayed on one stream.")
	if !has.Totals {
		input.Warnf(header, "The profile has no running totals, so older blocks that it never frees are missing.")
	}
	return newProfileLog(entries, has, header)
}
