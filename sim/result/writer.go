package result

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/resulttable"
	"github.com/allocsim/allocsim/internal/safefile"
)

// About says what a result folder is for. It is kept in the metadata of runs.parquet or
// kv.parquet, so two folders have the same bytes only if it is the same: leave the output folder, the shard and the
// number of workers out of Command.
type About struct {
	Title string
	// Question is what the experiment set out to answer.
	Question string
	// Answer is what a command such as advise printed, if the runs alone do not show that.
	Answer string
	// Command is the command line that reproduces the results.
	Command string
	// Baseline is the SPEC that the other policies are set against; if empty, the recorded allocator.
	Baseline string
	// Build identifies the program that made the runs.
	Build string
}

type metadataField struct {
	key  string
	text *string
}

func (a *About) fields() []metadataField {
	return []metadataField{
		{"allocsim.title", &a.Title},
		{"allocsim.question", &a.Question},
		{"allocsim.answer", &a.Answer},
		{"allocsim.command", &a.Command},
		{"allocsim.baseline", &a.Baseline},
		{"allocsim.build", &a.Build},
	}
}

// Writer writes the tables of a result folder, one record at a time. The same records in the same
// order give the same bytes. Nothing in the folder is replaced before Close. A Writer is not safe
// for concurrent use.
type Writer struct {
	// About may be set at any time before Close.
	About About

	runs        tableFile[Run]
	timeline    tableFile[Sample]
	layout      tableFile[Cell]
	profiles    tableFile[Phase]
	allocations tableFile[Allocation]
	accounting  tableFile[Account]
	kv          tableFile[KVRun]
	// replays says that some run is not of a KV cache.
	replays bool
	seen    map[string]bool
	// err is the first failure, after which the tables lack rows and must not be kept.
	err error
}

var errEnded = errors.New("the result writer is already closed or discarded")

// Create starts the tables of a result folder, which it makes if need be.
// The caller must end the Writer with Close or Discard.
func Create(dir string) (*Writer, error) {
	w := &Writer{seen: map[string]bool{}}
	w.runs.path = filepath.Join(dir, runsFile)
	w.timeline.path = filepath.Join(dir, timelineFile)
	w.layout.path = filepath.Join(dir, layoutFile)
	w.profiles.path = filepath.Join(dir, profilesFile)
	w.allocations.path = filepath.Join(dir, allocationsFile)
	w.accounting.path = filepath.Join(dir, accountingFile)
	w.kv.path = filepath.Join(dir, kvFile)
	if err := inTurn(w.runs.start, w.timeline.start, w.layout.start, w.profiles.start); err != nil {
		w.Discard()
		return nil, err
	}
	return w, nil
}

// Add appends a record. The folder gets allocations.parquet and accounting.parquet only if some record has their rows.
// A run that is added twice has two run rows but one set of details, so that joins stay right.
func (w *Writer) Add(record Record) error {
	if w.err != nil {
		return w.err
	}
	if kv := record.Run.KV; kv != nil {
		w.err = w.kv.write([]KVRun{kv.withValidText()})
		return w.err
	}
	w.replays = true
	if id := record.Run.RunID; w.seen[id] {
		record = Record{Run: record.Run}
	} else {
		w.seen[id] = true
	}
	record = withValidText(record)
	w.err = inTurn(
		func() error { return w.runs.write([]Run{record.Run}) },
		func() error { return w.timeline.write(record.Timeline) },
		func() error { return w.layout.write(record.Layout) },
		func() error { return w.profiles.write(record.Profiles) },
		func() error { return w.allocations.write(record.Allocations) },
		func() error { return w.accounting.write(record.Accounting) },
	)
	return w.err
}

// Close puts the tables in place, and removes an earlier optional table that has no successor.
func (w *Writer) Close() error {
	defer w.Discard()
	if w.err != nil {
		return w.err
	}
	describe := w.runs.rows.SetKeyValueMetadata
	if w.kv.file != nil && !w.replays { // A folder of KV caches has one table.
		describe = w.kv.rows.SetKeyValueMetadata
		for _, file := range []**safefile.File{&w.runs.file, &w.timeline.file, &w.layout.file, &w.profiles.file} {
			(*file).Discard()
			*file = nil
		}
	}
	for _, field := range w.About.fields() {
		if *field.text != "" {
			describe(field.key, plaintext.Valid(*field.text))
		}
	}
	// All are written out before any is renamed, so a full disk leaves the earlier set whole.
	return inTurn(
		w.accounting.finish, w.allocations.finish, w.profiles.finish, w.layout.finish, w.timeline.finish, w.kv.finish, w.runs.finish,
		w.accounting.commit, w.allocations.commit, w.profiles.commit, w.layout.commit, w.timeline.commit, w.kv.commit, w.runs.commit,
	)
}

// Discard drops what was written. After Close it does nothing, so it can be deferred.
func (w *Writer) Discard() {
	w.err = errEnded
	for _, file := range []*safefile.File{w.runs.file, w.kv.file, w.timeline.file, w.layout.file, w.profiles.file, w.allocations.file, w.accounting.file} {
		if file != nil {
			file.Discard()
		}
	}
}

// inTurn runs steps up to the first that fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// tableFile is one table on its way to path. It exists once it is started or has a row.
type tableFile[T any] struct {
	path string
	file *safefile.File
	rows *parquet.GenericWriter[T]
}

func (t *tableFile[T]) start() (err error) {
	if t.file, err = safefile.Create(t.path); err == nil {
		t.rows = resulttable.NewWriter[T](t.file, parquet.Compression(&parquet.Zstd), parquet.PageBufferSize(64<<10))
	}
	return err
}

func (t *tableFile[T]) write(rows []T) error {
	if len(rows) == 0 {
		return nil
	}
	if t.file == nil {
		if err := t.start(); err != nil {
			return err
		}
	}
	_, err := t.rows.Write(rows)
	return t.failure(err)
}

func (t *tableFile[T]) finish() error {
	if t.file == nil {
		return nil
	}
	return t.failure(inTurn(t.rows.Close, t.file.Flush))
}

func (t *tableFile[T]) commit() error {
	if t.file != nil {
		return t.file.Commit()
	}
	if err := os.Remove(t.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (t *tableFile[T]) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write %s: %w", t.path, safefile.Cause(err))
}

// withValidText mends the text that comes from users' files, since other Parquet readers refuse
// invalid UTF-8. It leaves the caller's record as it is.
func withValidText(record Record) Record {
	run := &record.Run
	for _, text := range []*string{&run.Trace, &run.Spec, &run.Options, &run.Hardware} {
		*text = plaintext.Valid(*text)
	}
	if run.Error != nil {
		run.Error = new(plaintext.Valid(*run.Error))
	}
	run.Warnings = mend(run.Warnings, func(warning *string) *string { return warning })
	record.Profiles = mend(record.Profiles, func(p *Phase) *string { return &p.Name })
	record.Allocations = mend(record.Allocations, func(a *Allocation) *string { return &a.ID })
	return record
}

// mend copies rows only if one of them has invalid text.
func mend[T any](rows []T, text func(*T) *string) []T {
	copied := false
	for i := range rows {
		if valid := plaintext.Valid(*text(&rows[i])); valid != *text(&rows[i]) {
			if !copied {
				rows, copied = slices.Clone(rows), true
			}
			*text(&rows[i]) = valid
		}
	}
	return rows
}
