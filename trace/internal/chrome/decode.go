package chrome

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/units"
)

// The profiler copies names into the file byte for byte, and repeats some keys.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// decode reads a trace, and keeps only what a replay needs. Its errors are of type *infile.Fault.
func decode(r io.Reader, limits infile.Limits) (*profile, error) {
	source := &boundedSource{reader: r}
	source.json = jsontext.NewDecoder(source, lenient)
	d := &decoder{json: source.json, maxDepth: limits.Nesting, collector: newCollector()}
	if err := d.document(); err != nil {
		return nil, d.locate(err, limits)
	}
	return d.finish(), nil
}

var errTooDeep = errors.New("the JSON is nested too deeply")

// longestValue bounds a string, or a member of an event: the decoder holds each of those whole.
const longestValue = 16 * units.MiB

var errLongValue = fmt.Errorf("the file is damaged: no trace has a single value of more than %v", longestValue)

// boundedSource stops feeding a decoder that has too much of one value in its buffer.
type boundedSource struct {
	reader io.Reader
	json   *jsontext.Decoder
}

func (s *boundedSource) Read(p []byte) (int, error) {
	if units.Bytes(len(s.json.UnreadBuffer())) > longestValue {
		return 0, errLongValue
	}
	return s.reader.Read(p)
}

type decoder struct {
	*collector
	json     *jsontext.Decoder
	maxDepth int
	event    event
}

// event has the members of one trace event as JSON text, less the quotes of strings. Most events
// are of no interest, so nothing is parsed until the name and category are known.
type event struct {
	phase, category, name, pid, tid, time, duration, args []byte
}

// locate gives an error its offset and plain words.
func (d *decoder) locate(err error, limits infile.Limits) error {
	if located, ok := errors.AsType[*infile.Fault](err); ok {
		return located
	}
	offset := d.json.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = syntax.ByteOffset, fmt.Errorf("this is not valid JSON: %w", syntax.Err)
		// The JSON package has a depth limit of its own, which a value that is read whole meets first.
		if strings.Count(string(syntax.JSONPointer), "/") > d.maxDepth {
			err = errTooDeep
		}
	}
	switch {
	case errors.Is(err, errTooDeep):
		err = limits.TooDeep("the JSON nests deeper than")
	case errors.Is(err, errLongValue):
		err = errLongValue
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		err = errors.New("the file is cut off before the end of the JSON; was the export still running?")
	}
	return &infile.Fault{Offset: offset, Err: err}
}

func (d *decoder) document() error {
	found := d.json.PeekKind() == '['
	var err error
	if found {
		err = d.events()
	} else {
		err = d.members("the file", func(name []byte) error {
			switch string(name) {
			case "traceEvents":
				found = true
				return d.events()
			case "deviceProperties":
				return d.properties()
			}
			return d.skip()
		})
	}
	if err != nil {
		return err
	}
	if !found {
		return &infile.Fault{Err: errors.New(`this is JSON, but not a Chrome trace: it has no "traceEvents"`)}
	}
	end := d.json.InputOffset()
	if _, err = d.json.ReadToken(); err == nil {
		return &infile.Fault{Offset: end, Err: errors.New("more JSON follows the trace; give one trace to a file")}
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (d *decoder) open(kind jsontext.Kind, what, shape string) error {
	token, err := d.json.ReadToken()
	if err == nil && token.Kind() != kind {
		return fmt.Errorf("%s is not %s", what, shape)
	}
	return err
}

// members calls visit with each name of an object, which is valid until visit reads the value.
func (d *decoder) members(what string, visit func(name []byte) error) error {
	if err := d.open('{', what, "an object"); err != nil {
		return err
	}
	for d.json.PeekKind() != '}' {
		name, err := d.json.ReadValue()
		if err != nil {
			return err
		}
		if err := visit(name[1 : len(name)-1]); err != nil {
			return err
		}
	}
	_, err := d.json.ReadToken()
	return err
}

// skip passes over a value without holding it.
func (d *decoder) skip() error {
	for depth := d.json.StackDepth(); ; {
		if _, err := d.json.ReadToken(); err != nil {
			return err
		}
		if d.json.StackDepth() > d.maxDepth {
			return errTooDeep
		}
		if d.json.StackDepth() == depth {
			return nil
		}
	}
}

// value reads a whole value, which is valid until the next read.
func (d *decoder) value() (jsontext.Value, error) {
	value, err := d.json.ReadValue()
	if err != nil {
		return nil, err
	}
	// Counting brackets is quick, and nearly always shows that no closer look is needed.
	room := d.maxDepth - d.json.StackDepth()
	if len(value) > 2*room && bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) > room {
		inner := decoder{json: jsontext.NewDecoder(bytes.NewBuffer(value), lenient), maxDepth: room}
		err = inner.skip()
	}
	return value, err
}

func (d *decoder) properties() error {
	value, err := d.value()
	if err == nil && json.Unmarshal(value, &d.Devices, lenient) != nil {
		return errors.New(`"deviceProperties" is not a list of devices with numbers for ids and sizes`)
	}
	return err
}

func (d *decoder) events() error {
	if err := d.open('[', `"traceEvents"`, "a list"); err != nil {
		return err
	}
	if d.json.PeekKind() == '[' && d.json.StackDepth() == 1 {
		return errors.New("this is a list of lists, as from export_memory_timeline, which does not tell which block " +
			"a free belongs to; use export_chrome_trace")
	}
	for d.json.PeekKind() != ']' {
		if err := d.readEvent(); err != nil {
			return err
		}
	}
	_, err := d.json.ReadToken()
	return err
}

func (d *decoder) readEvent() error {
	e := &d.event
	for _, member := range [...]*[]byte{&e.phase, &e.category, &e.name, &e.pid, &e.tid, &e.time, &e.duration, &e.args} {
		*member = (*member)[:0]
	}
	offset := d.json.InputOffset() + int64(max(0, bytes.IndexByte(d.json.UnreadBuffer(), '{')))
	if err := d.members("an event", d.readMember); err != nil {
		return err
	}
	if err := d.collect(e); err != nil {
		return &infile.Fault{Offset: offset, Err: fmt.Errorf("event %.60q: %w", e.name, err)}
	}
	return nil
}

func (d *decoder) readMember(name []byte) error {
	member := d.event.member(name)
	if member == nil {
		return d.skip()
	}
	value, err := d.value()
	switch {
	case err != nil:
		return err
	case value.Kind() != '"':
		*member = append((*member)[:0], value...)
	case bytes.IndexByte(value, '\\') < 0:
		*member = append((*member)[:0], value[1:len(value)-1]...)
	default:
		// The only possible complaint is of invalid UTF-8, which has been replaced.
		*member, _ = jsontext.AppendUnquote((*member)[:0], value)
	}
	return nil
}

func (e *event) member(name []byte) *[]byte {
	switch string(name) {
	case "ph":
		return &e.phase
	case "cat":
		return &e.category
	case "name":
		return &e.name
	case "pid":
		return &e.pid
	case "tid":
		return &e.tid
	case "ts":
		return &e.time
	case "dur":
		return &e.duration
	case "args":
		return &e.args
	}
	return nil
}
