package xplane

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/units"
)

const (
	jaxAlloc, jaxFree, jaxRetry = "MemoryAllocation", "MemoryDeallocation", "AllocatorRetry::AllocateRaw"
	// jaxPatience is a little under the 10 s for which XLA retries before it gives up.
	jaxPatience = 9900 * units.Millisecond
)

var jaxDeviceAllocator = regexp.MustCompile(`^(?:GPU_(\d{1,6})_bfc|TPU_(\d{1,6}))$`)

// jaxProfile is the memory events of a profile, by device.
type jaxProfile struct {
	space   *xSpace
	devices map[int]*jaxDevice
	// allocators gives the device of each allocator seen, or nil if it is not a device's own.
	allocators map[string]*jaxDevice
	retries    []jaxRetrySpan
	tally      input.Tally
	operators  ledger.Operators
}

type jaxDevice struct {
	events []memoryEvent
	limit  units.Bytes
	// firstPeak is the allocator's own peak of bytes in use, at the earliest event.
	firstPeak units.Bytes
	// stalls are the waits for memory that ended well, and failures those that did not.
	stalls, failures int
	lastFailure      units.Nanos
	// isTPU says that the events are a TPU's. reserved is then the most that it set aside for running programs.
	isTPU    bool
	reserved units.Bytes
}

type jaxRetrySpan struct {
	thread     int32
	start, end units.Nanos
}

func readJAXProfile(in *infile.File) (*jaxProfile, error) {
	space, err := infile.Scan(in, readSpace)
	if err != nil {
		return nil, err
	}
	p := &jaxProfile{space: space, devices: map[int]*jaxDevice{}, allocators: map[string]*jaxDevice{}}
	events, err := in.Open()
	if err != nil {
		return nil, err
	}
	defer events.Close()
	if err := p.space.readEvents(events, []string{jaxAlloc, jaxFree, jaxRetry}, p.take); err != nil {
		return nil, err
	}
	if len(p.devices) == 0 {
		return nil, p.noEvents()
	}
	p.assignRetries()
	return p, nil
}

func (p *jaxProfile) noEvents() error {
	found := ""
	if len(p.allocators) > 0 {
		found = fmt.Sprintf(", only of %.200q", slices.Sorted(maps.Keys(p.allocators)))
	}
	return errors.New("this JAX profile has no memory events of a GPU's or a TPU's allocator" + found +
		`; run on the device inside "with jax.profiler.trace(folder):", with host_tracer_level at 2 or more ` +
		"and XLA_PYTHON_CLIENT_ALLOCATOR unset (see docs/recording.md)")
}

func (p *jaxProfile) take(e *xEvent) error {
	if e.Name == jaxRetry {
		p.retries = append(p.retries, jaxRetrySpan{thread: int32(e.Line), start: e.Time, end: e.Time + e.Duration})
		return nil
	}
	name := e.Stats.Text("allocator_name")
	if index, numbered := e.Stats.Int("index_on_host"); name == "" && numbered {
		name = "TPU_" + strconv.FormatInt(index, 10) // its allocator has no name
	}
	device, known := p.allocators[name]
	if !known {
		if match := jaxDeviceAllocator.FindStringSubmatch(name); match != nil {
			number, _ := strconv.Atoi(match[1] + match[2])
			device = &jaxDevice{firstPeak: units.MaxBytes, isTPU: match[2] != ""}
			p.devices[number] = device
		}
		p.allocators[name] = device
	}
	if device == nil {
		return nil
	}
	if err := device.take(e, &p.tally, &p.operators); err != nil {
		return &infile.Fault{Offset: e.Offset, Err: fmt.Errorf("%s event: %w", e.Name, err)}
	}
	return nil
}

