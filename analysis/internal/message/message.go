// Package message finds an out-of-memory error amid a traceback or a log, and reads its figures.
package message

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// ToRecordTorch and ToRecordXLA say how to get a trace, which shows what a message cannot.
const (
	ToRecordTorch = "call torch.cuda.memory._record_memory_history() before the work starts and " +
		"torch.cuda.memory._dump_snapshot(\"snapshot.pickle\") where the error is caught, and ask about that file"
	ToRecordXLA = "profile the job from its start, with jax.profiler.trace or tf.profiler.experimental.start, and ask about the profile"
)

var (
	pythonFrame  = regexp.MustCompile(`File "+([^"]+)"+, line (\d+), in (<\w+>|[\pL\d_.]+)`)
	libraryPath  = regexp.MustCompile(`(site|dist)-packages|[\\/][Ll]ib[\\/](python[\d.]+|runpy)|^<frozen`)
	windowsPath  = regexp.MustCompile(`^[A-Za-z]:[\\/]`)
	summaryRow   = regexp.MustCompile(`\| (Allocated|GPU reserved|Non-releasable) memory +\| *(\d+ [KMGT]?i?B) *\|`)
	xlaException = regexp.MustCompile(`(?:Out of memory while trying to allocate|Failed to allocate request for) (\d+(?:\.\d+)?) ?(bytes|[KMGT]iB|B)`)
)

// reader keeps what the lines so far have shown.
type reader struct {
	line int
	// processes has those that labels have named. A line without a label is from the present one.
	processes map[origin]*process
	present   *process
	// ranks has each rank's last error with the pool's figures, and bare is the last error without them.
	ranks map[origin]*advice.Message
	bare  *advice.Message
	// errors counts those that have the pool's figures.
	errors                         int
	windows, jax, tensorflow, rocm bool
	// mention is the last line that speaks of running out of memory.
	mention int
	// exhausted is the last line with TensorFlow's or XLA's exception.
	exhausted int
	// summary has the first figure of each row of a memory_summary().
	summary map[string]string
}

// Read returns the last error in a text that has figures or, if several ranks failed, the worst of
// their last errors. It reads a log of any length in little memory.
func Read(text io.Reader) (*advice.Message, error) {
	r := reader{line: 1, ranks: map[origin]*advice.Message{}, processes: map[origin]*process{}, present: &process{}}
	for lines := bufio.NewReaderSize(plaintext.Decode(text), 1<<20); ; {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			// A number at the very end may have been cut short.
			r.takeText(strings.TrimRight(string(line), "0123456789"))
			return r.finish()
		}
		if r.takeText(string(line)); err == nil {
			r.line++
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
}

// takeText takes a line of the file, which may stand for several.
func (r *reader) takeText(text string) {
	for line := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == '\n' || c == '\r' }) {
		if plain := unescape(line); plain != line {
			r.takeText(plain)
		} else {
			r.take(strings.ReplaceAll(withoutColours(line), "\u00a0", " ")) // as text from a web page has
		}
	}
}

func (r *reader) take(line string) {
	words, from := unlabel(line)
	if from != (origin{}) {
		if len(r.processes) == 0 { // A copy may begin after its first line's label.
			r.processes[from] = r.present
		} else if r.processes[from] == nil {
			r.processes[from] = &process{}
		}
		r.present = r.processes[from]
	}
	r.takeFrame(line)
	r.takeErrors(r.present, words, from)
	r.jax = r.jax || strings.Contains(line, "jax") || strings.Contains(line, "pjrt")
	r.rocm = r.rocm || strings.Contains(line, "rocm") || strings.Contains(line, "ROCm")
	r.tensorflow = r.tensorflow || strings.Contains(line, "tensorflow") || strings.Contains(line, "keras")
	if strings.Contains(line, "OOM when") || strings.Contains(line, "RESOURCE_EXHAUSTED") || strings.Contains(line, "ResourceExhaustedError") {
		r.exhausted = r.line
	}
	if strings.Contains(line, "ut of memory") || r.exhausted == r.line {
		r.mention = r.line
		if found := xlaException.FindStringSubmatch(line); found != nil {
			m := &advice.Message{Line: r.line, Policy: "bfc", Source: r.present.source}
			m.Request = size(m, found[1], found[2])
			r.keep(m, from)
		}
	}
	if strings.Contains(line, " memory ") {
		for _, row := range summaryRow.FindAllStringSubmatch(line, -1) {
			if r.summary == nil {
				r.summary = map[string]string{}
			}
			r.summary[row[1]] = row[2]
		}
	}
}

