// Package spool keeps a trace's decoded events in compact form, so that a long file is decoded
// once however often it is replayed.
package spool

import (
	"fmt"
	"os"
	"slices"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// mostOnDisk bounds the temporary file, at about 400 million events.
const mostOnDisk = 4 * units.GiB

// spool holds packed batches: the first in memory, and the rest in a temporary file.
type spool struct {
	// room is what is left of the memory budget.
	room units.Bytes
	held [][]byte
	// slab is the memory that the next batches are held in.
	slab []byte
	// file has no name, so the system frees it when it is collected or the process ends in any way.
	file    *os.File
	lengths []int
	written units.Bytes
	scratch []byte
}

// Once returns a source that lends the same events. It takes them from source in its first whole walk
// and keeps them in up to budget bytes of memory, and beyond that in a temporary file. If that file
// cannot hold them, each walk goes to source. The first walk must end before another begins.
func Once(source model.Source, budget units.Bytes) model.Source {
	var later model.Source
	return func(yield func(*model.Batch, error) bool) {
		if later != nil {
			later(yield)
			return
		}
		later = source
		s, whole := &spool{room: budget}, true
		for batch, err := range source {
			if whole && (err != nil || !s.add(batch)) {
				whole = false
				s.discard()
			}
			if !yield(batch, err) {
				s.discard()
				return
			}
		}
		if whole {
			later = s.walk
		}
	}
}

// add reports whether the batch could be kept.
func (s *spool) add(batch *model.Batch) bool {
	s.scratch = pack(s.scratch[:0], batch)
	size := units.Bytes(len(s.scratch))
	if s.room -= size; s.room >= 0 {
		s.hold(s.scratch)
		return true
	}
	if s.written += size; s.written > mostOnDisk || s.file == nil && !s.create() {
		return false
	}
	s.lengths = append(s.lengths, len(s.scratch))
	_, err := s.file.Write(s.scratch)
	return err == nil
}

// hold keeps a copy in memory. Only a trace that has proved long gets slabs.
func (s *spool) hold(packed []byte) {
	const slabBytes, slabsFrom = 16 << 20, 64
	if len(s.held) < slabsFrom {
		s.held = append(s.held, slices.Clone(packed))
		return
	}
	if len(s.slab) < len(packed) {
		s.slab = make([]byte, max(len(packed), min(slabBytes, int(s.room))))
		preferHugePages(s.slab)
	}
	length := copy(s.slab, packed)
	s.held, s.slab = append(s.held, s.slab[:length]), s.slab[length:]
}

func (s *spool) create() bool {
	file, err := os.CreateTemp("", "allocsim-events")
	if err != nil {
		return false
	}
	if os.Remove(file.Name()) != nil {
		// Windows removes no file that is open, and this one would outlast the process.
		_ = file.Close()
		_ = os.Remove(file.Name())
		return false
	}
	s.file = file
	return true
}

func (s *spool) discard() {
	if s.file != nil {
		_ = s.file.Close() // Nothing will read it.
	}
	*s = spool{}
}

func (s *spool) walk(yield func(*model.Batch, error) bool) {
	u := &unpacker{}
	for _, packed := range s.held {
		if !yield(u.unpack(packed), nil) {
			return
		}
	}
	var packed []byte
	var offset int64
	for _, length := range s.lengths {
		if _, err := s.file.ReadAt(resize(&packed, length), offset); err != nil {
			yield(nil, fmt.Errorf("read its events back from a temporary file: %w", err))
			return
		}
		if offset += int64(length); !yield(u.unpack(packed), nil) {
			return
		}
	}
}