func (d *jaxDevice) take(e *xEvent, tally *input.Tally, operators *ledger.Operators) (err error) {
	size := func(name string, least int64) units.Bytes {
		n, ok := e.Stats.Int(name)
		if err == nil && !ok {
			err = fmt.Errorf("it has no %s", name)
		} else if err == nil && (n < least || n > int64(units.MaxBytes)) {
			err = fmt.Errorf("%s is %d, which is out of range", name, n)
		}
		return units.Bytes(n)
	}
	event := memoryEvent{Fragmentation: -1}
	event.Time, event.Thread = e.Time, int32(e.Line)
	if e.Name == jaxAlloc {
		event.Stack = operators.Stack(e.Stats.Text("tf_op"))
	}
	var reserved units.Bytes
	if d.isTPU {
		// A TPU gives memory even for a request of no bytes.
		event.Size = cmp.Or(size("requested_bytes", 0), size("allocation_bytes", 1))
		if _, known := e.Stats.Int("bytes_reserved"); known {
			reserved = size("bytes_reserved", 0)
		}
	} else {
		event.Size = size("requested_bytes", 1)
	}
	event.Held, event.Total = size("allocation_bytes", int64(event.Size)), size("bytes_allocated", 0)
	d.reserved = max(d.reserved, reserved)
	// A region that the driver rounded up can take the pool past its limit.
	limit := event.Total + reserved + size("bytes_available", -int64(event.Total))
	address, ok := e.Stats.Int("addr")
	if err == nil && !ok {
		err = errors.New("it has no addr")
	}
	if event.Address = units.Address(address); e.Name == jaxFree {
		event.Kind = ledger.Free
	}
	if fragmentation, ok := e.Stats.Float("fragmentation"); ok {
		event.Fragmentation = fragmentation
	}
	if len(d.events) > 0 && limit != d.limit {
		tally.Note("The allocator's limit changes within the profile, and the highest is used", "byte", e.Offset)
	}
	peak, _ := e.Stats.Int("peak_bytes_in_use")
	d.limit, d.firstPeak = min(max(d.limit, limit), units.MaxBytes), min(d.firstPeak, units.Bytes(peak))
	d.events = append(d.events, event)
	return err
}

// assignRetries gives each wait for memory to a device, since its span names no allocator. It
// takes the device that the waiting thread used last or, failing that, that any thread did.
func (p *jaxProfile) assignRetries() {
	const mostRetries = 256 // each costs a walk over the events; the latest matter most
	slices.SortStableFunc(p.retries, func(a, b jaxRetrySpan) int { return cmp.Compare(a.end, b.end) })
	numbers := slices.Sorted(maps.Keys(p.devices))
	for _, retry := range p.retries[max(0, len(p.retries)-mostRetries):] {
		owner, last := p.devices[numbers[0]], (*memoryEvent)(nil)
		for _, number := range numbers {
			device := p.devices[number]
			for i := range device.events {
				if e := &device.events[i]; e.Time <= retry.end && retry.isCloser(e, last) {
					owner, last = device, e
				}
			}
		}
		served := last != nil && last.Thread == retry.thread && last.Kind == ledger.Alloc && last.Time > retry.start
		if served {
			owner.stalls++
		} else if retry.end-retry.start >= jaxPatience {
			owner.failures, owner.lastFailure = owner.failures+1, retry.end
		}
	}
}

// isCloser prefers an event of the waiting thread, and then the later one.
func (r jaxRetrySpan) isCloser(e, than *memoryEvent) bool {
	if than == nil {
		return true
	}
	if same := e.Thread == r.thread; same != (than.Thread == r.thread) {
		return same
	}
	return e.Time >= than.Time
}

func (p *jaxProfile) deviceUses() map[int]input.DeviceUse {
	uses := map[int]input.DeviceUse{}
	for number, device := range p.devices {
		use := input.DeviceUse{RanOut: device.failures > 0}
		for i := range device.events {
			use = ledger.Count(use, device.events[i].Kind)
		}
		uses[number] = use
	}
	return uses
}

func (p *jaxProfile) deviceName(number int) string {
	for _, plane := range p.space.Planes {
		switch plane.Name {
		case "/device:GPU:" + strconv.Itoa(number):
			return strings.ToValidUTF8(plane.Stats.Text("gpu_device_name"), "\ufffd")
		case "/device:TPU:" + strconv.Itoa(number):
			return strings.ToValidUTF8(plane.Stats.Text("device_type_string"), "\ufffd")
		}
	}
	return ""
}

func (p *jaxProfile) warnings() []string {
	warnings := p.tally.Warnings()
	var others []string
	for _, name := range slices.Sorted(maps.Keys(p.allocators)) {
		if p.allocators[name] == nil && !strings.Contains(name, "host") && !strings.Contains(name, "cpu") {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		warnings = append(warnings, fmt.Sprintf("Only the device's main allocator is read; left out: %.80q.", others[:min(len(others), 8)]))
	}
	if len(p.space.Notes) > 0 {
		warnings = append(warnings, fmt.Sprintf("The profiler reported: %.300q.", p.space.Notes[0]))
	}
	return warnings
}
