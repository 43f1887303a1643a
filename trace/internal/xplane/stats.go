package xplane

import (
	"cmp"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// xStats are the named values of a plane or an event.
type xStats []stat

type stat struct {
	key  uint64
	name string
	kind protowire.Number // the field that held the value
	bits uint64
	text string
}

func (s *xStats) read(w *wire, message field) error {
	var v stat
	err := w.each(message, func(f field) (err error) {
		switch f.number {
		case statName:
			v.key = f.value
		case statDouble, statUint, statInt, statReference:
			v.kind, v.bits = f.number, f.value
		case statString:
			v.kind = statString
			v.text, err = w.text(f)
		}
		return err
	})
	*s = append(*s, v)
	return cmp.Or(err, w.countPart())
}

// resolve looks up names, and the texts that the profiler stored once in the same table.
func (s xStats) resolve(names map[uint64]string) {
	for i := range s {
		v := &s[i]
		if v.name = names[v.key]; v.kind == statReference {
			v.kind, v.text = statString, names[v.bits]
		}
	}
}

func (s xStats) find(name string) stat {
	for i := range s {
		if s[i].name == name {
			return s[i]
		}
	}
	return stat{}
}

// Text returns a text, or "" if there is none of that name.
func (s xStats) Text(name string) string { return s.find(name).text }

// Int returns an integer. An unsigned one keeps its bits.
func (s xStats) Int(name string) (n int64, ok bool) {
	v := s.find(name)
	if v.kind == statInt || v.kind == statUint {
		return int64(v.bits), true
	}
	n, err := strconv.ParseInt(v.text, 10, 64)
	return n, err == nil
}

// Float returns a number. The profiler stores one that happens to be whole as an integer.
func (s xStats) Float(name string) (x float64, ok bool) {
	if v := s.find(name); v.kind == statDouble {
		return math.Float64frombits(v.bits), true
	}
	n, ok := s.Int(name)
	return float64(n), ok
}
