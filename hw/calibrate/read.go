package calibrate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	json "github.com/go-json-experiment/json/v1"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/units"
)

// measurements is what the calibration programs have printed, in order of precedence.
type measurements struct {
	timings []timings
	inPlace inPlace
	card    *card
}

// timings is the output of driver_costs.cu: for each operation, its samples by rising size.
type timings map[string][]sample

type sample struct {
	size             units.Bytes
	count            int64 // 0 if unknown
	p10, median, p90 float64
}

// card is the output of power.py. The first version of that program printed no FreeBytes or CallNanos.
type card struct {
	Device     string      `json:"device"`
	Driver     string      `json:"driver"`
	TotalBytes units.Bytes `json:"total_bytes"`
	FreeBytes  units.Bytes `json:"free_bytes"`
	Limit      float64     `json:"power_limit_watts"`
	CallNanos  float64     `json:"cached_call_ns"`
	Idle       load        `json:"idle_with_context"`
	Copy       load        `json:"copy_bytes_read_plus_written"`
	Matmul     load        `json:"matmul_bf16_flops"`
}

type load struct {
	Watts     float64 `json:"watts"`
	PerSecond float64 `json:"per_second"`
}

const largestFile = 512 * units.MiB

func read(paths []string) (*measurements, error) {
	m := &measurements{}
	for _, path := range paths {
		data, err := readFile(path)
		if err != nil {
			return nil, err
		}
		if err := m.add(data); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return m, nil
}

// readFile decompresses, since a log of calls is long.
func readFile(path string) ([]byte, error) {
	file, err := infile.New(path, infile.Limits{Decompressed: largestFile}, func([]byte) error { return nil })
	if err == nil {
		var data []byte
		if data, err = infile.Scan(file, io.ReadAll); err == nil {
			return data, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", path, safefile.Cause(err))
}

func (m *measurements) add(data []byte) error {
	text, err := plaintext.Text(data)
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")):
		return m.addCard(text)
	case isCallLog(data):
		return m.addCallLog(data)
	case err != nil:
		return err
	}
	t, err := parseTimings(text)
	m.timings = append(m.timings, t)
	return err
}

func (m *measurements) addCard(text []byte) error {
	var c card
	if err := json.Unmarshal(text, &c); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("byte %d: %w", syntax.Offset, err)
		}
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("byte %d: %s cannot be a %s", mismatch.Offset, mismatch.Field, mismatch.Value)
		}
		return err
	}
	if err := c.check(); err != nil {
		return err
	}
	if m.card == nil {
		m.card = &c
	} else if c.Device != m.card.Device {
		return fmt.Errorf("it is from the device %q, and an earlier file is from %q", c.Device, m.card.Device)
	}
	if m.card.FreeBytes == 0 && c.FreeBytes > 0 {
		m.card.FreeBytes = m.card.TotalBytes - (c.TotalBytes - c.FreeBytes)
	}
	m.card.CallNanos = cmp.Or(m.card.CallNanos, c.CallNanos)
	return nil
}

func (c *card) check() error {
	if c.Device == "" || strings.ContainsFunc(c.Device+c.Driver, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return errors.New("device is missing or is not plain text: is this the output of power.py?")
	}
	for _, figure := range []struct {
		key   string
		value float64
	}{
		{"total_bytes", float64(c.TotalBytes)},
		{"power_limit_watts", c.Limit},
		{"idle_with_context.watts", c.Idle.Watts},
		{"copy_bytes_read_plus_written.watts", c.Copy.Watts},
		{"copy_bytes_read_plus_written.per_second", c.Copy.PerSecond},
		{"matmul_bf16_flops.watts", c.Matmul.Watts},
		{"matmul_bf16_flops.per_second", c.Matmul.PerSecond},
	} {
		if figure.value <= 0 {
			return fmt.Errorf("%s is missing or not above 0", figure.key)
		}
	}
	if c.FreeBytes < 0 || c.FreeBytes > c.TotalBytes || c.CallNanos < 0 {
		return errors.New("free_bytes or cached_call_ns is out of range")
	}
	return nil
}

const (
	opColumn = iota
	bytesColumn
	p10Column
	medianColumn
	p90Column
	countColumn
)

var columns = []table.Column{
	{Name: "op", Required: true},
	{Name: "bytes", Required: true},
	{Name: "p10_ns", Required: true},
	{Name: "median_ns", Required: true},
	{Name: "p90_ns", Required: true},
	{Name: "samples"},
}

func parseTimings(text []byte) (timings, error) {
	rows, err := table.NewCSV(bytes.NewReader(text), columns)
	if err != nil {
		return nil, fmt.Errorf("it is not the output of driver_costs.cu or power.py: %w", err)
	}
	defer rows.Close()
	t := timings{}
	for rows.Next() {
		if err := t.addRow(rows); err != nil {
			return nil, fmt.Errorf("row %d: %w", rows.Row(), err)
		}
	}
	return t, rows.Err()
}

func (t timings) addRow(rows *table.Reader) error {
	for i, column := range columns {
		if column.Required && rows.Empty(i) {
			return fmt.Errorf("%s is empty", column.Name)
		}
	}
	rows.RequireNumber(bytesColumn)
	op := rows.Text(opColumn)
	s := sample{
		size: rows.Size(bytesColumn), count: rows.Int(countColumn),
		p10: rows.Float(p10Column), median: rows.Float(medianColumn), p90: rows.Float(p90Column),
	}
	if err := rows.Fault(); err != nil {
		return err
	}
	const hour = 3600e9
	if s.p10 <= 0 || s.median < s.p10 || s.p90 < s.median || s.p90 > hour {
		return errors.New("p10_ns, median_ns and p90_ns must rise, from above 0 to at most an hour")
	}
	at, twice := slices.BinarySearchFunc(t[op], s.size, func(s sample, size units.Bytes) int { return cmp.Compare(s.size, size) })
	if twice {
		return fmt.Errorf("%q at %v is there twice", op, s.size)
	}
	t[op] = slices.Insert(t[op], at, s)
	return nil
}
