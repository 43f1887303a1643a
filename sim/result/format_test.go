package result_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/resulttable"
	"github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim/result"
)

var writeSamples = flag.Bool("write-samples", false, "write testdata/v1, which must never change once it is released")

func TestVersion1SamplesStayReadable(t *testing.T) {
	dir, records := filepath.Join("testdata", "v1"), resulttest.Records(2, 3)
	expectedFile := filepath.Join(dir, "expected.json")
	if *writeSamples {
		writeFolder(t, dir, records)
		expected, err := json.Marshal(records)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(expectedFile, expected, 0o644))
	}
	expected, err := os.ReadFile(expectedFile)
	require.NoError(t, err)
	var want []result.Record
	require.NoError(t, json.Unmarshal(expected, &want))

	folder, err := result.Read(dir)
	require.NoError(t, err)
	require.Equal(t, testAbout, folder.About)
	require.Equal(t, want, []result.Record{recordOf(t, folder, 0), recordOf(t, folder, 1)})
}

func TestVersion1SummaryStaysReadable(t *testing.T) {
	want := []result.Summary{
		{
			Spec: "tlsf", Cases: 4, Completed: 4, ComparedCases: 3, Wins: new(int64(2)), GeomeanOverBound: new(1.25), MedianOverBound: new(1.125),
			WorstOverBound: new(1.5), MeanStallNs: new(2e6), BaselineSpec: new("torch"), BaselineCases: 2, GeomeanOverBaseline: new(0.75),
			MedianOverBaseline: new(0.5), WorstOverBaseline: new(1.0),
		},
		{Spec: "mine", MovesData: true, NeedsFuture: true, Cases: 4, ComparedCases: 3, MeanBytesMoved: new(4096.0)},
	}
	folder, err := result.Read(filepath.Join("testdata", "v1"))
	require.NoError(t, err)
	if *writeSamples {
		require.NoError(t, folder.WriteSummary(want))
	}
	got, err := folder.Summary()
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestVersion1AccountingStaysReadable(t *testing.T) {
	dir, records := filepath.Join("testdata", "v1"), resulttest.Records(1, 3)
	want := []result.Account{
		{RunID: records[0].Run.RunID, Event: 1, LiveBytes: 2, RoundingBytes: 3, PendingBytes: 4, PinnedBytes: 5, IdleCacheBytes: 6, IdleStreamBytes: 7, IdlePoolBytes: 8},
		{RunID: records[0].Run.RunID, Event: 9, LiveBytes: 1 << 40},
	}
	if records[0].Accounting = want; *writeSamples {
		sample, err := os.ReadFile(filepath.Join(writeFolder(t, t.TempDir(), records), "accounting.parquet"))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "accounting.parquet"), sample, 0o644))
	}
	folder, err := result.Read(dir)
	require.NoError(t, err)
	got, err := folder.Accounting()
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func tableOf[T any](t *testing.T, version string) []byte {
	t.Helper()
	var out bytes.Buffer
	w := parquet.NewGenericWriter[T](&out)
	if version != "" {
		w.SetKeyValueMetadata("allocsim.result.version", version)
	}
	_, err := w.Write(make([]T, 1))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

func TestBadTablesAreRefusedByName(t *testing.T) {
	type numberedRun struct {
		RunID int64 `parquet:"run_id"`
	}
	type nullableRun struct {
		RunID *string `parquet:"run_id"`
	}
	good := tableOf[result.Run](t, "1")
	for want, data := range map[string][]byte{
		"format version 2, and this allocsim reads up to version 1": tableOf[result.Run](t, "2"),
		`format version, "one", is not valid`:                       tableOf[result.Run](t, "one"),
		"not an allocsim result table":                              tableOf[result.Run](t, ""),
		"column status is missing":                                  tableOf[result.Identity](t, "1"),
		"column run_id has type":                                    tableOf[numberedRun](t, "1"),
		"column run_id differs":                                     tableOf[nullableRun](t, "1"),
		"cut off":                                                   good[:len(good)/2],
		"not a Parquet file":                                        nil,
	} {
		path := filepath.Join(t.TempDir(), "runs.parquet")
		require.NoError(t, os.WriteFile(path, data, 0o644))
		_, err := result.Read(filepath.Dir(path))
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, path)
	}
}

