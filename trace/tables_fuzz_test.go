package trace

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/trace/internal/tables"
	"github.com/allocsim/allocsim/units"
)

func openBytes(data []byte) (*Trace, error) {
	header, source, err := readInput(infile.FromBytes("fuzz", data, infile.Limits{Decompressed: 4 * units.MiB}), nil)
	if err != nil {
		return nil, err
	}
	return New(header, source)
}

func sampleBytes(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile("testdata/" + path)
	require.NoError(tb, err)
	return data
}

// FuzzTextTables checks that whatever opens can be written as an event CSV that reads back alike.
func FuzzTextTables(f *testing.F) {
	f.Add(sampleBytes(f, "v1/events.csv"))
	for _, seed := range []string{
		"\xef\xbb\xbfTitle\r\n\r\nOp;ID;Size\r\nalloc;\"a\"\"\";1,5 GiB\r\nalloc;z;0\rfree;z;\nalloc;b",
		"\xff\xfeo\x00p\x00,\x00i\x00d\x00,\x00s\x00i\x00z\x00e\x00\n\x00",
		"id,lower,end,size,alignment,gaps,hint\na,0,3,4,2,1-2,-1\nb,-3,1.0e1,4,,,\n",
		"Thread,Time,Action,Pointer,Size,Stream\n1,23:59:59:9,allocate,0x10,8,0x2\n2,00:00:00.1,free,0x20,8,0\n1,00:00:01,allocate failure,(nil),9,0",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		opened, err := openBytes(data)
		if err != nil || opened.Format == "parquet" {
			return
		}
		var csv bytes.Buffer
		_, err = tables.WriteCSV(opened, &csv)
		require.NoError(t, err)
		again, err := openBytes(csv.Bytes())
		require.NoError(t, err, csv.String())
		if opened.Clock == TickClock { // An event CSV keeps only the order of steps.
			opened.Summary.FirstTime, opened.Summary.LastTime = 0, 0
		}
		require.Equal(t, opened.Summary, again.Summary, csv.String())
	})
}

// FuzzParquet checks that whatever opens can be written as Parquet that reads back alike. DuckDB's
// sample has neither checksums nor compression, so changes to it reach the decoding of its columns.
func FuzzParquet(f *testing.F) {
	for _, path := range []string{"v1/events.parquet", "v1/recorded.parquet", "v2/events.parquet", "pandas.parquet", "duckdb.parquet"} {
		_, err := openBytes(sampleBytes(f, path))
		require.NoError(f, err)
		f.Add(sampleBytes(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		opened, err := openBytes(data)
		if err != nil {
			return
		}
		var saved bytes.Buffer
		require.NoError(t, tables.WriteParquet(opened, &saved))
		again, err := openBytes(saved.Bytes())
		require.NoError(t, err)
		require.Equal(t, opened.Summary, again.Summary)
	})
}

func TestDamagedParquetNeverPanics(t *testing.T) {
	for _, path := range []string{"v1/recorded.parquet", "pandas.parquet"} {
		data, refused := sampleBytes(t, path), 0
		for i := range data {
			data[i] ^= 0x55
			if _, err := openBytes(data); err != nil {
				refused++
			}
			data[i] ^= 0x55
		}
		require.Greater(t, refused, len(data)/10)
	}
}
