package result

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/allocsim/allocsim/internal/resulttable"
	"github.com/allocsim/allocsim/internal/safefile"
)

const (
	runsFile        = "runs.parquet"
	kvFile          = "kv.parquet"
	timelineFile    = "timeline.parquet"
	layoutFile      = "layout.parquet"
	profilesFile    = "profiles.parquet"
	allocationsFile = "allocations.parquet"
	summaryFile     = "summary.parquet"
)

// Folder is a stored result. It holds the run rows; the other tables, which may be large, are read
// when they are asked for.
type Folder struct {
	About About
	Runs  []Run

	dir string
}

// Read opens a result folder.
func Read(dir string) (_ *Folder, err error) {
	folder := &Folder{dir: dir}
	kv, err := readDescribed[KVRun](filepath.Join(dir, kvFile), &folder.About)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	folder.Runs, err = readDescribed[Run](filepath.Join(dir, runsFile), &folder.About)
	if err != nil && (len(kv) == 0 || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	for i := range folder.Runs {
		folder.Runs[i].inferRepacked()
	}
	for _, row := range kv {
		folder.Runs = append(folder.Runs, row.AsRun())
	}
	return folder, nil
}

// inferRepacked fills the column for the first release, which stored it only as this warning.
func (r *Run) inferRepacked() {
	says := func(warning string) bool {
		return strings.Contains(warning, "live blocks packed afresh, so its footprint is an estimate")
	}
	r.Repacked = r.Repacked || r.Estimate && slices.ContainsFunc(r.Warnings, says)
}

// readDescribed reads a table of runs, and what it says of its folder.
func readDescribed[T any](path string, about *About) ([]T, error) {
	return readFile(path, func(file *parquet.File) ([]T, error) {
		for _, field := range about.fields() {
			*field.text, _ = file.Lookup(field.key)
		}
		return resulttable.ReadAll[T](file)
	})
}

// Timeline returns the samples of the given runs, or of all if none is given, in stored order.
func (f *Folder) Timeline(runIDs ...string) ([]Sample, error) {
	return readDetail[Sample](filepath.Join(f.dir, timelineFile), runIDs)
}

// Layout returns the map cells of the given runs, or of all if none is given, in stored order.
func (f *Folder) Layout(runIDs ...string) ([]Cell, error) {
	return readDetail[Cell](filepath.Join(f.dir, layoutFile), runIDs)
}

// Profiles returns the profile rows of the given runs, or of all if none is given, in stored order.
func (f *Folder) Profiles(runIDs ...string) ([]Phase, error) {
	return readDetail[Phase](filepath.Join(f.dir, profilesFile), runIDs)
}

// Allocations returns the requests of the given runs, or of all if none is given, in stored order.
// If the folder was written without them, the error is an fs.ErrNotExist.
func (f *Folder) Allocations(runIDs ...string) ([]Allocation, error) {
	return readDetail[Allocation](filepath.Join(f.dir, allocationsFile), runIDs)
}

func readDetail[T any](path string, runIDs []string) ([]T, error) {
	if len(runIDs) == 0 {
		return readFile(path, resulttable.ReadAll[T])
	}
	wanted := map[string]bool{}
	for _, id := range runIDs {
		wanted[id] = true
	}
	return readFile(path, func(file *parquet.File) ([]T, error) { return resulttable.ReadRuns[T](file, wanted) })
}

func readFile[T any](path string, read func(*parquet.File) ([]T, error)) (rows []T, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("read %s: %w", path, safefile.Cause(err))
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	table, err := resulttable.Open[T](file, info.Size())
	if err != nil {
		return nil, err
	}
	return read(table)
}
