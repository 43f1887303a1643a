package pickle

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/allocsim/allocsim/internal/infile"
)

// DecodeJSON reads the same plain data as Python's json.dump writes it. The error is an *infile.Fault.
func DecodeJSON(source io.Reader, opts Options) (*Document, error) {
	d := newDecoder(source, opts)
	json := jsontext.NewDecoder(source, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	var err error
	if d.Root, err = d.jsonValue(json); err == nil {
		if _, err = json.ReadToken(); errors.Is(err, io.EOF) {
			return d.Document, nil
		} else if err == nil {
			err = errors.New("more JSON follows the snapshot; give one snapshot to a file")
		}
	}
	offset := json.InputOffset()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file is cut off before the end of the JSON")
	} else if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = syntax.ByteOffset, fmt.Errorf("this is not valid JSON: %w", syntax.Err)
	}
	return nil, &infile.Fault{Offset: offset, Err: err}
}

func (d *decoder) jsonValue(json *jsontext.Decoder) (Value, error) {
	token, err := json.ReadToken()
	switch {
	case err != nil:
		return 0, err
	case d.room < 0:
		return 0, d.opts.Limits.TooMuchMemo(keepsTooMuch)
	case json.StackDepth() > d.opts.Limits.Nesting:
		return 0, d.opts.Limits.TooDeep("it nests deeper than")
	}
	switch token.Kind() {
	case '{':
		return d.jsonContainer(json, Dict, '}')
	case '[':
		return d.jsonContainer(json, List, ']')
	case '"':
		return d.intern([]byte(token.String())), nil
	case '0':
		return d.jsonNumber(token.String()), nil
	case 't':
		return makeValue(Bool, 1), nil
	case 'f':
		return makeValue(Bool, 0), nil
	}
	return makeValue(None, 0), nil
}

func (d *decoder) jsonContainer(json *jsontext.Decoder, kind Kind, end jsontext.Kind) (Value, error) {
	container := d.newContainer(kind)
	for json.PeekKind() != end {
		item, err := d.jsonValue(json)
		if err != nil {
			return 0, err
		}
		d.stack = append(d.stack, item)
		if err := d.move(&d.open[container.payload()], len(d.stack)-1); err != nil {
			return 0, err
		}
	}
	if _, err := json.ReadToken(); err != nil {
		return 0, err
	}
	return d.finish(container)
}

func (d *decoder) jsonNumber(text string) Value {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return d.integer(n)
	}
	number, _ := strconv.ParseFloat(text, 64) // One that is out of range becomes an infinity.
	// JSON has one kind of number, and some programs write 512 as 512.0.
	if number == math.Trunc(number) && math.Abs(number) < 1<<53 {
		return d.integer(int64(number))
	}
	d.room--
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return d.box(unsignedInt, n)
	}
	return d.box(Float, math.Float64bits(number))
}
