package trace_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func parquetOf[Row any](tb testing.TB, rows []Row, options ...parquet.WriterOption) string {
	tb.Helper()
	var file bytes.Buffer
	require.NoError(tb, parquet.Write(&file, rows, options...))
	return file.String()
}

func duckDB(t *testing.T, query string, args ...any) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, "duckdb"), "-csv", "-noheader", "-c", fmt.Sprintf(query, args...)).CombinedOutput()
	require.NoError(t, err, string(out))
	return strings.TrimSpace(string(out))
}

func TestDuckDBReadsOurParquet(t *testing.T) {
	const sample = "testdata/v1/events.csv"
	path := resaved(t, mustOpen(t, sample), filepath.Join(t.TempDir(), "t.parquet")).Path
	assert.Equal(t, "23,3,1099511633920,18446744073709551360,1,37.5", duckDB(t,
		"SELECT count(*), count(*) FILTER (op = 'alloc'), sum(size) FILTER (op = 'alloc'), max(stream), count(pinned), max(occupancy) FROM '%s'", path))
	assert.Equal(t, "1", duckDB(t, "SELECT decode(value) FROM parquet_kv_metadata('%s') WHERE decode(key) = 'allocsim.trace.version'", path))

	duckDB(t, "COPY (FROM '%[1]s') TO '%[1]s.copy' (FORMAT parquet)", path)
	assert.Equal(t, mustOpen(t, sample).Summary, mustOpen(t, path+".copy").Summary)
}

func TestParquetFromDuckDB(t *testing.T) {
	const rows = `(VALUES ('alloc', 1, 4096, 1000, NULL), ('alloc', 2, 100, 2000, NULL), ('compute', NULL, NULL, 3000, [2, 1]),
		('free', 1, NULL, 4000, [])) AS v(op, id, size, time_ns, buffers)`
	for _, c := range []struct{ columns, options string }{
		{"*", ""},
		{"* REPLACE (id::UTINYINT AS id, size::SMALLINT AS size, time_ns::UINTEGER AS time_ns)", ", COMPRESSION gzip"},
		{"* REPLACE (id::DOUBLE AS id, size::FLOAT AS size, time_ns::HUGEINT AS time_ns)", ", COMPRESSION zstd"},
		{"* REPLACE (id::VARCHAR AS id, size || ' B' AS size, buffers::VARCHAR AS buffers)", ", COMPRESSION uncompressed"},
		{"* REPLACE (id::DECIMAL(30,2) AS id, size::DECIMAL(9,3) AS size, make_timestamp(time_ns // 1000) AS time_ns)", ""},
		{`buffers::VARCHAR[] AS buffers, time_ns AS "Time (ns)", size::UBIGINT AS SIZE, id, op, NULL AS pool, {'a': 1} AS extra`, ", PARQUET_VERSION v2"},
	} {
		path := filepath.Join(t.TempDir(), "t.parquet")
		duckDB(t, "COPY (SELECT %s FROM %s) TO '%s' (FORMAT parquet%s)", c.columns, rows, path, c.options)
		opened := mustOpen(t, path)
		assert.Equal(t, []string{"alloc 1 4096 @1000", "alloc 2 100 @2000", "compute @3000", "free 1 @4000"}, outline(t, opened), c.columns)
		assert.Equal(t, []string{"2", "1"}, spelled(t, opened)[2].Touches)
	}

	long := openText(t, longCSV())
	duckDB(t, "COPY (FROM '%[1]s') TO '%[1]s.parquet' (ROW_GROUP_SIZE 4096)", long.Path)
	assert.Equal(t, outline(t, long), outline(t, mustOpen(t, long.Path+".parquet")))
}

// pandas wrote the sample with read_csv and to_parquet, so its columns with gaps are doubles.
// Its times are timedeltas in microseconds, and its pool is a column of None.
func TestParquetFromPandas(t *testing.T) {
	opened := mustOpen(t, "testdata/pandas.parquet")
	assert.Equal(t, []string{"alloc 5 11643387904 @10000", "empty_cache @20000", "free 5 @30000"}, outline(t, opened))
	assert.True(t, spelled(t, opened)[0].Pinned)
	assert.Empty(t, opened.Warnings)
}

func TestParquetRefusals(t *testing.T) {
	type sized struct {
		Op   string   `parquet:"op"`
		ID   int32    `parquet:"id"`
		Size *float64 `parquet:"size"`
	}
	type unsized struct {
		Op string `parquet:"op"`
		ID int32  `parquet:"id"`
	}
	type run struct {
		ID string `parquet:"run_id"`
	}
	good := []sized{{"alloc", 1, new(8.0)}}
	whole := parquetOf(t, good)
	for content, words := range map[string]string{
		parquetOf(t, []unsized{{"alloc", 1}}):                                       `column "size" is missing`,
		parquetOf(t, []run{{"a"}}):                                                  "a table of results",
		parquetOf(t, []sized{good[0], {"alloc", 2, nil}}):                           "row 2: size is missing",
		parquetOf(t, []sized{{"alloc", 2, new(1.125)}}):                             `row 1: size "1.125" is not a whole number`,
		parquetOf(t, []sized{{"alloc", 2, new(1e30)}}):                              "overflows",
		parquetOf(t, []sized{good[0], {"free", 1, nil}, {"free", 1, nil}}):          "row 3: double free",
		parquetOf(t, good, parquet.KeyValueMetadata("allocsim.trace.version", "3")): "version 3, which is newer",
		parquetOf(t, good, parquet.KeyValueMetadata("allocsim.trace.version", "1")): "header is damaged",
		whole[:len(whole)-1]:                                                        "cut off",
		"PAR1":                                                                      "cut off",
	} {
		requireRefused(t, content, words)
	}
	assert.Equal(t, []string{"alloc 1 8"}, outline(t, openText(t, gzipOf(t, whole))))
}

func TestParquetPagesAreLimited(t *testing.T) {
	type row struct {
		Op   string `parquet:"op"`
		ID   string `parquet:"id,zstd"`
		Size int64  `parquet:"size"`
	}
	path := fileWith(t, "t.parquet", parquetOf(t, []row{{"alloc", strings.Repeat("x", 1<<20), 1}}))
	_, err := trace.Open(path, trace.Options{Limits: trace.Limits{Decompressed: units.MiB}})
	require.ErrorContains(t, err, "Limits.Decompressed")
	assert.EqualValues(t, 1, mustOpen(t, path).Summary.Allocations)
}

func TestParquetOfSeveralRowGroups(t *testing.T) {
	long, err := openText(t, longCSV()).Repeat(60)
	require.NoError(t, err)
	require.Greater(t, long.Summary.Events, int64(1<<20))
	assert.Equal(t, long.Summary, resaved(t, long, filepath.Join(t.TempDir(), "t.parquet")).Summary)
}
