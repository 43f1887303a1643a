package result_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/sim/result"
)

var testAbout = result.About{Title: "A title", Question: "Which is smaller?", Command: "simulate run a.toml"}

func writeFolder(tb testing.TB, dir string, records []result.Record) string {
	tb.Helper()
	w, err := result.Create(dir)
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

func recordOf(t *testing.T, folder *result.Folder, i int) (record result.Record) {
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
	records := resulttest.Records(6, 20)
	folder, err := result.Read(writeFolder(t, t.TempDir(), records))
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
	records := make([]result.Record, 30)
	for i := range records {
		records[i].Run.RunID = fmt.Sprint("run", i)
		for j := range int64(10_000) {
			records[i].Layout = append(records[i].Layout, result.Cell{RunID: records[i].Run.RunID, StartNs: j, SizeBytes: j * int64(i)})
		}
	}
	folder, err := result.Read(writeFolder(t, t.TempDir(), records))
	require.NoError(t, err)
	cells, err := folder.Layout("run3", "run4", "run9", "run26", "run29", "absent")
	require.NoError(t, err)
	var want []result.Cell
	for _, i := range []int{3, 4, 9, 26, 29} {
		want = append(want, records[i].Layout...)
	}
	require.True(t, reflect.DeepEqual(want, cells))
}

func TestDiscardLeavesTheEarlierResult(t *testing.T) {
	dir := writeFolder(t, t.TempDir(), resulttest.Records(2, 5))
	before := contents(t, dir)
	w, err := result.Create(dir)
	require.NoError(t, err)
	require.NoError(t, w.Add(resulttest.Records(1, 9)[0]))
	w.Discard()
	require.ErrorContains(t, w.Close(), "already closed or discarded")
	require.Equal(t, before, contents(t, dir))
}

func TestEarlierAllocationsDoNotOutliveTheirRuns(t *testing.T) {
	dir := writeFolder(t, t.TempDir(), resulttest.Records(2, 5))
	folder, err := result.Read(writeFolder(t, dir, nil))
	require.NoError(t, err)
	require.Empty(t, folder.Runs)
	require.Len(t, contents(t, dir), 4)
	_, err = folder.Allocations()
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestRepeatedRunHasOneTimeline(t *testing.T) {
	record := resulttest.Records(1, 5)[0]
	folder, err := result.Read(writeFolder(t, t.TempDir(), []result.Record{record, record}))
	require.NoError(t, err)
	require.Len(t, folder.Runs, 2)
	require.Equal(t, record, recordOf(t, folder, 1))
}
