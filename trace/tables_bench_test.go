package trace_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/internal/gen"
)

func BenchmarkTables(b *testing.B) {
	churn, err := gen.Generate("churn:live=10000")
	require.NoError(b, err)
	perEvent := func(step func() error) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, step())
			}
			b.ReportMetric(float64(b.Elapsed())/float64(int64(b.N)*churn.Summary.Events), "ns/event")
		}
	}
	for _, format := range []string{"parquet", "csv"} {
		path := resaved(b, churn, filepath.Join(b.TempDir(), "churn."+format)).Path
		b.Run("open/"+format, perEvent(func() error {
			_, err := trace.Open(path, trace.Options{MemoryBudget: 1})
			return err
		}))
		b.Run("save/"+format, perEvent(func() error {
			_, err := trace.Save(churn, path)
			return err
		}))
	}
}