func (r *reader) takeFrame(line string) {
	if strings.Contains(line, "Traceback (most recent") {
		r.present.source = ""
	}
	if !strings.Contains(line, `File "`) {
		return
	}
	for _, frame := range pythonFrame.FindAllStringSubmatch(line, -1) {
		if r.windows = r.windows || windowsPath.MatchString(frame[1]); !libraryPath.MatchString(frame[1]) {
			r.present.source = plaintext.Valid(frame[1] + ":" + frame[2] + " in " + frame[3])
		}
	}
}

func (r *reader) keep(m *advice.Message, from origin) {
	if m.Request == 0 {
		return
	}
	if m.Pool == nil {
		if r.bare == nil || m.Line >= r.bare.Line { // Errors end in another order than they begin.
			r.bare = m
		}
		return
	}
	if r.errors++; r.ranks[from] == nil || m.Line >= r.ranks[from].Line {
		r.ranks[from] = m
	}
}

// worst returns the error of the rank whose live bytes are furthest over its memory or, if all fit,
// of the one that lacked most for its request. It is nil if there is no error.
func (r *reader) worst() *advice.Message {
	if len(r.ranks) == 0 {
		return r.bare
	}
	return slices.MaxFunc(slices.Collect(maps.Values(r.ranks)), func(x, y *advice.Message) int {
		xOver, xLacks := shortfalls(x)
		yOver, yLacks := shortfalls(y)
		return cmp.Or(cmp.Compare(xOver, yOver), cmp.Compare(xLacks, yLacks), cmp.Compare(x.Line, y.Line), cmp.Compare(x.Request, y.Request))
	})
}

// shortfalls returns how far the request takes the live bytes, and the reserved bytes, over the memory.
func shortfalls(m *advice.Message) (live, reserved units.Bytes) {
	p := m.Pool
	held := p.Live + p.Pinned + p.IdleCache + p.IdlePool + p.Unseen
	memory := cmp.Or(m.Limit, held)
	if m.DeviceFree != nil {
		memory = min(held+*m.DeviceFree, cmp.Or(m.Limit, units.MaxBytes))
	}
	return max(p.Live+m.Request-memory, 0), held + m.Request - memory
}

func (r *reader) finish() (*advice.Message, error) {
	r.end(r.present)
	for _, from := range slices.SortedFunc(maps.Keys(r.processes), func(x, y origin) int { return cmp.Compare(x.task+x.rank, y.task+y.rank) }) {
		r.end(r.processes[from])
	}
	switch m := r.worst(); {
	case m != nil:
		m.Errors, m.Ranks, m.Job.Windows = max(r.errors, 1), max(len(r.ranks), 1), r.windows
		m.Job.TensorFlow = !m.FromTorch && !r.jax && (m.Job.TensorFlow || r.tensorflow)
		if r.rocm && !m.FromTorch { // PyTorch's message names its platform itself
			m.Job.Vendor = model.AMD
		}
		return m, nil
	case r.summary != nil:
		figure := func(row string) string { return cmp.Or(r.summary[row], "an unknown amount") }
		return nil, fmt.Errorf("it is PyTorch's memory_summary(), with %s allocated, %s reserved and %s free but pinned. "+
			"It has no failed request, so there is no verdict. Give the text of the error itself or, better, %s",
			figure("Allocated"), figure("GPU reserved"), figure("Non-releasable"), ToRecordTorch)
	case r.exhausted > 0:
		return nil, fmt.Errorf("line %d has TensorFlow's or XLA's exception, without the allocator's figures. Give the log before it too, "+
			"from \"ran out of memory\" to the allocator's totals; TF_CPP_MIN_LOG_LEVEL=0 makes it appear. Or %s", r.exhausted, ToRecordXLA)
	case r.mention > 0:
		return nil, fmt.Errorf("line %d speaks of running out of memory, but not in the words of PyTorch's caching allocator or of XLA's, "+
			"so it has no figures to judge. The driver, a library or the host may have run out. With PyTorch, %s", r.mention, ToRecordTorch)
	}
	return nil, advice.ErrNoMessage
}

// size reads a figure of a message, and adds what rounding may have hidden to the message's slack.
func size(m *advice.Message, number, unit string) units.Bytes {
	number = strings.Replace(number, ",", ".", 1)
	value, _ := strconv.ParseFloat(number, 64)
	scale := 1.0
	if len(unit) == len("KiB") {
		scale = math.Pow(1024, float64(1+strings.IndexByte("KMGT", unit[0])))
	}
	if _, decimals, rounded := strings.Cut(number, "."); rounded {
		m.Slack += units.Bytes(scale / 2 / math.Pow(10, float64(len(decimals))))
	}
	return units.Bytes(min(value*scale, float64(mostBytes)))
}

// mostBytes keeps sums of absurd figures from overflowing.
const mostBytes = units.MaxBytes / 16
