package chrome

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// c10::DeviceType.
const deviceCPU, deviceCUDA, deviceHIP = 0, 1, 6

// collector keeps what matters of each event.
type collector struct {
	profile
	names   map[string]string
	threads map[string]int32
	key     []byte

	launches    map[int64]hostSpan // by correlation
	tensorOps   []namedSpan        // every aten operator
	operators   []operator         // those that have a cost
	outputs     convolutionOutputs
	annotations []phaseSpan
}

type hostSpan struct {
	timeSpan
	thread int32
}

type namedSpan struct {
	hostSpan
	name string
}

func newCollector() *collector {
	return &collector{
		names: map[string]string{}, threads: map[string]int32{},
		launches: map[int64]hostSpan{}, outputs: convolutionOutputs{},
	}
}

// collect takes an event by its category, in the spellings of PyTorch 1.9 and of today.
func (c *collector) collect(e *event) error {
	switch string(e.name) {
	case "[memory]":
		return c.memory(e, false)
	case "[OutOfMemory]":
		return c.memory(e, true)
	}
	if string(e.phase) != "X" {
		return nil
	}
	switch string(e.category) {
	case "kernel", "Kernel":
		return c.work(e, model.Kernel)
	case "gpu_memset", "Memset":
		return c.work(e, model.Memset)
	case "gpu_memcpy", "Memcpy":
		return c.work(e, copyKind(e.name))
	case "cuda_runtime", "cuda_driver", "xpu_runtime", "privateuse1_runtime", "Runtime":
		return c.call(e)
	case "cpu_op", "Operator", "user_annotation":
		return c.operator(e)
	}
	return nil
}

func (c *collector) intern(name []byte) string {
	text, ok := c.names[string(name)]
	if !ok {
		text = strings.ToValidUTF8(string(name), "\uFFFD")
		c.names[string(name)] = text
	}
	return text
}

func (c *collector) thread(e *event) int32 {
	c.key = append(append(append(c.key[:0], e.pid...), '/'), e.tid...)
	id, ok := c.threads[string(c.key)]
	if !ok {
		id = int32(len(c.threads))
		c.threads[string(c.key)] = id
	}
	return id
}

func (c *collector) memory(e *event, failed bool) error {
	var args struct {
		Type      integer `json:"Device Type"`
		Device    integer `json:"Device Id"`
		Address   handle  `json:"Addr"`
		Bytes     integer `json:"Bytes"`
		Allocated integer `json:"Total Allocated"`
		Reserved  integer `json:"Total Reserved"`
	}
	if err := e.parseArgs(&args); err != nil {
		return err
	}
	if !args.Type.set || !args.Bytes.set {
		return errors.New(`it needs "Device Type" and "Bytes" in its "args"`)
	}
	if args.Type.value == deviceCPU {
		c.HostMemoryEvents++
		return nil
	}
	m := memoryEvent{
		Device: int(max(0, args.Device.value)),
		CUDA:   args.Type.value == deviceCUDA || args.Type.value == deviceHIP,
		Has:    ledger.Has{Addresses: args.Address.set || failed, Totals: args.Allocated.set && args.Reserved.set},
	}
	m.Thread, m.Address = c.thread(e), units.Address(args.Address.value)
	if failed {
		m.Kind = ledger.Failure
	} else if args.Bytes.value < 0 {
		m.Kind, args.Bytes.value = ledger.Free, -args.Bytes.value
	}
	var errs [4]error
	m.Time, errs[0] = parseMicros("ts", e.time)
	m.Size, errs[1] = size("Bytes", args.Bytes.value)
	m.Total, errs[2] = size("Total Allocated", args.Allocated.value)
	m.Reserved, errs[3] = size("Total Reserved", args.Reserved.value)
	m.Held = m.Size
	c.Memory = append(c.Memory, m)
	return cmp.Or(errs[:]...)
}

