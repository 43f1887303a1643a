// Package chrome reads the Chrome traces that torch.profiler exports.
//
// The JSON is streamed, and only what a replay needs is kept: memory events, device work, the host
// calls that launch it or wait for it, step names, and the sizes of the operators behind it. One
// device's events then come from three sources: its blocks from a ledger, its segments from the
// pool's reserved total, and its launches, waits and phases from a timeline.
package chrome

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

var beginning = regexp.MustCompile(`^[ \t\r\n]*(\{[ \t\r\n]*["}]|\[[ \t\r\n]*[{[])`)

// Detect reports whether a file begins as a JSON object, or as a list of objects or lists.
func Detect(head []byte) bool {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), head)
	return beginning.Match(text)
}

// Read returns the trace of the device that was asked for, or else of the likeliest one.
func Read(in *infile.File, asked *int) (*model.Header, model.Source, error) {
	profile, err := readProfile(in)
	if err != nil {
		return nil, nil, err
	}
	uses := map[int]input.DeviceUse{}
	for _, m := range profile.Memory {
		uses[m.Device] = ledger.Count(uses[m.Device], m.Kind)
	}
	header := &model.Header{Clock: model.HostClock}
	device, err := input.ChooseDevice(uses, asked, header)
	if err != nil {
		return nil, nil, err
	}
	timeline, timelineWarnings := newTimeline(profile, device)

	memory := slices.DeleteFunc(profile.Memory, func(m memoryEvent) bool { return m.Device != device })
	has := commonFields(memory)
	ledger.Sort(memory, has.Totals)
	log := ledger.NewLog(memory, has)

	var properties deviceProperties
	if i := slices.IndexFunc(profile.Devices, func(p deviceProperties) bool { return p.ID == device }); i >= 0 {
		properties = profile.Devices[i]
	}
	pool := newPool(memory, profile.Calls, has.Totals, properties.TotalMemory)
	recorded, poolWarnings := pool.describe()
	recorded.Hardware, recorded.Addresses, recorded.Unverifiable = properties.Name, log.HasAddresses(), log.Unverifiable(pool.initial > 0)

	recorded.DeviceBytes = min(max(properties.TotalMemory, 0), units.MaxBytes)
	header.Recorded, header.Start = recorded, model.Start{Blocks: log.StartBlocks(), PoolBytes: pool.initial}
	header.Stacks = profile.Operators.Stacks
	header.Warnings = slices.Concat(header.Warnings, timelineWarnings, formatWarnings(has), log.Warnings(), poolWarnings)

	var out input.Batcher
	for i := range memory {
		timeline.addUntil(&out, memory[i].Time)
		log.AddLost(&out, i)
		pool.addSteps(&out, i)
		log.Add(&out, i)
	}
	timeline.addUntil(&out, math.MaxInt64)
	return header, out.Source(), nil
}

// readProfile returns a profile with at least one memory event, in order of time.
func readProfile(in *infile.File) (*profile, error) {
	profile, err := infile.Scan(in, func(content io.Reader) (*profile, error) {
		text := transform.NewReader(bufio.NewReaderSize(content, 1<<16), unicode.BOMOverride(transform.Nop))
		return decode(text, in.Limits)
	})
	if err != nil {
		return nil, err
	}
	// An empty tensor's memory event says nothing.
	profile.Memory = slices.DeleteFunc(profile.Memory, func(m memoryEvent) bool { return m.Size == 0 })
	if len(profile.Memory) == 0 {
		return nil, noMemoryEvents(profile)
	}
	ledger.Sort(profile.Memory, false)
	return profile, nil
}

func noMemoryEvents(profile *profile) error {
	if profile.HostMemoryEvents > 0 {
		return fmt.Errorf("this Chrome trace has memory events for the CPU alone (%d): profile code that allocates "+
			"on the GPU (see docs/recording.md)", profile.HostMemoryEvents)
	}
	return errors.New("this Chrome trace has no [memory] events: record it with " +
		"torch.profiler.profile(profile_memory=True, record_shapes=True), or for JAX give the .xplane.pb " +
		"that lies beside it (see docs/recording.md)")
}

// commonFields returns the fields that all of the events have.
func commonFields(memory []memoryEvent) ledger.Has {
	has := ledger.Has{Addresses: true, Totals: true}
	for i := range memory {
		has.Addresses = has.Addresses && memory[i].Has.Addresses
		has.Totals = has.Totals && memory[i].Has.Totals
	}
	return has
}

// formatWarnings says what the format cannot tell.
func formatWarnings(has ledger.Has) []string {
	warnings := []string{"A Chrome trace has block sizes, which include PyTorch's rounding, in place of requested sizes. " +
		"It has no allocator settings, streams or private pools, so all blocks are replayed on one stream."}
	if !has.Totals {
		warnings = append(warnings, "The profile has no running totals, so older blocks that it never frees are missing.")
	}
	return warnings
}
