package sweep

import (
	"path/filepath"
	"sync"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/sim/result"
)

// tables writes records to the folder's tables in the grid's order, whatever order they finish in.
//
// Whichever worker brings the next record writes it and those that wait behind it, so writing
// overlaps the replays. Only records within window of the next wait in memory; the others are
// read back from the store, so memory does not grow with the sweep.
type tables struct {
	store  *store
	writer *result.Writer
	rows   rowSet
	window int

	lock    sync.Mutex
	keys    []string // by run; empty until it has finished
	waiting map[int]*result.Record
	next    int
	writing bool
}

func newTables(store *store, runs, window int) (*tables, error) {
	writer, err := result.Create(store.dir)
	if err != nil {
		return nil, err
	}
	return &tables{store: store, writer: writer, window: window, keys: make([]string, runs), waiting: map[int]*result.Record{}}, nil
}

// put takes a run that is in the store.
func (t *tables) put(index int, key string, record *result.Record) error {
	t.lock.Lock()
	defer t.lock.Unlock()
	t.keys[index] = key
	if index == t.next || index < t.next+t.window && len(record.Allocations) == 0 {
		t.waiting[index] = record
	}
	for !t.writing && t.next < len(t.keys) && t.keys[t.next] != "" {
		key, record := t.keys[t.next], t.waiting[t.next]
		delete(t.waiting, t.next)
		t.next++
		t.writing = true
		t.lock.Unlock()
		err := t.write(key, record)
		t.lock.Lock()
		if err != nil {
			return err // writing stays set: nothing may follow a gap
		}
		t.writing = false
	}
	return nil
}

func (t *tables) write(key string, record *result.Record) (err error) {
	if record == nil {
		if record, err = t.store.load(key); err != nil {
			return err
		}
	}
	if !t.rows.add(record.Run) {
		return nil
	}
	return t.writer.Add(*record)
}

// finish puts the tables and the scenario in place, and drops the stored runs that they do not use.
func (t *tables) finish(description Description) ([]result.Run, error) {
	file, err := safefile.Create(filepath.Join(t.store.dir, ScenarioFile))
	if err != nil {
		return nil, err
	}
	defer file.Discard()
	if _, err := file.WriteString(description.Scenario); err != nil {
		return nil, err
	}
	t.writer.About = description.About
	if err := t.writer.Close(); err != nil {
		return nil, err
	}
	if err := file.Commit(); err != nil {
		return nil, err
	}
	t.store.keepOnly(t.keys)
	return t.rows.runs, nil
}

// rowSet collects run rows, and keeps run_id a key. Two runs of a grid can prove to be one, as
// when a device is named that the reader would have picked anyway; the second is dropped.
type rowSet struct {
	runs []result.Run
	seen map[string]bool
}

// add reports whether the run is new.
func (s *rowSet) add(run result.Run) bool {
	if s.seen[run.RunID] {
		return false
	}
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	run.Warnings = append([]string{}, run.Warnings...) // a list in JSON, whether the run was stored or not
	s.seen[run.RunID], s.runs = true, append(s.runs, run)
	return true
}

func distinct(runs []result.Run) []result.Run {
	var rows rowSet
	for _, run := range runs {
		rows.add(run)
	}
	return rows.runs
}