// copyKind reads names such as "Memcpy HtoD (Pageable -> Device)" and "CopyDeviceToHost".
func copyKind(name []byte) model.WorkKind {
	has := func(part string) bool { return bytes.Contains(name, []byte(part)) }
	switch {
	case has("Hto") || has("HostToDevice") || has("H2D"):
		return model.CopyToDevice
	case has("toH") || has("DeviceToHost") || has("D2H"):
		return model.CopyToHost
	}
	return model.CopyOnDevice
}

func (c *collector) work(e *event, kind model.WorkKind) error {
	var args struct {
		Device      integer  `json:"device"`
		Stream      handle   `json:"stream"`
		Correlation handle   `json:"correlation"`
		Bytes       integer  `json:"bytes"`
		Occupancy   estimate `json:"est. achieved occupancy %"`
		Warps       estimate `json:"warps per SM"`
	}
	if err := e.parseArgs(&args); err != nil {
		return err
	}
	w := deviceWork{
		Work:   model.Work{Name: c.intern(e.name), Kind: kind, Occupancy: min(100, float64(args.Occupancy))},
		Device: int(args.Device.value), Stream: model.Stream(args.Stream.value), warpsPerSM: float64(args.Warps), correlation: args.Correlation.value,
	}
	if !args.Device.set { // as in a copy between devices
		w.Device, _ = strconv.Atoi(string(e.pid))
	}
	var errs [2]error
	w.timeSpan, errs[0] = e.span()
	w.Bytes, errs[1] = size("bytes", args.Bytes.value)
	w.Duration = max(1, w.End-w.Start) // 0 would mean unknown
	c.Work = append(c.Work, w)
	return cmp.Or(errs[:]...)
}

// callKinds is by name without the runtime's prefix. A copy that is not asynchronous also waits.
var callKinds = map[string]callKind{
	"DeviceSynchronize": syncDevice, "CtxSynchronize": syncDevice, "ThreadSynchronize": syncDevice,
	"StreamSynchronize": syncPart, "EventSynchronize": syncPart, "Memcpy": syncPart, "MemcpyWithStream": syncPart,
	"Malloc": mallocCall, "Free": freeOutside,
}

func (c *collector) call(e *event) error {
	var args struct {
		Correlation handle `json:"correlation"`
	}
	span, err := e.span()
	if err = cmp.Or(err, e.parseArgs(&args)); err != nil {
		return err
	}
	thread := c.thread(e)
	if args.Correlation.value != 0 {
		c.launches[args.Correlation.value] = hostSpan{timeSpan: span, thread: thread}
	}
	c.ROCm = c.ROCm || bytes.HasPrefix(e.name, []byte("hip"))
	if kind, ok := callKinds[string(bytes.TrimLeft(e.name, "abcdefghijklmnopqrstuvwxyz"))]; ok {
		c.Calls = append(c.Calls, runtimeCall{timeSpan: span, Kind: kind, thread: thread})
	}
	return nil
}

func (c *collector) operator(e *event) error {
	name, isTensorOp := bytes.CutPrefix(e.name, []byte("aten::"))
	isStep := bytes.HasPrefix(e.name, []byte("ProfilerStep#"))
	if !isTensorOp && !isStep && string(e.category) != "user_annotation" {
		return nil
	}
	span, err := e.span()
	switch {
	case err != nil:
		return err
	case isStep:
		c.Phases = append(c.Phases, phaseSpan{timeSpan: span, Name: c.intern(e.name)})
	case !isTensorOp:
		c.annotations = append(c.annotations, phaseSpan{timeSpan: span, Name: c.intern(e.name)})
	default:
		at := hostSpan{timeSpan: span, thread: c.thread(e)}
		c.tensorOps = append(c.tensorOps, namedSpan{hostSpan: at, name: c.intern(e.name)})
		if rule, ok := costRules[string(bytes.TrimSuffix(name, []byte("_")))]; ok {
			c.operators = append(c.operators, operator{hostSpan: at, cost: rule(parseInputs(e, c.outputs))})
		}
	}
	return nil
}
