package result_test

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/resulttable"
	"github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/sim/result"
)

// The sample has the columns and the metadata that version 1 gained after its first release, and
// must never change. A column that is added later needs a sample of its own.
func TestTheColumnsThatVersion1GainedStayReadable(t *testing.T) {
	want := resulttest.Records(1, 3)[0].Run
	want.CapacityRule, want.Repacked, want.MinCapacityBytes = new("smallest"), true, new(int64(1<<33))
	want.CrossStreamReuses, want.StreamWaitNs = new(int64(2)), new(int64(3))
	want.Measured = result.Measured{
		MeasuredOn: new("NVIDIA H200"), MeasuredStallNs: new(int64(5)), MeasuredStallMinNs: new(int64(4)), MeasuredStallMaxNs: new(int64(6)),
		MeasuredPolicyMeanNs: new(int64(8)), MeasuredPolicyP50Ns: new(int64(7)), MeasuredPolicyP99Ns: new(int64(9)),
	}
	about := result.About{Title: "title", Question: "question", Answer: "answer", Command: "command", Baseline: "tlsf", Build: "build"}
	folder, err := result.Read(filepath.Join("testdata", "v1-added"))
	require.NoError(t, err)
	assert.Equal(t, []result.Run{want}, folder.Runs)
	assert.Equal(t, about, folder.About)
	for _, field := range reflect.VisibleFields(reflect.TypeFor[result.Run]()) {
		if field.Tag.Get("added") != "" {
			assert.False(t, reflect.ValueOf(want).FieldByIndex(field.Index).IsZero(), "no sample has %s", field.Name)
		}
	}
}

func TestANewerSummaryOrAccountingIsRefusedByName(t *testing.T) {
	dir := writeFolder(t, t.TempDir(), resulttest.Records(1, 3))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "summary.parquet"), tableOf[result.Summary](t, "2"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "accounting.parquet"), tableOf[result.Account](t, "2"), 0o600))
	folder, err := result.Read(dir)
	require.NoError(t, err)
	_, err = folder.Summary()
	require.ErrorContains(t, err, "summary.parquet: it has format version 2")
	_, err = folder.Accounting()
	require.ErrorContains(t, err, "accounting.parquet: it has format version 2")
}

func readsWholeOrNotAtAll[T any](t *testing.T, data []byte) {
	t.Helper()
	if file, err := resulttable.Open[T](bytes.NewReader(data), int64(len(data))); err == nil {
		if rows, err := resulttable.ReadAll[T](file); err == nil {
			require.Len(t, rows, int(file.NumRows()))
		}
	}
}

// FuzzRows has the tables with nulls, lists and columns that may be missing.
func FuzzRows(f *testing.F) {
	for _, name := range []string{"v1/runs", "v1-added/runs", "kv-v1/kv", "v1/summary", "v1/accounting"} {
		data, err := os.ReadFile(filepath.Join("testdata", name+".parquet"))
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		readsWholeOrNotAtAll[result.Run](t, data)
		readsWholeOrNotAtAll[result.KVRun](t, data)
		readsWholeOrNotAtAll[result.Summary](t, data)
		readsWholeOrNotAtAll[result.Account](t, data)
	})
}
