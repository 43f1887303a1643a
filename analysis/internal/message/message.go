// Package message finds an out-of-memory error amid a traceback or a log, and reads its figures.
package message

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/units"
)

// ToRecordTorch and ToRecordXLA say how to get a trace, which shows what a message cannot.
const (
	ToRecordTorch = "call torch.cuda.memory._record_memory_history() before the work starts and " +
		"torch.cuda.memory._dump_snapshot(\"snapshot.pickle\") where the error is caught, and ask about that file"
	ToRecordXLA = "profile the job from its start, with jax.profiler.trace or tf.profiler.experimental.start, and ask about the profile"
)

var (
	colours      = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	pythonFrame  = regexp.MustCompile(`File "([^"]+)", line (\d+), in ([^\s\\]+)`)
	libraryPath  = regexp.MustCompile(`(site|dist)-packages|[\\/][Ll]ib[\\/](python[\d.]+|runpy)|^<frozen`)
	windowsPath  = regexp.MustCompile(`^[A-Za-z]:[\\/]`)
	summaryRow   = regexp.MustCompile(`\| (Allocated|GPU reserved|Non-releasable) memory +\| *(\d+ [KMGT]?i?B) *\|`)
	xlaException = regexp.MustCompile(`(?:Out of memory while trying to allocate|Failed to allocate request for) (\d+(?:\.\d+)?) ?(bytes|[KMGT]iB|B)`)
)

// reader keeps what the lines so far have shown.
type reader struct {
	line int
	// best is the last error that has the pool's figures or, if none has, the last error.
	best *advice.Message
	// errors counts those that have the pool's figures.
	errors int
	// torch and dump are errors whose lines are still being read.
	torch *passage
	dump  *dump
	// source is the innermost line of the user's own in the latest traceback.
	source                   string
	windows, jax, tensorflow bool
	// mention is the last line that speaks of running out of memory.
	mention int
	// summary has the first figure of each row of a memory_summary().
	summary map[string]string
}

// Read returns the last error in a text that has figures. It reads a log of any length in little memory.
func Read(text io.Reader) (*advice.Message, error) {
	r, lines := reader{line: 1}, bufio.NewReaderSize(plaintext.Decode(text), 1<<20)
	for {
		line, err := lines.ReadSlice('\n')
		if r.take(line); err == nil {
			r.line++
		} else if errors.Is(err, io.EOF) {
			return r.finish()
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
}

func (r *reader) take(raw []byte) {
	if bytes.IndexByte(raw, 0x1b) >= 0 {
		raw = colours.ReplaceAll(raw, nil)
	}
	line := strings.ReplaceAll(string(raw), "\u00a0", " ") // as text from a web page has
	r.takeTorch(line)
	for part := range strings.SplitSeq(line, "\r") {
		r.takeDump(part)
	}
	r.takeFrame(line)
	r.jax = r.jax || strings.Contains(line, "jax") || strings.Contains(line, "pjrt")
	r.tensorflow = r.tensorflow || strings.Contains(line, "tensorflow") || strings.Contains(line, "keras")
	if strings.Contains(line, "ut of memory") || strings.Contains(line, "OOM when") || strings.Contains(line, "RESOURCE_EXHAUSTED") {
		r.mention = r.line
		if found := xlaException.FindStringSubmatch(line); found != nil {
			m := r.begin("bfc")
			m.Request = size(m, found[1], found[2])
			r.keep(m)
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
		r.source = ""
	}
	if !strings.Contains(line, `File "`) {
		return
	}
	for _, frame := range pythonFrame.FindAllStringSubmatch(line, -1) {
		if r.windows = r.windows || windowsPath.MatchString(frame[1]); !libraryPath.MatchString(frame[1]) {
			r.source = plaintext.Valid(frame[1] + ":" + frame[2] + " in " + frame[3])
		}
	}
}

// begin starts an error at the present line.
func (r *reader) begin(policy string) *advice.Message {
	return &advice.Message{Line: r.line, Policy: policy, Source: r.source}
}

func (r *reader) keep(m *advice.Message) {
	if m.Request == 0 {
		return
	}
	if m.Pool != nil {
		r.errors++
	}
	if r.best == nil || m.Pool != nil || r.best.Pool == nil {
		r.best = m
	}
}

func (r *reader) finish() (*advice.Message, error) {
	r.endTorch()
	r.endDump()
	switch m := r.best; {
	case m != nil:
		m.Errors, m.Job.Windows = max(r.errors, 1), r.windows
		m.Job.TensorFlow = !m.FromTorch && !r.jax && (m.Job.TensorFlow || r.tensorflow)
		return m, nil
	case r.summary != nil:
		figure := func(row string) string { return cmp.Or(r.summary[row], "an unknown amount") }
		return nil, fmt.Errorf("it is PyTorch's memory_summary(), with %s allocated, %s reserved and %s free but pinned. "+
			"It has no failed request, so there is no verdict. Give the text of the error itself or, better, %s",
			figure("Allocated"), figure("GPU reserved"), figure("Non-releasable"), ToRecordTorch)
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