func readLayout(data []byte) ([]result.Cell, error) {
	file, err := resulttable.Open[result.Cell](bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	if _, err := resulttable.ReadRuns[result.Cell](file, map[string]bool{"run1": true}); err != nil {
		return nil, err
	}
	return resulttable.ReadAll[result.Cell](file)
}

func TestAChangedByteIsAnErrorOrHarmless(t *testing.T) {
	data, err := os.ReadFile(filepath.Join("testdata", "v1", "layout.parquet"))
	require.NoError(t, err)
	want, err := readLayout(data)
	require.NoError(t, err)
	for i := range data {
		for _, bits := range []byte{0x01, 0xff} {
			data[i] ^= bits
			if cells, err := readLayout(data); err == nil && !reflect.DeepEqual(want, cells) {
				t.Errorf("byte %d of %d, changed by %#x, was misread", i, len(data), bits)
			}
			data[i] ^= bits
		}
	}
}

func FuzzTable(f *testing.F) {
	data, err := os.ReadFile(filepath.Join("testdata", "v1", "layout.parquet"))
	require.NoError(f, err)
	f.Add(data)
	f.Add([]byte("PAR1\xff\xff\xff\x7fPAR1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if cells, err := readLayout(data); err != nil {
			require.Nil(t, cells)
		}
	})
}

func manual(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(testenv.Root("docs", "results.md"))
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func columnsOf(row any) (names []string) {
	for _, field := range parquet.SchemaOf(row).Fields() {
		names = append(names, field.Name())
	}
	return names
}

func TestEveryColumnIsDocumented(t *testing.T) {
	for file, row := range map[string]any{
		"runs.parquet": result.Run{}, "timeline.parquet": result.Sample{}, "layout.parquet": result.Cell{}, "profiles.parquet": result.Phase{}, "allocations.parquet": result.Allocation{},
		"accounting.parquet": result.Account{},
		"summary.parquet":    result.Summary{},
	} {
		_, section, _ := strings.Cut(manual(t), "\n## "+file+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		var documented []string
		for _, line := range regexp.MustCompile("(?m)^\\| `([^|]*)` \\|").FindAllStringSubmatch(section, -1) {
			documented = append(documented, strings.Split(line[1], "`, `")...)
		}
		if file == "profiles.parquet" {
			documented = append(documented, columnsOf(result.Profile{})...)
		}
		require.ElementsMatch(t, columnsOf(row), documented, file)
	}
}

func duckDB(t *testing.T, dir, query string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), testenv.Program(t, "duckdb"), "-json", "-c", query)
	command.Dir = dir
	out, err := command.CombinedOutput()
	require.NoError(t, err, string(out))
	return string(out)
}

func TestDuckDBSeesTheSameFlatRows(t *testing.T) {
	records := resulttest.Records(6, 300)
	records[0].Run.Status, records[0].Run.MovesData, records[0].Run.NeedsFuture = result.StatusOK, false, false
	records[1].Allocations[0].ID = "not UTF-8: \xff"
	dir := writeFolder(t, t.TempDir(), records)

	for _, record := range records {
		want, err := json.Marshal(record.Run)
		require.NoError(t, err)
		var got []struct{ Row json.RawMessage }
		rows := duckDB(t, dir, "SELECT to_json(r) AS row FROM 'runs.parquet' r WHERE run_id = '"+record.Run.RunID+"'")
		require.NoError(t, json.Unmarshal([]byte(rows), &got))
		require.JSONEq(t, string(want), string(got[0].Row))
	}
	require.JSONEq(t, `[{"samples": 1800, "cells": 7200, "phases": 12, "mended": 1}]`, duckDB(t, dir, `SELECT
		(SELECT count(DISTINCT time_ns) FROM 'timeline.parquet') AS samples,
		(SELECT count(DISTINCT offset_bytes) FROM 'layout.parquet') AS cells,
		(SELECT count(DISTINCT name) FROM 'profiles.parquet') AS phases,
		(SELECT count(*) FROM 'allocations.parquet' WHERE id LIKE 'not UTF-8%') AS mended`))
	require.Equal(t, "not UTF-8: \xff", records[1].Allocations[0].ID, "the caller's record was changed")

	_, example, _ := strings.Cut(manual(t), "```sql\n")
	example, _, _ = strings.Cut(example, "```")
	answer := duckDB(t, dir, "\n"+example)
	require.Contains(t, answer, "overhead_percent")
	require.Contains(t, answer, "idle_bytes")
}
