package result

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
)

// fill gives every field a value of its own; optional ones are in turn null, zero and neither.
func fill(v reflect.Value, id string, n *int64) {
	*n++
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), id, n)
		}
		if field := v.FieldByName("RunID"); field.IsValid() {
			field.SetString(id)
		}
	case reflect.Pointer:
		turn := *n % 5
		if turn > 0 {
			v.Set(reflect.New(v.Type().Elem()))
		}
		if turn > 1 {
			fill(v.Elem(), id, n)
		}
	case reflect.Slice:
		v.Set(reflect.ValueOf([]string{"first", "<second> | µ"}[:*n%3]))
	case reflect.String:
		v.SetString(fmt.Sprint("text ", *n))
	case reflect.Bool:
		v.SetBool(*n%2 == 0)
	case reflect.Int64:
		v.SetInt(*n << 20)
	case reflect.Uint64:
		v.SetUint(math.MaxUint64 - uint64(*n))
	case reflect.Float64:
		v.SetFloat(float64(*n) / 8)
	default:
		panic("no test value for " + v.Type().String())
	}
}

func rowsOf[T any](id string, count int, n *int64) []T {
	rows := make([]T, count)
	for i := range rows {
		fill(reflect.ValueOf(&rows[i]).Elem(), id, n)
	}
	return rows
}

func testRecords(count, rows int) []Record {
	records := make([]Record, count)
	var n int64
	for i := range records {
		id := fmt.Sprint("run", i)
		records[i] = Record{
			Run:         rowsOf[Run](id, 1, &n)[0],
			Timeline:    rowsOf[Sample](id, rows, &n),
			Layout:      rowsOf[Cell](id, 4*rows, &n),
			Profiles:    rowsOf[Phase](id, 2, &n),
			Allocations: rowsOf[Allocation](id, 3, &n),
		}
	}
	return records
}

var testAbout = About{Title: "A title", Question: "Which is smaller?", Command: "simulate run a.toml"}

func writeFolder(tb testing.TB, dir string, records []Record) string {
	tb.Helper()
	w, err := Create(dir)
	require.NoError(tb, err)
	defer w.Discard()
	w.About = testAbout
	for _, record := range records {
		require.NoError(tb, w.Add(record))
	}
	require.NoError(tb, w.Close())
	return dir
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

func recordOf(t *testing.T, folder *Folder, i int) (record Record) {
	t.Helper()
	var errs [4]error
	record.Run = folder.Runs[i]
	record.Timeline, errs[0] = folder.Timeline(record.Run.RunID)
	record.Layout, errs[1] = folder.Layout(record.Run.RunID)
	record.Profiles, errs[2] = folder.Profiles(record.Run.RunID)
	record.Allocations, errs[3] = folder.Allocations(record.Run.RunID)
	require.Equal(t, [4]error{}, errs)
	return record
}

func TestFolderKeepsEveryValueAndNull(t *testing.T) {
	records := testRecords(6, 20)
	folder, err := Read(writeFolder(t, t.TempDir(), records))
	require.NoError(t, err)
	require.Equal(t, testAbout, folder.About)
	for i, want := range records {
		require.Equal(t, want, recordOf(t, folder, i))
	}
	all, err := folder.Timeline()
	require.NoError(t, err)
	require.Len(t, all, 6*20)
}

func TestRunsAreFoundAcrossPagesAndRowGroups(t *testing.T) {
	records := make([]Record, 30)
	for i := range records {
		records[i].Run.RunID = fmt.Sprint("run", i)
		for j := range int64(10_000) {
			records[i].Layout = append(records[i].Layout, Cell{RunID: records[i].Run.RunID, StartNs: j, SizeBytes: j * int64(i)})
		}
	}
	folder, err := Read(writeFolder(t, t.TempDir(), records))
	require.NoError(t, err)
	cells, err := folder.Layout("run3", "run4", "run9", "run26", "run29", "absent")
	require.NoError(t, err)
	var want []Cell
	for _, i := range []int{3, 4, 9, 26, 29} {
		want = append(want, records[i].Layout...)
	}
	require.True(t, reflect.DeepEqual(want, cells))
}

func TestStoredRecordsGiveTheSameBytes(t *testing.T) {
	records := testRecords(6, 50)
	records[1].Run.Warnings, records[2].Timeline = nil, nil
	var loaded []Record
	for _, record := range records {
		path := filepath.Join(t.TempDir(), "record")
		require.NoError(t, SaveRecord(path, record))
		record, err := LoadRecord(path)
		require.NoError(t, err)
		loaded = append(loaded, record)
	}
	require.Equal(t, records[2:], loaded[2:])
	require.Equal(t, contents(t, writeFolder(t, t.TempDir(), records)), contents(t, writeFolder(t, t.TempDir(), loaded)))
}

func TestDiscardLeavesTheEarlierResult(t *testing.T) {
	dir := writeFolder(t, t.TempDir(), testRecords(2, 5))
	before := contents(t, dir)
	w, err := Create(dir)
	require.NoError(t, err)
	require.NoError(t, w.Add(testRecords(1, 9)[0]))
	w.Discard()
	require.ErrorIs(t, w.Close(), errEnded)
	require.Equal(t, before, contents(t, dir))
}

func TestEarlierAllocationsDoNotOutliveTheirRuns(t *testing.T) {
	dir := writeFolder(t, t.TempDir(), testRecords(2, 5))
	folder, err := Read(writeFolder(t, dir, nil))
	require.NoError(t, err)
	require.Empty(t, folder.Runs)
	require.Len(t, contents(t, dir), 4)
	_, err = folder.Allocations()
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestRepeatedRunHasOneTimeline(t *testing.T) {
	record := testRecords(1, 5)[0]
	folder, err := Read(writeFolder(t, t.TempDir(), []Record{record, record}))
	require.NoError(t, err)
	require.Len(t, folder.Runs, 2)
	require.Equal(t, record, recordOf(t, folder, 1))
}

func BenchmarkRecord(b *testing.B) {
	record, path := testRecords(1, 1000)[0], filepath.Join(b.TempDir(), "record")
	require.NoError(b, SaveRecord(path, record))
	b.Run("save", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, SaveRecord(path, record))
		}
	})
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			_, err := LoadRecord(path)
			require.NoError(b, err)
		}
	})
}
